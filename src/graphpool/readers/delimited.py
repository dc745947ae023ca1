"""CSV, TSV and delimited text."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ..configuration.errors import GraphpoolError
from . import column_names
from .grid import SAMPLE_ROWS, Record, find_header, grid_table, header_keys, non_empty, used_width
from .raw_file import RawFile
from .table import MAX_CELL_CHARACTERS, Table, cell_too_long

_DELIMITERS = (",", ";", "\t", "|")
# A character that text never holds, so that a line is one cell while quotes still count.
_ONE_COLUMN = "\ufffe"
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', flags=re.IGNORECASE)


@dataclass(frozen=True)
class _Dialect:
    raw: RawFile
    delimiter: str
    skipped_lines: int = 0
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter

    def records(self, strict: bool = True) -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        # Old Windows programs end a file with Ctrl-Z.
        lines = (line for line in islice(self.raw.lines(), self.skipped_lines, None) if line != "\x1a")
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        number = 0
        try:
            for number, cells in enumerate(reader, start=1):
                yield number, cells
        except csv.Error as error:
            place = f"{self.raw.name}, row {number + 1}"
            if "field limit" in str(error):
                raise cell_too_long(place) from None
            raise GraphpoolError(
                f"{place} has a quote that is not closed, or text after a closing quote. "
                'Put the whole cell in quotes, and write each quote inside it as "".'
            ) from None

    def from_header(self, named: set[str]) -> list[Record]:
        """The first rows, from the header on. Empty when the file does not parse this way."""
        try:
            sample = list(islice(non_empty(self.records(strict=False)), SAMPLE_ROWS))
        except GraphpoolError:
            return []
        return sample[find_header(sample, named) :] if sample else []


def read_delimited(raw: RawFile, named: set[str]) -> Table:
    """`named` are column keys that the user gave, which help to find the header."""
    dialect = _sniff(raw, named)
    if dialect.delimiter == "\t":
        dialect = _choose_quoting(dialect, named)
    return grid_table(raw.name, dialect.records, named, ragged=False)


def has_text_header(raw: RawFile, named: set[str]) -> bool:
    """Whether a file that may be prose is a table with a column of texts."""
    sample = _sniff(raw, named).from_header(named)
    if not sample:
        return False
    number, header = sample[0]
    keys = header_keys(header)
    if used_width(header) == 1:
        return number == 1 and bool(keys & (named | {"text"}))
    # A sentence between commas may hold a word such as "review"; the lines below it then have other widths.
    return bool(keys & (named | column_names.ANY_TEXT)) and _regularity(sample) > 0.5


def _regularity(sample: list[Record]) -> float:
    """The share of the rows below the header that fit it."""
    width = used_width(sample[0][1])
    return sum(used_width(cells) <= width <= len(cells) for _, cells in sample[1:]) / max(len(sample) - 1, 1)


def _sniff(raw: RawFile, named: set[str]) -> _Dialect:
    if declared := _EXCEL_SEPARATOR_LINE.fullmatch(next(raw.lines(), "")):
        return _Dialect(raw, declared[1], skipped_lines=1)
    familiar = named | column_names.ANY_TEXT | column_names.LABELS | set(column_names.IDS)

    def merit(dialect: _Dialect) -> tuple[int, bool, float, int]:
        sample = dialect.from_header(named)
        if not sample:
            return -1, False, 0, 0
        number, header = sample[0]
        regularity = _regularity(sample)
        return len(header_keys(header) & familiar), len(header) > 1 and regularity > 0.5, regularity, -number

    best = max((_Dialect(raw, delimiter) for delimiter in (_ONE_COLUMN, *_DELIMITERS)), key=merit)
    header = next(iter(best.from_header(named)), (0, []))[1]
    return replace(best, spaced=len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]))


def _choose_quoting(quoted: _Dialect, named: set[str]) -> _Dialect:
    """Tab-separated files follow either CSV's rules for quotes or, like GLUE's, none."""
    bare = replace(quoted, quoted=False)
    quoted_rows, bare_rows = _count_if_regular(quoted, named), _count_if_regular(bare, named)
    if bare_rows > quoted_rows >= 0:
        # Without a cell that spans lines, the further rows are only quoted empty ones.
        number = next((number for number, cells in quoted.records() if any("\n" in cell for cell in cells)), None)
        if number is None:
            return quoted
        raise GraphpoolError(
            f"{quoted.raw.name}, row {number} opens a quote that a later line closes, so those lines could be one row "
            "or several. Remove that quote, or save the table as CSV or JSON Lines."
        )
    return bare if bare_rows > quoted_rows else quoted


def _count_if_regular(dialect: _Dialect, named: set[str]) -> int:
    """The rows under the header if all fit it, else -1."""
    sample = dialect.from_header(named)
    if not sample:
        return -1
    header_number, width, count = sample[0][0], used_width(sample[0][1]), 0
    try:
        for number, cells in non_empty(dialect.records()):
            if number > header_number:
                if not used_width(cells) <= width <= len(cells):
                    return -1
                count += 1
    except GraphpoolError:
        return -1
    return count
