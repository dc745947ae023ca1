"""Decides which rows of a split belong together, and so must be held out together."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def find_groups(rows: pa.Table) -> NDArray[np.int64]:
    """Returns a group number [rows] for each row."""
    keys = [value_numbers(rows[name]) for name in ("text", "text_pair") if name in rows.column_names]
    copies = numbered_in_order(np.unique(np.stack(keys), axis=1, return_inverse=True)[1].ravel())
    if "group" not in rows.column_names:
        return copies
    count = len(rows)
    links = sparse.coo_array((np.ones(count), (copies, count + value_numbers(rows["group"]))), (2 * count, 2 * count))
    return numbered_in_order(connected_components(links, directed=False)[1][copies])


def value_numbers(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Returns a number [rows] for each value of a column. Each missing value gets a number of its own."""
    numbers = pc.index_in(column, pc.unique(column).drop_null()).fill_null(-1).to_numpy().astype(np.int64)
    is_missing = numbers < 0
    numbers[is_missing] = -1 - np.arange(is_missing.sum())
    return numbered_in_order(numbers)


def numbered_in_order(keys: NDArray[np.integer]) -> NDArray[np.int64]:
    """Returns a number [rows] for each of keys [rows], counting from 0 in the order in which they first occur."""
    _, first_rows, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[key_of_row]
