"""The column that says how much each training row counts."""

import logging
import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..readers.table import Row, Table, check_saved, shorten
from .cells import as_number, as_text

logger = logging.getLogger(__name__)

# The penalties of a fit suit rows that count about once. Shares that add up to 1, or sums of money, do not.
_LEAST_MEAN = 1.0
_MOST_MEAN = 10.0
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")


def weight_in(row: Row, column: str) -> float | None:
    """Returns a row's weight, or None if its cell is empty."""
    check_saved(row, column)
    text = as_text(row.cells.get(column)).strip()
    if not text:
        return None
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise GraphpoolError(
            f"{row.place} has the weight {text!r}, whose comma may mark thousands or decimals. Write it without one."
        )
    weight = as_number(text)
    if weight is None or weight < 0:
        raise GraphpoolError(f"{row.place} has the weight {shorten(text)}. Give it a number that is 0 or more.")
    return weight


def without_weightless_rows(table: Table, column: str | None) -> Table:
    """Returns the table without the rows whose weight is 0."""
    if column is None:
        return table
    is_weightless = np.fromiter((weight_in(row, column) == 0 for row in table.rows()), bool)
    if not is_weightless.any():
        return table
    if is_weightless.all():
        raise GraphpoolError(f"Every row of {table.name} has a weight of 0. Give some of them a higher one.")
    logger.info(f"{table.name}: leaving out {is_weightless.sum():,} row(s) whose weight is 0.")
    return replace(table, rows=lambda: (row for row in table.rows() if weight_in(row, column) != 0))


def in_usual_range(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns positive weights [rows] in the same proportions, scaled as little as makes their mean a usual one."""
    mean = weights.mean()
    return weights * (np.clip(mean, _LEAST_MEAN, _MOST_MEAN) / mean)
