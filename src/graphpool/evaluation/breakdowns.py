"""An evaluation by label, by confidence and by length."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import metrics

from ..data.cells import word_count
from ..task import MULTI_LABEL
from .metrics import compute_metric, widen
from .scoring import Evaluation

_BINS, _LENGTH_BINS, _FEWEST_IN_BIN = 10, 6, 10


class LabelScores(NamedTuple):
    name: str
    precision: float
    recall: float
    f1: float
    texts: int
    found: int
    false_alarms: int


def label_scores(evaluation: Evaluation) -> list[LabelScores]:
    names, truth = evaluation.data.label_names, evaluation.references
    both = truth, widen(evaluation.predictions, truth)
    *scores, support = metrics.precision_recall_fscore_support(*both, labels=range(len(names)), zero_division=0)
    matrices = metrics.multilabel_confusion_matrix(*both, labels=range(len(names)))
    columns = *scores, support.astype(int), matrices[:, 1, 1], matrices[:, 0, 1]
    return list(map(LabelScores, names, *(column.tolist() for column in columns)))


def confusion_matrix(evaluation: Evaluation) -> sparse.csr_array:
    """[true label, predicted label], for single-label."""
    cells, size = (evaluation.references, evaluation.predictions), len(evaluation.data.label_names)
    return sparse.csr_array((np.ones(len(cells[0]), int), cells), (size, size))


def commonest_confusions(evaluation: Evaluation, most: int = 20) -> list[tuple[str, str, int]]:
    """The true label, the predicted one, and the number of texts."""
    matrix, names = confusion_matrix(evaluation).tocoo(), evaluation.data.label_names
    cells = sorted(zip(-matrix.data, matrix.row, matrix.col, strict=True))
    return [(names[true], names[said], -int(count)) for count, true, said in cells if true != said][:most]


def calibration(evaluation: Evaluation) -> tuple[list[tuple[float, float, int]], float]:
    """Each of ten bins' mean probability, share that came true, and size; and the mean gap between the first two.

    Single-label counts each text's answer, and multi-label each label of each text.
    """
    if evaluation.data.task.problem_type is MULTI_LABEL:
        said = evaluation.logits.sigmoid().numpy().ravel()
        true: NDArray[Any] = evaluation.references[:, : evaluation.logits.shape[1]].ravel()
    else:
        said, true = evaluation.confidences(), evaluation.is_right()
    bins = np.minimum(said * _BINS, _BINS - 1).astype(int)
    sums = zip(np.bincount(bins, said), np.bincount(bins, true), np.bincount(bins), strict=True)
    rows = [(float(one / size), float(other / size), int(size)) for one, other, size in sums if size]
    return rows, sum(abs(one - other) * size for one, other, size in rows) / len(bins)


def by_length(evaluation: Evaluation, metric: str) -> list[tuple[int, int, int, float]]:
    """For groups of about equal size: the fewest and the most words, the texts, and the score."""
    words = np.array([round(word_count(f"{row['text']} {row.get('text_pair', '')}")) for row in evaluation.rows()])
    count = min(_LENGTH_BINS, max(len(words) // _FEWEST_IN_BIN, 1))
    bins = np.quantile(words, np.arange(1, count) / count).searchsorted(words)
    groups = [bins == number for number in np.unique(bins)]
    scores = [compute_metric(metric, evaluation.predictions[one], evaluation.references[one]) for one in groups]
    return [
        (int(words[one].min()), int(words[one].max()), int(one.sum()), score)
        for one, score in zip(groups, scores, strict=True)
    ]
