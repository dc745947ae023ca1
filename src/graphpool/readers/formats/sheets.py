"""Holds what all kinds of workbook share: the choice of a sheet, and its merged cells."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ...configuration.errors import GraphpoolError
from ...runtime.messages import option
from ..grid import Record, empty_grid
from ..table import column_key, listing

logger = logging.getLogger(__name__)

MOST_SHEETS = 1000


def choose_sheet(name: str, titles: list[str], subset: str | None) -> str:
    """Returns the title that `subset` names, or else the first. `titles` are those of the sheets that have cells."""
    matching = [title for title in titles if subset is None or column_key(title) == column_key(subset)]
    if not matching and subset:
        raise GraphpoolError(
            f"{name} has no filled sheet {subset!r}. Give {option('subset')} one of {listing(titles)}."
        )
    if not matching:
        raise empty_grid(name)
    if len(matching) > 1:
        logger.warning(f"{name}: reading sheet {titles[0]!r} only. {option('subset')} chooses among {listing(titles)}.")
    return matching[0]


def report_error_cell(name: str, row: int, value: str) -> None:
    """Warns of a cell such as #DIV/0!, which is read as that text."""
    logger.warning(f"{name}, row {row} holds the spreadsheet error {value}.")


def sheet_records(rows: Iterable[dict[int, Any]], merged_cells: Iterable[tuple[int, int, int]]) -> Iterator[Record]:
    """Yields a sheet's rows. A merged cell's value is repeated in each row that it spans.

    Args:
        rows: Each row's values by column, from the sheet's first row. Columns count from 1.
        merged_cells: The first row, the column and the last row of each merged cell.
    """
    starting = defaultdict(list)
    for first_row, column, last_row in merged_cells:
        starting[first_row].append((column, last_row))
    spanning: dict[int, tuple[int, Any]] = {}  # by column, the last row and the value of a merged cell
    for number, values in enumerate(rows, start=1):
        spanning = {column: merged for column, merged in spanning.items() if merged[0] >= number}
        for column, last_row in starting.get(number, ()):
            spanning[column] = (last_row, values.get(column))
        for column, (_, value) in spanning.items():
            values[column] = value
        width = max(values, default=0)
        yield Record(number, [_with_plain_newlines(values.get(column)) for column in range(1, width + 1)])


def _with_plain_newlines(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.replace("\r\n", "\n").replace("\r", "\n")
