"""Rows as an .xlsx workbook in which every text is a text."""

import re
from collections.abc import Iterable
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from ..configuration.errors import GraphpoolError

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 16_384, 32_767, 15
# What XML cannot hold, and what would be taken for the escape that stands for such a character.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(rows: Iterable[list[Any]], stream: IO[bytes]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("results")

    def too_large(what: str) -> GraphpoolError:
        return GraphpoolError(f"A workbook holds at most {what}. Write a .csv or .jsonl file instead.")

    def as_cell(value: Any, row: int) -> Any:
        # A spreadsheet would round a longer number.
        if isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS:
            value = str(value)
        if not isinstance(value, str):
            return value
        value = _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        if len(value) > _MOST_CHARACTERS:
            raise too_large(f"{_MOST_CHARACTERS:,} characters in a cell, and one in row {row:,} has more")
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"
        return cell

    try:
        for number, row in enumerate(rows, start=1):
            if number > _MOST_ROWS or len(row) > _MOST_COLUMNS:
                raise too_large(f"{_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns")
            sheet.append([as_cell(value, number) for value in row])
    finally:
        # Saving is also what removes openpyxl's temporary file.
        book.save(stream)
