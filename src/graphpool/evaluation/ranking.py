"""How well a model's probabilities rank the texts that have a label above the others, whatever it decides.

The metrics equal scikit-learn's, which would take minutes for a thousand labels and hours for their intervals.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from ..task import ProblemType
from ..task.problem_type import Answers

RANKING_METRICS = ("roc_auc", "average_precision")


class PrecisionRecallCurve(NamedTuple):
    """What is found at each cut in a label's probability, from the highest cut down. All three are [cuts]."""

    cuts: NDArray[np.float64]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]


class LabelRanking:
    """The texts in the order of one label's probability.

    Args:
        probabilities: The probability [texts] that the model gives the label.
        has_label: Whether [texts] each text has it. At least one does.
    """

    def __init__(self, probabilities: NDArray[np.float64], has_label: NDArray[np.bool_]) -> None:
        self.probabilities = probabilities
        self.has_label = has_label
        # Both metrics change only at the probabilities of the texts that have the label. These cuts ascend.
        self._cuts, self._positives_at_cut = np.unique(probabilities[has_label], return_counts=True)

    def scores(self) -> NDArray[np.float64]:
        """Returns the `RANKING_METRICS` [metrics]. They are NaN if every text has the label."""
        reaching, tied = self._negatives_by_cut()
        return _scores_from_counts(self._positives_at_cut, reaching, tied, (~self.has_label).sum())

    def resampled_scores(self, times_drawn: NDArray[np.float32], texts: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns the metrics [metrics, resamples] when each text counts times_drawn [texts, resamples] times.

        `texts` [resamples] is the size of each resample. Where no text has the label, or every text does, they are NaN.
        """
        # A text below the lowest cut counts only in the total, and with a good model that is most of them.
        rows = np.flatnonzero(self.probabilities >= self._cuts[0])
        highest_cut = self._cuts.searchsorted(self.probabilities[rows], side="right") - 1
        is_positive = self.has_label[rows]
        is_tied = self.probabilities[rows] == self._cuts[highest_cut]

        def count_by_cut(is_counted: NDArray[np.bool_]) -> NDArray[np.float64]:
            places = (highest_cut[is_counted], rows[is_counted])
            ones = np.ones(is_counted.sum(), np.float32)
            membership = sparse.csr_array((ones, places), shape=(len(self._cuts), len(times_drawn)))
            return (membership @ times_drawn).astype(np.float64)

        positives = count_by_cut(is_positive)
        reaching = _sums_from_the_top(count_by_cut(~is_positive))
        tied = count_by_cut(~is_positive & is_tied)
        return _scores_from_counts(positives, reaching, tied, texts - positives.sum(axis=0))

    def curve(self) -> PrecisionRecallCurve:
        """Returns the precision and the recall at the probability of each text that has the label."""
        found = _sums_from_the_top(self._positives_at_cut)
        false_alarms, _ = self._negatives_by_cut()
        return PrecisionRecallCurve(self._cuts[::-1], (found / (found + false_alarms))[::-1], (found / found[0])[::-1])

    def _negatives_by_cut(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns how many [cuts] of the texts without the label reach each cut, and how many are exactly at it."""
        negatives = np.sort(self.probabilities[~self.has_label & (self.probabilities >= self._cuts[0])])
        below = negatives.searchsorted(self._cuts, side="left")
        return len(negatives) - below, negatives.searchsorted(self._cuts, side="right") - below


def _sums_from_the_top(counts: NDArray[Any]) -> NDArray[Any]:
    """Returns, for counts [cuts, ...] at ascending cuts, the total at each cut and above it."""
    return counts[::-1].cumsum(axis=0)[::-1]


def _scores_from_counts(
    positives: NDArray[Any], reaching: NDArray[Any], tied: NDArray[Any], negatives: NDArray[Any]
) -> NDArray[np.float64]:
    """Returns the `RANKING_METRICS` [metrics, ...] of one label.

    Args:
        positives: The texts [cuts, ...] with the label that are exactly at each cut.
        reaching: The texts [cuts, ...] without it that are at each cut or above.
        tied: The texts [cuts, ...] without it that are exactly at each cut.
        negatives: All the texts [...] without it.
    """
    found = _sums_from_the_top(positives)
    pairs = found[0] * negatives
    # A tie counts as half a pair in the right order.
    pairs_in_order = (positives * (negatives - reaching + tied / 2)).sum(axis=0)
    precision_sum = (positives * found / np.maximum(found + reaching, 1)).sum(axis=0)
    scores = np.stack([pairs_in_order / np.maximum(pairs, 1), precision_sum / np.maximum(found[0], 1)])
    return np.where(pairs > 0, scores, np.nan)


class Ranking:
    """A model's rankings of the texts, one for each label that the metrics are averaged over.

    Args:
        problem_type: A problem type that has labels.
        logits: The model's outputs [texts, outputs].
        references: The true class numbers [texts] or marks [texts, labels].
        labels: The numbers of the labels to rank by. By default, the problem type chooses them.
    """

    def __init__(
        self, problem_type: ProblemType, logits: Tensor, references: Answers, labels: list[int] | None = None
    ) -> None:
        self._problem_type = problem_type
        self._logits = logits
        self._references = references
        self.labels = problem_type.ranked_labels(references, logits.shape[1]) if labels is None else labels

    def by_label(self) -> Iterator[LabelRanking]:
        """Yields the ranking for each of `labels`. A label that the model lacks has a probability of 0."""
        columns = self._problem_type.label_probabilities(self._logits, self.labels)
        for label, probabilities in zip(self.labels, columns, strict=True):
            yield LabelRanking(probabilities, self._problem_type.has_label(self._references, label))

    def scores(self) -> dict[str, float]:
        """Returns the mean of each metric over the labels, by name. It is NaN if there is no label to rank by."""
        if not self.labels:
            return dict.fromkeys(RANKING_METRICS, np.nan)
        means = np.mean([ranking.scores() for ranking in self.by_label()], axis=0)
        return dict(zip(RANKING_METRICS, means.tolist(), strict=True))

    def resampled_scores(self, times_drawn: NDArray[np.float32]) -> NDArray[np.float64]:
        """Returns the metrics [metrics, resamples] when each text counts times_drawn [texts, resamples] times.

        Each resample is averaged over the labels that occur in it, and is NaN if there is none.
        """
        texts = times_drawn.sum(axis=0, dtype=np.float64)
        sums = np.zeros((len(RANKING_METRICS), len(texts)))
        counts = np.zeros_like(sums)
        for ranking in self.by_label():
            scores = ranking.resampled_scores(times_drawn, texts)
            sums += np.nan_to_num(scores)
            counts += np.isfinite(scores)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def ranking_metrics(problem_type: ProblemType, logits: Tensor, references: Answers) -> dict[str, float]:
    """Returns the `RANKING_METRICS` of logits [texts, outputs] by name, or nothing for a model without labels."""
    if not problem_type.has_labels:
        return {}
    return Ranking(problem_type, logits, references).scores()
