"""How much each training row counts. The same row three times is no more evidence than once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Up to so many near-copies count as one row. Hundreds of them are a template or a common message, which matters more.
_COPIES_PER_ROW = 5


class Evidence(NamedTuple):
    """Gives what the rows count for in two forms, for fits that can weigh rows and for those that cannot."""

    weights: NDArray[np.float64]  # [rows]: 1 for a row without a near-copy, and else less
    is_counted: NDArray[np.bool_]  # [rows]: a random choice, in which each row has its weight as its chance

    def counted_among(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the positions in rows [texts] of those that are counted, or all positions if none is."""
        positions = np.flatnonzero(self.is_counted[rows])
        return positions if len(positions) else np.arange(len(rows))


def weigh_rows(near_copies: NDArray[np.int64], seed: int) -> Evidence:
    """Returns the evidence of rows, where near-copies have the same number in near_copies [rows]."""
    sizes = np.bincount(near_copies)
    counted = np.ceil(sizes / _COPIES_PER_ROW)
    order = np.lexsort((np.random.default_rng(seed).permutation(len(near_copies)), near_copies))
    starts = sizes.cumsum() - sizes
    place_among_copies = order.argsort() - starts[near_copies]
    return Evidence(counted[near_copies] / sizes[near_copies], place_among_copies < counted[near_copies])
