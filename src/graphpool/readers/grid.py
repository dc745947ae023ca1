"""Makes tables from the grids of cells in delimited files and spreadsheets: any title rows, a header, and the data."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from . import column_names
from .table import ReadOptions, Row, Table, check_width, column_key, index_columns, is_empty, is_position, shorten

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 40
_LONGEST_COLUMN_NAME = 200
# A header with familiar names is looked for in this many rows.
_HEADER_SEARCH_ROWS = 10


class Record(NamedTuple):
    """One row of a grid."""

    number: int  # in the file, from 1
    cells: Sequence[Any]


def non_empty(records: Iterable[Record]) -> Iterator[Record]:
    """Returns the records that have a filled cell."""
    return (record for record in records if not all(map(is_empty, record.cells)))


def header_keys(cells: Sequence[Any]) -> set[str]:
    """Returns the column keys that a row would give if it were the header."""
    return {column_key(cell) for cell in cells if isinstance(cell, str) and len(cell) <= _LONGEST_COLUMN_NAME}


def used_width(cells: Sequence[Any]) -> int:
    """Returns the number of a row's cells, without the empty ones at its end."""
    width = len(cells)
    while width and is_empty(cells[width - 1]):
        width -= 1
    return width


def find_header(sample: list[Record], named: set[str]) -> int:
    """Returns the header's index among a file's first non-empty rows. The rows above it are a title.

    `named` holds the keys of the columns that the user named.
    """
    filled_cells = [sum(not is_empty(cell) for cell in record.cells) for record in sample]
    frequencies = Counter(filled_cells)
    usual = max(frequencies, key=lambda count: (frequencies[count], count))
    first_full_row = next(index for index, count in enumerate(filled_cells) if count >= usual)
    for index, record in enumerate(sample[:_HEADER_SEARCH_ROWS]):
        keys = header_keys(record.cells)
        # One familiar word may be a title or a label, so it takes a name that can only be a header's, or else two.
        is_placed_like_header = filled_cells[index] >= min(usual, 2) and index <= first_full_row + 2
        if keys & (named | {"text"}) and is_placed_like_header:
            return index
        if len(keys & (named | column_names.FAMILIAR)) >= 2 and keys & (named | column_names.ANY_TEXT):
            return index
    return first_full_row


def has_header(first_row: Sequence[Any], options: ReadOptions) -> bool:
    """Returns whether a grid has a header.

    It has one unless the user says otherwise, or gives the text by its position while the first row looks like data.
    """
    if options.header is not None:
        return options.header
    if not options.gives_text_by_position():
        return True
    keys = header_keys(first_row)
    is_numbered = all(is_position(str(cell)) for cell in first_row if not is_empty(cell))
    has_familiar_names = len(keys & column_names.FAMILIAR) >= min(used_width(first_row), 2)
    return is_numbered or has_familiar_names or "text" in keys


def empty_grid(name: str) -> GraphpoolError:
    """Returns the error for a file without any cells."""
    return GraphpoolError(f"{name} is empty. It needs a header row and then one row for each text.")


def grid_table(
    name: str, records: Callable[[], Iterator[Record]], options: ReadOptions, advice: Callable[[], str] | None = None
) -> Table:
    """Returns the table below a grid's header.

    A spreadsheet leaves out the empty cells at a row's end. In delimited text every row must have all its cells, and
    `advice` gives the end of the message about one that has not.
    """
    sample = list(islice(non_empty(records()), SAMPLE_ROWS))
    if not sample:
        raise empty_grid(name)
    check_width(max(len(record.cells) for record in sample), name)
    is_headed = has_header(sample[0].cells, options)
    if is_headed:
        title_rows = find_header(sample, options.named_columns())
        header = sample[title_rows]
        if title_rows:
            logger.info(f"{name}: the header is row {header.number}; the rows above it are read as a title.")
    else:
        width = len(sample[0].cells) if advice else max(used_width(record.cells) for record in sample)
        header = Record(sample[0].number - 1, range(1, width + 1))
    columns = index_columns(header.cells[: used_width(header.cells)])
    is_double_spaced = len(sample) > 2 and len({record.number % 2 for record in sample}) == 1
    grid = _Grid(name, records, header, columns, is_headed, is_double_spaced, advice)
    return Table(name, columns, grid.rows, header_is_certain=options.header is not None or not is_headed)


@dataclass(frozen=True)
class _Grid:
    """A grid whose header is known."""

    name: str
    records: Callable[[], Iterator[Record]]
    header: Record  # the positions of the columns, if the file has no header
    columns: dict[str, str]
    is_headed: bool
    is_double_spaced: bool  # some programs end every line twice
    advice: Callable[[], str] | None  # only delimited text has any

    def rows(self) -> Iterator[Row]:
        """Yields the rows below the header. Empty rows keep their places, apart from those at the very end."""
        empty_rows: list[int] = []
        for record in self.records():
            number, cells = record
            if number <= self.header.number:
                continue
            width = used_width(cells)
            if width == 0:
                if not self._is_blank_line(cells):
                    empty_rows.append(number)
                continue
            for empty_row in empty_rows:
                yield Row(f"{self.name}, row {empty_row}", {}, empty_row)
            empty_rows.clear()
            if width > len(self.columns) or (self.advice and len(cells) < len(self.columns)):
                raise self._wrong_width(record)
            if self.is_headed and len(self.columns) > 1 and cells == self.header.cells:
                raise GraphpoolError(
                    f"{self.name}, row {number} repeats the header, as when files are joined. Remove that row."
                )
            yield Row(f"{self.name}, row {number}", dict(zip(self.columns, cells, strict=False)), number)

    def _is_blank_line(self, cells: Sequence[Any]) -> bool:
        """Returns whether an empty record is only a blank line in delimited text, and so no row at all."""
        if not self.advice or len(cells) > 1:
            return False
        # With one column, a blank line is usually an empty text.
        return len(self.columns) > 1 or (self.is_double_spaced and not cells)

    def _wrong_width(self, record: Record) -> GraphpoolError:
        number, cells = record
        width = used_width(cells)
        wide_rows = sum(used_width(one.cells) > len(self.columns) for one in self.records() if one.number >= number)
        is_below_empty_headers = not self.advice or len(cells) <= len(self.header.cells)
        if width > len(self.columns) and is_below_empty_headers:
            return GraphpoolError(
                f"{self.name}: text spills into unnamed columns in {wide_rows:,} row(s). The first is row {number}, "
                f"with {shorten(cells[width - 1])}. Join those cells to their text, or name every column."
            )
        first_row = "header" if self.is_headed else "first row"
        message = (
            f"{self.name}, row {number} has {len(cells)} cell(s), but the {first_row} has {len(self.columns)}. "
            f"It begins {shorten(cells[0])}. "
        )
        if wide_rows > 1:
            message += f"In all, {wide_rows:,} rows have too many. "
        if self.advice:
            message += self.advice()
        return GraphpoolError(message)
