"""Tables from grids of cells, as delimited files and spreadsheets hold them: title rows, a header, then the data."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from ..configuration.errors import GraphpoolError
from . import column_names
from .table import Row, Table, column_key, index_columns, is_empty, shorten

logger = logging.getLogger(__name__)

# A row's number in the file, and its cells.
Record = tuple[int, Sequence[Any]]
SAMPLE_ROWS = 40
_LONGEST_HEADER = 200


def non_empty(records: Iterator[Record]) -> Iterator[Record]:
    return (record for record in records if not all(map(is_empty, record[1])))


def header_keys(cells: Sequence[Any]) -> set[str]:
    return {column_key(cell) for cell in cells if isinstance(cell, str) and len(cell) <= _LONGEST_HEADER}


def used_width(cells: Sequence[Any]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if not is_empty(cell)), default=0)


def find_header(sample: list[Record], named: set[str]) -> int:
    """Which of a file's first non-empty rows is the header. The rows above it are a title."""
    filled = [sum(not is_empty(cell) for cell in cells) for _, cells in sample]
    usual = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    first_full = next(index for index, count in enumerate(filled) if count >= usual)
    for index, (_, cells) in enumerate(sample[:10]):
        keys = header_keys(cells)
        known = keys & (named | column_names.ANY_TEXT | column_names.LABELS | set(column_names.IDS))
        # One familiar word may be a title or a label, so it takes two, or a name that can only be a header's.
        unmistakable = keys & (named | {"text"}) and filled[index] >= min(usual, 2) and index <= first_full + 2
        if unmistakable or (len(known) >= 2 and keys & (named | column_names.ANY_TEXT)):
            return index
    # A title has one cell, so a fuller row above the first usual one is a header with some names missing.
    return next((index for index in range(first_full) if filled[index] > 1 == usual), first_full)


def grid_table(name: str, records: Callable[[], Iterator[Record]], named: set[str], ragged: bool) -> Table:
    """The table under the header. Only a `ragged` grid may leave out a row's last cells."""
    sample = list(islice(non_empty(records()), SAMPLE_ROWS))
    if not sample:
        raise GraphpoolError(f"{name} is empty. It needs a header row and then one row for each text.")
    skipped = find_header(sample, named)
    header_number, header = sample[skipped]
    if skipped:
        logger.info(f"{name}: the header is row {header_number}; the rows above it are read as a title.")
    columns = index_columns(name, header[: used_width(header)])

    def rows() -> Iterator[Row]:
        for number, cells in islice(non_empty(records()), skipped + 1, None):
            place = f"{name}, row {number}"
            if used_width(cells) > len(columns) or (len(cells) < len(columns) and not ragged):
                fix = "Name every column." if ragged else "Put quotes around a text with a separator or a line break."
                raise GraphpoolError(
                    f"{place} has {len(cells)} cell(s), but the header has {len(columns)}. "
                    f"It begins {shorten(cells[0])}. {fix}"
                )
            if list(cells) == list(header) and len(columns) > 1:
                raise GraphpoolError(f"{place} repeats the header, as when files are joined. Remove that row.")
            yield Row(place, dict(zip(columns, cells, strict=False)))

    return Table(name, columns, rows)
