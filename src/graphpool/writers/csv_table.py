"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import re
from typing import TextIO

from .output_format import TextFormat
from .table_rows import RecordTable

# What a spreadsheet takes for the start of a formula, with the full-width forms that some locales accept.
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


class Csv(TextFormat):
    """A header, and then one row for each record."""

    name = "csv"
    extensions = (".csv",)
    # Without a byte-order mark, Excel reads a CSV file in the system's code page.
    file_encoding = "utf-8-sig"

    def write_stream(self, table: RecordTable, stream: TextIO) -> None:
        # Every text is quoted, so that a spreadsheet which splits on semicolons finds no formula inside one.
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows(map(escape_formula, row) for row in table.rows())


def escape_formula(cell: object) -> object:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _PLAIN_NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
