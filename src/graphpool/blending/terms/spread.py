"""The term whose prototypes also learn from unlabelled texts."""

from typing import Self

from ...modeling.prototypes import SpreadPrototypes
from ..mean_sample import MeanSample
from ..prototype_fit import Examples
from ..spreading import Spreader
from ..training_texts import TrainingTexts
from .prototypes import PrototypeTerm

# An unlabelled text counts less if it is further from every prototype than all but this share of the labelled ones.
_SHARE_OF_FAR_TEXTS = 0.1


class SpreadTerm(PrototypeTerm):
    """Labels spread over a graph of the texts, and its prototypes are fitted on the result.

    The graph is used only in training. Each fold spreads anew, without the labels that it answers.
    """

    name = "unlabelled texts"
    prior = 12.0
    module = SpreadPrototypes

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [] if texts.hints.unlabelled is None else [cls(texts.hints.source)]

    def fit_sample(self, texts: TrainingTexts, sample: MeanSample, examples: Examples, first: PrototypeTerm) -> None:
        assert texts.hints.unlabelled is not None
        self.names = first.names
        least_closeness = None
        # The texts of a label without examples are far from all the others, and are wanted all the same.
        if not texts.hints.lacks_examples.any():
            cosines = first.held_out if texts.hints.new_texts_cosines is None else texts.hints.new_texts_cosines
            least_closeness = float(cosines.amax(dim=1).quantile(_SHARE_OF_FAR_TEXTS))
        spreader = Spreader(examples, texts.hints.unlabelled, self.names, least_closeness)
        self.held_out = sample.held_out(
            lambda is_learnt, vectors: spreader.fit(is_learnt).cosines(vectors), examples.outputs
        )
        self.fit = spreader.fit()
