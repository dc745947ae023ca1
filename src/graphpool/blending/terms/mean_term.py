"""What the terms share that are a ridge regression on one mean vector of the text."""

from abc import abstractmethod

from torch import Tensor

from ...modeling.blend_head import BlendHead
from ...modeling.mean_terms import StandardMeans
from ...modeling.term_module import MeanSource
from ..training_texts import TextSlice, TrainingTexts
from ..vector_ridge import VectorFit, vector_ridge
from .term import Readout, SlicedTerm


class MeanTerm(SlicedTerm):
    """A term that is linear in a mean vector. The model standardises the vector, and its classifier does the rest."""

    fit: VectorFit

    def __init__(self, texts: TrainingTexts, source: MeanSource) -> None:
        self.source = source
        self._ridge = vector_ridge(texts.ridge_targets)

    @abstractmethod
    def mean_vectors(self, texts: TextSlice) -> Tensor:
        """Returns the texts' mean vectors [rows, dim]."""

    def add(self, texts: TextSlice) -> None:
        self._ridge.add(texts.rows, self.mean_vectors(texts))

    def solve(self) -> None:
        self.fit = self._ridge.solve()
        self.held_out = self.fit.held_out
        # It holds the training texts' vectors.
        del self._ridge

    def install(self, head: BlendHead) -> Readout:
        module = head.get_submodule(StandardMeans.name)
        assert isinstance(module, StandardMeans)
        columns = module.columns[self.source]
        module.mean[columns] = self.fit.mean
        module.deviation[columns] = self.fit.deviation
        return Readout(module.name, self.fit.weights.T, part=columns)
