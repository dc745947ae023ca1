"""Choosing the probability from which each label of a multi-label model applies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

# With fewer validation examples than this, a label's own threshold would mostly fit noise.
_FEWEST_POSITIVES = 10


def tune_thresholds(scores: NDArray[Any], marks: NDArray[Any]) -> list[float]:
    """Returns the threshold of best F1 for each label, from scores and marks [texts, labels].

    A rare label gets the `shared_threshold`. The marks may have further columns, for labels that the model lacks.
    """
    shared = shared_threshold(scores, marks)
    thresholds = []
    for label in range(scores.shape[1]):
        if marks[:, label].sum() >= _FEWEST_POSITIVES:
            thresholds.append(_best_threshold(scores[:, label], marks[:, label]))
        else:
            thresholds.append(shared)
    return thresholds


def shared_threshold(scores: NDArray[Any], marks: NDArray[Any]) -> float:
    """Returns the one threshold that gives the best micro-F1, from scores and marks [texts, labels].

    Where the scores are calibrated, a threshold for each label would only add noise.
    """
    return _best_threshold(scores.ravel(), marks[:, : scores.shape[1]].ravel())


def _best_threshold(scores: NDArray[Any], marks: NDArray[Any]) -> float:
    """Returns the threshold of best F1 for scores and marks [texts], or 0.5 if nothing is marked."""
    if not marks.any():
        return 0.5
    precision, recall, cuts = precision_recall_curve(marks, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    # The curve's last point has no cut.
    best = int(np.argmax(f1[:-1]))
    # It lies halfway to the next lower score, so that a score just under the lowest positive one still passes.
    below = cuts[best - 1] if best else 0.0
    return (float(cuts[best]) + float(below)) / 2
