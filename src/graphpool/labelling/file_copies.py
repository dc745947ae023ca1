"""Writes a CSV file or a workbook again with its rows in another order, and everything else as it was."""

import csv
import logging
import re
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from ..readers.column_names import is_unnamed
from ..readers.formats.delimited import read_grid
from ..readers.raw_file import RawFile
from ..readers.table import ReadOptions, Row, column_key, is_empty
from ..writers.csv_table import Csv, escape_formula
from ..writers.workbook import cell_text

logger = logging.getLogger(__name__)

# Matches the row of a reference to a cell, unless a dollar sign fixes it.
_RELATIVE_REFERENCE = re.compile(r"(?<=[A-Za-z])\d+\b")


class Line(NamedTuple):
    """One row of the new table."""

    row: Row | None  # the row that it was, or None for a text from the further source
    changes: dict[str, Any]  # the cells to write into it, by column key


class Layout(NamedTuple):
    """The new table, apart from its format."""

    columns: dict[str, str]  # the headers by key. The table's own come first
    lines: list[Line]


class FileCopy(ABC):
    """A file that is written again in its own format, so that all that a table leaves out stays as it was."""

    @abstractmethod
    def __init__(self, path: Path, options: ReadOptions) -> None:
        """Reads the file."""

    def can_be_sorted(self, layout: Layout) -> bool:
        """Says whether the file's rows can change places."""
        return True

    @abstractmethod
    def write(self, layout: Layout, path: Path) -> None:
        """Writes the new table to another file."""


def _first_number(layout: Layout) -> int:
    """Returns the number of the first row below the header."""
    return min(line.row.number for line in layout.lines if line.row)


class CsvCopy(FileCopy):
    """It keeps the delimiter, any title, and each cell's very characters. The encoding becomes UTF-8."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._delimiter, records = read_grid(RawFile(path, options.encoding), options)
        self._cells = {number: list(cells) for number, cells in records}

    def write(self, layout: Layout, path: Path) -> None:
        first = _first_number(layout)
        above = [cells for number, cells in self._cells.items() if number < first and any(cells)]
        *titles, header = above
        headers = list(layout.columns.values())
        own_width = max(position for position, cell in enumerate(header, start=1) if not is_empty(cell))
        with path.open("w", encoding=Csv.file_encoding, newline="") as file:
            writer = csv.writer(file, delimiter=self._delimiter, lineterminator="\n")
            writer.writerows([*titles, header[:own_width] + headers[own_width:]])
            for row, changes in layout.lines:
                cells = dict(zip(layout.columns, self._cells[row.number] if row else (), strict=False))
                cells |= {key: escape_formula(value) for key, value in changes.items()}
                writer.writerow(map(cells.get, layout.columns))


class WorkbookCopy(FileCopy):
    """It keeps the other sheets, and each cell's type, style, comment and formula."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        import openpyxl

        # openpyxl warns of each extension that it does not know.
        with warnings.catch_warnings(action="ignore"):
            self._book = openpyxl.load_workbook(path, rich_text=True)
        filled = (
            sheet for sheet in self._book.worksheets if any(not is_empty(cell) for row in sheet.values for cell in row)
        )
        if options.subset:
            self._sheet = next(sheet for sheet in filled if column_key(sheet.title) == column_key(options.subset))
        else:
            self._sheet = next(sheet for sheet in filled if sheet.sheet_state == "visible")

    def can_be_sorted(self, layout: Layout) -> bool:
        if any(merged.max_row >= _first_number(layout) for merged in self._sheet.merged_cells.ranges):
            logger.warning(
                "Merged cells cannot be sorted, so the new workbook has the table's values and nothing else."
            )
            return False
        return True

    def write(self, layout: Layout, path: Path) -> None:
        sheet = self._sheet
        first = _first_number(layout)
        width = sheet.max_column
        # The rows wait below the table, so that none is overwritten before it has moved.
        offset = sheet.max_row + len(layout.lines)
        sheet.move_range(_cell_range(first, sheet.max_row, width), rows=offset)
        for column, header in enumerate(layout.columns.values(), start=1):
            if is_empty(sheet.cell(first - 1, column).value) and not is_unnamed(column_key(header)):
                sheet.cell(first - 1, column, header)

        column_of = {key: column for column, key in enumerate(layout.columns, start=1)}
        for number, (row, changes) in enumerate(layout.lines, start=first):
            if row is not None:
                waiting = row.number + offset
                sheet.move_range(_cell_range(waiting, waiting, width), rows=number - waiting)
                for column in range(1, width + 1):
                    _follow_row(sheet.cell(number, column), row.number)
            for key, value in changes.items():
                cell = sheet.cell(number, column_of[key])
                cell.value = cell_text(value, number) if isinstance(value, str) else value
                if isinstance(value, str):
                    cell.data_type = "s"
        sheet.delete_rows(first + len(layout.lines), sheet.max_row)
        self._book.save(path)


def _cell_range(first_row: int, last_row: int, width: int) -> Any:
    from openpyxl.worksheet.cell_range import CellRange

    return CellRange(min_col=1, min_row=first_row, max_col=width, max_row=last_row)


def _follow_row(cell: Any, old_row: int) -> None:
    """Points a moved cell's link, and a formula's references to its own row, at the row where it is now."""
    from openpyxl.formula import Tokenizer

    if cell.hyperlink:
        cell.hyperlink.ref = cell.coordinate
    if cell.data_type != "f" or not isinstance(cell.value, str):
        return
    formula = Tokenizer(cell.value)
    for token in formula.items:
        if token.subtype == token.RANGE and "!" not in token.value:
            token.value = _RELATIVE_REFERENCE.sub(
                lambda match: str(cell.row) if int(match[0]) == old_row else match[0], token.value
            )
    cell.value = formula.render()


# By the extension that the source and the output must both have.
FILE_COPIES: dict[str, type[FileCopy]] = {".csv": CsvCopy, ".xlsx": WorkbookCopy}
