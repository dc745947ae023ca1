"""The term that gives each label the cosine between a text and the mean of that label's texts."""

from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from ...configuration.configuration_graphpool import BlendShape
from ...modeling.blend_head import BlendHead
from ...modeling.prototypes import Prototypes
from ...modeling.term_module import EMBEDDINGS, MeanSource
from ...novelty.whitening import unit_deviations, whitening_matrix
from ..mean_sample import MeanSample
from ..training_texts import TrainingTexts
from .term import Readout, Term

_MOST_TEXTS = 20_000
# This only keeps a label without texts from making the equations singular.
_PENALTY = 1e-6


class PrototypeTerm(Term):
    """It reads the last layer, or the input embeddings in a blend that runs no layer. It needs very few examples."""

    name = "prototypes"
    prior = 1.0
    module: Prototypes

    def __init__(self, source: MeanSource) -> None:
        self._source = source
        self.is_cheap = source == EMBEDDINGS

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [cls(texts.layers[-1] if texts.layers else EMBEDDINGS)]

    @staticmethod
    def fit_together(terms: list["PrototypeTerm"], texts: TrainingTexts) -> None:
        for term in terms:
            term._fit(texts)

    def add_to_shape(self, shape: BlendShape) -> None:
        fields = {"embeddings": True} if self._source == EMBEDDINGS else {"mean_layers": [self._source]}
        shape.further_terms[Prototypes.name] = fields

    def install(self, head: BlendHead) -> Readout:
        head.get_submodule(Prototypes.name).load_state_dict(self.module.state_dict())
        return Readout.identity(Prototypes.name, self.module.out_size)

    @torch.no_grad()
    def _fit(self, texts: TrainingTexts) -> None:
        sample = MeanSample(texts, self._source, _MOST_TEXTS)
        targets = texts.targets[sample.rows]
        if targets.ndim == 1:
            targets = F.one_hot(targets, texts.outputs).float()
        self.held_out = torch.zeros(len(texts.folds.scored), texts.outputs, dtype=torch.float64)
        for learnt, answered, held_vectors in sample.splits():
            module = fit_prototypes(self._source, sample.vectors[learnt], targets[learnt])
            self.held_out[answered] = module.cosines(held_vectors).double()
        self.module = fit_prototypes(self._source, sample.vectors, targets)
        # The prototype of a label with one example would be that text's own vector, which is never stored.
        self.module.directions[targets.count_nonzero(dim=0) < 2] = 0


@torch.no_grad()
def fit_prototypes(source: MeanSource, vectors: Tensor, targets: Tensor) -> Prototypes:
    """Returns the module for vectors [texts, dim] with targets [texts, outputs].

    An output's prototype is the sum of the texts' unit vectors, each times its target. For 0/1 marks that is the
    direction of the label's mean. For a standardised number it points from the low texts to the high ones.
    """
    mean = vectors.mean(dim=0)
    units = unit_deviations(vectors, mean)
    sums = targets.T @ units
    # The residuals of a least-squares fit to the targets. For classes, they are the differences from the class's mean.
    gram = (targets.T @ targets).double() + _PENALTY * torch.eye(targets.shape[1])
    whitening = whitening_matrix(units - targets @ torch.linalg.solve(gram, sums.double()).float())
    # The module expects whitened vectors to have a length of about 1.
    whitening /= ((vectors - mean) @ whitening).square().sum(dim=1).mean().sqrt().clamp(min=1e-6)

    module = Prototypes(source, size=len(mean), outputs=targets.shape[1])
    module.load_state_dict({"mean": mean, "whitening": whitening, "directions": F.normalize(sums @ whitening, dim=1)})
    return module
