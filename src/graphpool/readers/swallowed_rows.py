"""Noticing that a stray quote has made several rows into one cell."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ..runtime.messages import option
from .table import Row, Table

logger = logging.getLogger(__name__)

_LONGEST_VALUE, _MOST_VALUES = 40, 10_000


def watching_for_swallowed_rows(table: Table, delimiter: str) -> Table:
    """Warn, once all rows are read, of a cell whose lines hold what other rows have in the columns beside it."""
    keys, is_reported = list(table.columns), False

    def rows() -> Iterator[Row]:
        nonlocal is_reported
        values: set[tuple[int, str]] = set()
        suspects: dict[tuple[int, str], str] = {}
        for row in table.rows():
            for column, cell in enumerate(() if is_reported else row.cells.values()):
                if "\n" in cell and len(suspects) < _MOST_VALUES:
                    for found in _neighbours(cell, column, len(keys), delimiter):
                        suspects.setdefault(found, row.place)
                elif 0 < len(cell) < _LONGEST_VALUE and len(values) < _MOST_VALUES:
                    values.add((column, cell))
            yield row
        if places := list(dict.fromkeys(place for found, place in suspects.items() if found in values)):
            logger.warning(
                f"{'; '.join(places[:5])}: whole rows seem to lie inside one cell, as after a stray quote. "
                "They are read "
                f"as one text. If quotes mean nothing in this file, pass {option('quotes', 'none')}."
            )
        is_reported = True

    return replace(table, rows=rows)


def _neighbours(cell: str, column: int, width: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """What the other columns would hold if each line break in the cell ended a row."""
    lines = [line.split(delimiter) for line in cell.split("\n", 50)]
    for before, after in pairwise(lines):
        if len(before) >= width - column and len(after) > column:
            ending = enumerate(before[len(before) - (width - column - 1) :], start=column + 1)
            yield from (one for one in (*ending, *enumerate(after[:column])) if len(one[1]) < _LONGEST_VALUE)
