"""Results as an .xlsx workbook."""

import re
from typing import TYPE_CHECKING, BinaryIO

from .output_format import FormatLimitError, OutputFormat
from .table_rows import RecordTable

if TYPE_CHECKING:
    from openpyxl.worksheet._write_only import WriteOnlyWorksheet

# Excel's limits.
_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CELL_CHARACTERS = 32_767
_MAX_EXACT_DIGITS = 15

# A character that XML cannot hold is written as an escape, such as _x0001_. So is the underscore of a text that
# merely looks like such an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Workbook(OutputFormat):
    """One sheet in which every text stays a text, and never becomes a formula, a number or an error."""

    name = "xlsx"
    extensions = (".xlsx",)
    can_be_gzipped = False

    def write_file(self, table: RecordTable, file: BinaryIO) -> None:
        # openpyxl is slow to import, and the other formats should not wait for it.
        import openpyxl

        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet("results")
        try:
            for row_number, row in enumerate(table.rows(), start=1):
                if row_number > _MAX_ROWS or len(row) > _MAX_COLUMNS:
                    raise _too_large(f"{_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns")
                sheet.append(_cells(sheet, row, row_number))
        finally:
            # Saving is also what removes openpyxl's temporary file.
            book.save(file)


def _cells(sheet: "WriteOnlyWorksheet", row: list[object], row_number: int) -> list[object]:
    """Returns the row as openpyxl takes it, with each text in a cell that is marked as text."""
    from openpyxl.cell import WriteOnlyCell

    cells: list[object] = []
    for value in row:
        # A spreadsheet would round a longer number.
        is_long_number = isinstance(value, int) and abs(value) >= 10**_MAX_EXACT_DIGITS
        if isinstance(value, str) or is_long_number:
            cell = WriteOnlyCell(sheet, cell_text(str(value), row_number))
            cell.data_type = "s"
            cells.append(cell)
        else:
            cells.append(value)
    return cells


def cell_text(text: str, row_number: int) -> str:
    """Returns the text as a workbook stores it. Refuses one that is too long for a cell."""
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(escaped) > _MAX_CELL_CHARACTERS:
        raise _too_large(f"{_MAX_CELL_CHARACTERS:,} characters in a cell, and one in row {row_number:,} has more")
    return escaped


def _too_large(limit: str) -> FormatLimitError:
    return FormatLimitError(f"A workbook holds at most {limit}. Write a .csv or .jsonl file instead.")
