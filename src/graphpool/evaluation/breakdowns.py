"""An evaluation broken down by label, by confidence and by the length of the texts."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import metrics

from ..data.cells import word_count
from ..readers.table import as_names
from .metrics import compute_metric, pad_unseen_labels
from .scoring import Evaluation

_CALIBRATION_BINS = 10
_MOST_LENGTH_GROUPS = 6
_FEWEST_TEXTS_IN_GROUP = 10
_MOST_SUBSTITUTES = 3


class LabelScores(NamedTuple):
    """How well one label is predicted."""

    name: str
    precision: float
    recall: float
    f1: float
    texts: int  # that have the label
    found: int  # true positives
    false_alarms: int  # false positives

    @property
    def missed(self) -> int:
        """The number of texts that have the label, and were not given it."""
        return self.texts - self.found

    @property
    def is_given(self) -> bool:
        """Whether some text was given the label. Without one, its precision is undefined."""
        return self.found + self.false_alarms > 0

    @property
    def occurs(self) -> bool:
        """Whether some text has the label or was given it. Otherwise its scores say nothing."""
        return self.texts > 0 or self.is_given


class Confusion(NamedTuple):
    """How many texts of one label were given another."""

    true: str
    predicted: str
    texts: int


class CalibrationBin(NamedTuple):
    """The claims whose probabilities fall in one range."""

    mean_probability: float
    share_true: float
    claims: int


class LengthGroup(NamedTuple):
    """The score of the texts whose lengths fall in one range."""

    fewest_words: int
    most_words: int
    texts: int
    score: float


def label_scores(evaluation: Evaluation) -> list[LabelScores]:
    """Returns the scores of each label, including the labels that the model lacks."""
    names = evaluation.data.label_names
    numbers = range(len(names))
    references = evaluation.references
    predictions = pad_unseen_labels(evaluation.predictions, references)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        references, predictions, labels=numbers, zero_division=0
    )
    # [labels, whether it is true, whether it is predicted]
    matrices = metrics.multilabel_confusion_matrix(references, predictions, labels=numbers)
    return [
        LabelScores(
            name,
            precision=float(precision[label]),
            recall=float(recall[label]),
            f1=float(f1[label]),
            texts=int(support[label]),
            found=int(matrices[label, 1, 1]),
            false_alarms=int(matrices[label, 0, 1]),
        )
        for label, name in enumerate(names)
    ]


def weakest_first(labels: list[LabelScores]) -> list[LabelScores]:
    """Returns the labels that occur, by their F1 and then by their mistakes. Those that no text has come last."""
    occurring = [label for label in labels if label.occurs]
    return sorted(occurring, key=lambda label: (label.texts == 0, label.f1, -label.missed - label.false_alarms))


def given_instead(evaluation: Evaluation) -> dict[str, list[tuple[str | None, int]]]:
    """Returns, by label, the wrong labels that were most often given to the texts that missed it, with their counts.

    None counts the texts that missed it and were given no wrong label, which only a multi-label model can do.
    """
    counts: dict[str, Counter[str | None]] = {name: Counter() for name in evaluation.data.label_names}
    for text in np.flatnonzero(~evaluation.is_right()):
        true = as_names(evaluation.named(evaluation.references[text]))
        given = as_names(evaluation.named(evaluation.predictions[text]))
        substitutes: list[str | None] = [label for label in given if label not in true]
        for label in true:
            if label not in given:
                counts[label].update(substitutes or [None])
    return {name: counter.most_common(_MOST_SUBSTITUTES) for name, counter in counts.items()}


def confusion_matrix(evaluation: Evaluation) -> sparse.csr_array:
    """Returns the number of texts [true label, predicted label] of a single-label evaluation."""
    size = len(evaluation.data.label_names)
    ones = np.ones(len(evaluation.references), dtype=int)
    return sparse.csr_array((ones, (evaluation.references, evaluation.predictions)), shape=(size, size))


def commonest_confusions(evaluation: Evaluation, most: int = 20) -> list[Confusion]:
    """Returns the pairs of labels that a single-label model confuses most often, the commonest first."""
    names = evaluation.data.label_names
    matrix = confusion_matrix(evaluation).tocoo()
    confusions = [
        Confusion(names[true], names[predicted], int(texts))
        for true, predicted, texts in sorted(zip(matrix.row, matrix.col, matrix.data, strict=True))
        if true != predicted
    ]
    return sorted(confusions, key=lambda confusion: -confusion.texts)[:most]


def calibration(evaluation: Evaluation) -> tuple[list[CalibrationBin], float]:
    """Returns the bins of a reliability diagram that are not empty, and the expected calibration error."""
    probabilities, came_true = evaluation.problem_type.calibration_pairs(
        evaluation.logits, evaluation.predictions, evaluation.references
    )
    bin_numbers = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    probability_sums = np.bincount(bin_numbers, weights=probabilities)
    true_counts = np.bincount(bin_numbers, weights=came_true)
    bins = [
        CalibrationBin(float(probability_sums[number] / size), float(true_counts[number] / size), int(size))
        for number, size in enumerate(np.bincount(bin_numbers))
        if size
    ]
    total_gap = sum(abs(one.mean_probability - one.share_true) * one.claims for one in bins)
    return bins, total_gap / len(bin_numbers)


def by_length(evaluation: Evaluation, metric: str) -> list[LengthGroup]:
    """Returns the metric in groups of about equally many texts, from the shortest texts to the longest."""
    words = np.array([round(word_count(f"{row['text']} {row.get('text_pair', '')}")) for row in evaluation.rows()])
    group_count = min(_MOST_LENGTH_GROUPS, max(len(words) // _FEWEST_TEXTS_IN_GROUP, 1))
    borders = np.quantile(words, np.arange(1, group_count) / group_count)
    group_numbers = borders.searchsorted(words)
    groups = []
    for number in np.unique(group_numbers):
        chosen = group_numbers == number
        score = compute_metric(metric, evaluation.predictions[chosen], evaluation.references[chosen])
        groups.append(LengthGroup(int(words[chosen].min()), int(words[chosen].max()), int(chosen.sum()), score))
    return groups
