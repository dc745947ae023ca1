"""Dealing texts, or whole groups of them, out to folds that are alike in size and in labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# So many of the largest groups are placed one by one. The others are too small to upset the balance.
_MOST_PLACED = 4000
# More strata than this are targets or sets of labels, and neighbouring ones are merged.
_MOST_STRATA = 200
_MERGED_STRATA = 10
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def deal_texts(strata: NDArray[Any], fold_count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Returns the fold [texts] of texts with these strata [texts]. Every fold gets its share of each stratum."""
    # The texts are sorted by stratum, and at random within one.
    order = np.lexsort((random.permutation(len(strata)), strata))
    return order.argsort() % fold_count


def deal_groups(
    group: NDArray[np.int64], strata: NDArray[Any], fold_count: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Returns the fold [rows] of rows with these groups and strata [rows]. No fold is empty, and no group divided."""
    sizes = np.bincount(group)
    largest_first = np.lexsort((random.permutation(len(sizes)), -sizes))
    placed = largest_first[: max(_MOST_PLACED, fold_count)]
    others = largest_first[len(placed) :]

    fold_of_group = np.empty(len(sizes), np.int64)
    rows_by_stratum = sparse.csr_array((np.ones(len(group)), (group, _coarse_strata(strata))))
    fold_of_group[placed] = _place_one_by_one(rows_by_stratum[placed].toarray(), fold_count)
    if len(others):
        filled = np.bincount(fold_of_group[placed], sizes[placed])
        mean_strata = np.bincount(group, strata) / sizes
        others = others[mean_strata[others].argsort(kind="stable")]
        fold_of_group[others] = _fill_up(len(others), room=(len(group) / fold_count - filled).clip(min=0))
    return fold_of_group[group]


def _coarse_strata(strata: NDArray[Any]) -> NDArray[np.int64]:
    """Returns a number [rows] from 0 up for each stratum, or for each range of strata if there are many."""
    values, numbers = np.unique(strata, return_inverse=True)
    if len(values) <= min(_MOST_STRATA, len(strata) // 2):
        return numbers
    bounds = np.quantile(strata, np.arange(1, _MERGED_STRATA) / _MERGED_STRATA)
    return np.unique(bounds.searchsorted(strata), return_inverse=True)[1]


def _place_one_by_one(counts: NDArray[Any], fold_count: int) -> NDArray[np.int64]:
    """Returns the fold [groups] that most lacks each group, from the groups' numbers of rows [groups, strata]."""
    # The size is balanced as one more stratum, which every row has.
    counts = np.column_stack([counts, counts.sum(axis=1)])
    shares = counts / counts.sum(axis=0).clip(min=1)
    filled = np.zeros((fold_count, counts.shape[1]))
    folds = np.empty(len(counts), np.int64)
    for group, share in enumerate(shares):
        folds[group] = (filled @ share).argmin()
        filled[folds[group]] += counts[group]
    return folds


def _fill_up(count: int, room: NDArray[Any]) -> NDArray[np.int64]:
    """Returns a row of folds [count], in any stretch of which each fold occurs in proportion to its room [folds]."""
    # Any run of multiples of the golden ratio is spread evenly between 0 and 1.
    spread = np.arange(count) * _GOLDEN_RATIO % 1
    return room.cumsum().searchsorted(spread * room.sum())
