"""Which labelled texts the prototypes are made from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..task import ProblemType
from ..task.problem_type import Answers

MOST_CLUSTERED = 8000


def cluster_labels(references: Answers, problem_type: ProblemType) -> NDArray[Any]:
    """Returns a number [rows] that the rows of one cluster share. Numbers and sets of labels do not divide the rows."""
    if problem_type.has_exclusive_labels:
        return references
    return np.zeros(len(references), np.int64)


def one_of_each(copies: NDArray[Any]) -> NDArray[Any]:
    """Returns the first row of each set of copies, where copies have the same number in copies [rows]."""
    return np.unique(copies, return_index=True)[1]


def sample_rows(rows: NDArray[Any], labels: NDArray[Any], most: int, seed: int) -> NDArray[Any]:
    """Returns at most so many of some rows, in ascending order. Rare values of labels [all rows] are kept first."""
    if len(rows) <= most:
        return np.sort(rows)
    shuffled = np.random.default_rng(seed).permutation(rows)
    by_label = shuffled[labels[shuffled].argsort(kind="stable")]
    sorted_labels = labels[by_label]
    rank_in_label = np.arange(len(rows)) - sorted_labels.searchsorted(sorted_labels)
    return np.sort(by_label[rank_in_label.argsort(kind="stable")[:most]])
