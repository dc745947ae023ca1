"""Decision thresholds for multi-label models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

# With fewer validation examples than this, a label's own threshold would mostly fit noise.
_FEWEST_POSITIVES = 10


def tune_thresholds(scores: NDArray[Any], marks: NDArray[Any]) -> list[float]:
    """For scores and marks [texts, labels]: each label's threshold of best F1, or for a rare label that of micro-F1."""
    marks, shared = marks[:, : scores.shape[1]], shared_threshold(scores, marks)
    return [
        _best_threshold(column, truth) if truth.sum() >= _FEWEST_POSITIVES else shared
        for column, truth in zip(scores.T, marks.T, strict=True)
    ]


def shared_threshold(scores: NDArray[Any], marks: NDArray[Any]) -> float:
    """The one threshold of best micro-F1. For calibrated scores [texts, labels], one for each label only adds noise."""
    return _best_threshold(scores.ravel(), marks[:, : scores.shape[1]].ravel())


def _best_threshold(scores: NDArray[Any], marks: NDArray[Any]) -> float:
    if not marks.any():
        return 0.5
    precision, recall, cuts = precision_recall_curve(marks, scores)
    best = int(np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1]))
    # Halfway to the next lower score, so that a score just under the lowest positive one still passes.
    below = cuts[best - 1] if best else 0.0
    return (float(cuts[best]) + float(below)) / 2
