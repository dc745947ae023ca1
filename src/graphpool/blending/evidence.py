"""How much each training row counts. The same row three times is no more evidence than once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

# Up to so many near-copies count as one row. Hundreds of them are a template or a common message, which matters more.
_COPIES_PER_ROW = 5


class Evidence(NamedTuple):
    """Gives what the rows count for in two forms, for fits that take every row and for those that take a choice."""

    shares: NDArray[np.float64]  # [rows]: 1 for a row without a near-copy, and else less
    is_counted: NDArray[np.bool_]  # [rows]: a random choice, in which each row has its share as its chance
    given: Tensor | None  # [rows]: the user's own weights, which apply on top of either form
    weights: NDArray[np.float64]  # [rows]: the shares times any given weights

    def given_to(self, rows: NDArray[Any]) -> Tensor | None:
        """Returns the user's weights of some rows, if the user gave any."""
        return None if self.given is None else self.given[rows]

    def of_rows(self, rows: NDArray[np.int64]) -> "Evidence":
        """Returns the evidence of some rows."""
        return Evidence(self.shares[rows], self.is_counted[rows], self.given_to(rows), self.weights[rows])

    def counted_among(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the positions in rows [texts] of those that are counted, or all positions if none is."""
        positions = np.flatnonzero(self.is_counted[rows])
        return positions if len(positions) else np.arange(len(rows))


def weigh_rows(near_copies: NDArray[np.int64], seed: int, given: Tensor | None = None) -> Evidence:
    """Returns the evidence of rows, where near-copies have the same number in near_copies [rows]."""
    sizes = np.bincount(near_copies)
    counted = np.ceil(sizes / _COPIES_PER_ROW)
    order = np.lexsort((np.random.default_rng(seed).permutation(len(near_copies)), near_copies))
    starts = sizes.cumsum() - sizes
    place_among_copies = order.argsort() - starts[near_copies]
    shares = counted[near_copies] / sizes[near_copies]
    weights = shares if given is None else shares * given.numpy()
    return Evidence(shares, place_among_copies < counted[near_copies], given, weights)
