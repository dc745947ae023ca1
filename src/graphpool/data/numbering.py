"""Gives rows numbers that say which of them are alike. The numbers count from 0, in the order of the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def numbered_in_order(keys: NDArray[Any]) -> NDArray[np.int64]:
    """Returns a number [rows] that rows with equal keys [rows] share."""
    _, first_rows, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[key_of_row]


def numbered_together(numberings: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Returns a number [rows] that rows share if they share one in each of several numberings [rows]."""
    numbers, *others = numberings
    for other in others:
        numbers = numbered_in_order(numbers * len(other) + other)
    return numbers


def value_numbers(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Returns a number [rows] that rows with equal values share. Each missing value gets a number of its own."""
    numbers = np.array(pc.index_in(column, pc.unique(column).drop_null()).fill_null(-1), np.int64)
    is_missing = numbers < 0
    numbers[is_missing] = -1 - np.arange(is_missing.sum())
    return numbered_in_order(numbers)


def connected(count: int, links: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns a number [count] that rows share if a path of links [links, 2] leads from one to the other."""
    graph = sparse.coo_array((np.ones(len(links), np.bool_), (links[:, 0], links[:, 1])), shape=(count, count))
    return numbered_in_order(connected_components(graph, directed=False)[1])
