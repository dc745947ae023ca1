"""The terms that give each label the cosine between a text and that label's prototype."""

from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ...configuration.configuration_graphpool import BlendShape
from ...modeling.blend_head import BlendHead
from ...modeling.prototypes import Prototypes
from ...modeling.term_module import EMBEDDINGS, MeanSource
from ..mean_sample import MeanSample
from ..mixing import fit_mix
from ..prototype_fit import Examples, PrototypeFit, fit_prototypes
from ..training_texts import TrainingTexts
from .term import Readout, Term

_MOST_TEXTS = 20_000
# With very many labels, the sample grows so that it can hold this many texts of each.
_TEXTS_PER_LABEL = 20
# The prototype of a label with one example would be that text's own vector. Where other terms can learn the label,
# that is not stored.
_FEWEST_EXAMPLES = 2
# Names are left out where they raise the summed out-of-fold loss by more than this.
_LOSS_OF_MISLEADING_NAMES = 2.0


class PrototypeTerm(Term):
    """Its prototypes are the mean of each label's texts and name. It needs very few examples.

    It reads the last layer, or the input embeddings in a blend that runs no layer.

    Attributes:
        names: The unit vectors [labels, dim] of the names that it uses, or None if it uses none.
    """

    name = "prototypes"
    prior = 1.0
    needs_examples = False
    module: ClassVar[type[Prototypes]] = Prototypes
    fit: PrototypeFit

    def __init__(self, source: MeanSource) -> None:
        self._source = source
        self.is_cheap = source == EMBEDDINGS
        self.names: Tensor | None = None

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [cls(texts.hints.source)]

    @staticmethod
    def fit_together(terms: list["PrototypeTerm"], texts: TrainingTexts) -> None:
        sample = MeanSample(texts, texts.hints.source, max(_MOST_TEXTS, _TEXTS_PER_LABEL * texts.outputs))
        examples = Examples(
            sample.vectors, texts.targets[sample.rows], texts.outputs, texts.folds.evidence.given_to(sample.rows)
        )
        # A later term may build on the first one's results.
        for term in terms:
            term.fit_sample(texts, sample, examples, terms[0])

    def add_to_shape(self, shape: BlendShape) -> None:
        fields = {"embeddings": True} if self._source == EMBEDDINGS else {"mean_layers": [self._source]}
        shape.further_terms[self.module.name] = fields

    def install(self, head: BlendHead) -> Readout:
        head.get_submodule(self.module.name).load_state_dict({"mean": self.fit.mean, "whitening": self.fit.whitening})
        return Readout(self.module.name, self.fit.directions)

    def fit_sample(self, texts: TrainingTexts, sample: MeanSample, examples: Examples, first: "PrototypeTerm") -> None:
        """Fits the term on the sample's examples, and sets `held_out`. `first` is the first term that reads them."""
        self.names = texts.hints.names
        self.held_out = _held_out(sample, examples, self.names)
        if self.names is not None:
            without_names = _held_out(sample, examples, self._needed_names(texts))
            if _loss(self.held_out, texts) > _loss(without_names, texts) + _LOSS_OF_MISLEADING_NAMES:
                self.names = self._needed_names(texts)
                self.held_out = without_names
        fewest_examples = 1 if texts.allows_only_prototypes else _FEWEST_EXAMPLES
        self.fit = fit_prototypes(examples, self.names, fewest_examples=fewest_examples)

    def _needed_names(self, texts: TrainingTexts) -> Tensor | None:
        """Returns the names [labels, dim] with zeros for all but the labels that have nothing else, if any has."""
        if self.names is None or not texts.hints.lacks_examples.any():
            return None
        return self.names * texts.hints.lacks_examples[:, None]


def _held_out(sample: MeanSample, examples: Examples, names: Tensor | None) -> Tensor:
    """Returns the out-of-fold cosines [scored rows, outputs], with the names' unit vectors [labels, dim] or none."""

    def fit(is_learnt: np.ndarray) -> PrototypeFit:
        return fit_prototypes(examples.only(is_learnt), names)

    return sample.held_out(lambda is_learnt, vectors: fit(is_learnt).cosines(vectors), examples.outputs)


def _loss(held_out: Tensor, texts: TrainingTexts) -> float:
    """Returns the summed loss of out-of-fold outputs [scored rows, outputs], once they are calibrated."""
    counted = torch.from_numpy(texts.folds.evidence.counted_among(texts.folds.scored))
    outputs = held_out[None, counted]
    targets = texts.targets[texts.folds.scored][counted]
    row_weights = texts.folds.evidence.given_to(texts.folds.scored[counted.numpy()])
    logits = fit_mix(outputs, targets, texts.problem_type, row_weights=row_weights).logits(outputs)
    return float(texts.problem_type.total_loss(logits.float(), targets, row_weights=row_weights))
