"""Reads CSV, TSV and other delimited text, and works out which of them a file is."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

from ...configuration.errors import GraphpoolError
from ...runtime.messages import option
from .. import column_names
from ..grid import SAMPLE_ROWS, Record, find_header, grid_table, has_header, header_keys, non_empty, used_width
from ..raw_file import RawFile
from ..reading import Reading
from ..table import MAX_CELL_CHARACTERS, MOST_COLUMNS, ReadOptions, Row, Table, cell_too_long, shorten
from .base import TextTableFormat

logger = logging.getLogger(__name__)

# The values of the option `quotes`, and the arguments of `csv.reader` for each.
QUOTE_STYLES: dict[str, dict[str, Any]] = {
    "double": {},
    "single": {"quotechar": "'"},
    "backslash": {"escapechar": "\\"},
    "none": {"quoting": csv.QUOTE_NONE},
}
_DELIMITERS = (",", ";", "\t", "|")
# A character that text never holds, so that a line is one cell while quotes still count.
_NO_DELIMITER = "\ufffe"
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', flags=re.IGNORECASE)
# R's write.table gives such a header by default.
_SPACE_DELIMITED_HEADER = re.compile(r'"[^",;\t]+"( "[^",;\t]+")+\n?')
_SINGLE_QUOTED_HEADER = re.compile(r"'\w[\w ]*'([,;\t|] ?'[\w ]+')+\n?")
# Trying every dialect on a longer first line, such as a whole book, would take seconds.
_LONGEST_HEADER_LINE = 256 * MOST_COLUMNS
# A cell shorter than this could be a label.
_SHORT_CELL = 40
_MOST_WATCHED_CELLS = 10_000


class Delimited(TextTableFormat):
    """Rows of cells that are divided by a comma, a semicolon, a tab or a bar."""

    name = "CSV"
    extensions = (".csv", ".tsv", ".tab")
    options = ("encoding", "header", "quotes")

    def matches_text(self, raw: RawFile, reading: Reading) -> bool:
        must_be_table = not reading.allow_prose or reading.options.header is not None
        return must_be_table or _has_text_header(raw, reading.options)

    def read(self, raw: RawFile, reading: Reading) -> Table:
        options = reading.options
        named = options.named_columns()
        dialect = _dialect_to_read(raw, options)
        advice = partial(_advice_on_quotes, dialect, named)
        table = grid_table(raw.name, partial(dialect.records, advice=advice), options, advice)
        table = _watching_for_swallowed_rows(table, dialect.delimiter)
        return _parsed_once(table, raw, reading)


def read_grid(raw: RawFile, options: ReadOptions) -> tuple[str, Iterator[Record]]:
    """Returns a file's delimiter and all its rows, those above the header too, numbered as its table has them."""
    dialect = _dialect_to_read(raw, options)
    return dialect.delimiter if dialect.delimiter in _DELIMITERS else ",", dialect.records()


def _dialect_to_read(raw: RawFile, options: ReadOptions) -> "_Dialect":
    dialect = _find_dialect(raw, options)
    if dialect.delimiter == "\t" and dialect.quotes == "double" and not options.quotes:
        return _choose_tsv_quotes(dialect, options.named_columns())
    return dialect


def _parsed_once(table: Table, raw: RawFile, reading: Reading) -> Table:
    def parse() -> Iterator[tuple[int, list[str]]]:
        # Without its place and its keys, a row takes about as much room as it does in the file.
        for row in table.rows():
            yield row.number, list(row.cells.values())

    parsed = reading.row_store.parsed_once(parse, raw.size())

    def rows() -> Iterator[Row]:
        for number, cells in parsed():
            yield Row(f"{table.name}, row {number}", dict(zip(table.columns, cells, strict=False)), number)

    return replace(table, rows=rows)


@dataclass(frozen=True)
class _Dialect:
    """One way to divide a file into rows and cells."""

    raw: RawFile
    delimiter: str
    quotes: str = "double"
    skipped_lines: int = 0
    has_space_after_delimiter: bool = False
    has_row_names: bool = False  # the header has no cell above the first column, as R writes it

    def records(self, strict: bool = True, advice: Callable[[], str] = lambda: "") -> Iterator[Record]:
        """Yields all rows of the file. `advice` gives the end of the message about a faulty quote."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        # Old Windows programs end a file with Ctrl-Z.
        lines = (line for line in islice(self.raw.lines(), self.skipped_lines, None) if line != "\x1a")
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.has_space_after_delimiter,
            strict=strict,
            **QUOTE_STYLES[self.quotes],
        )
        number = 0
        try:
            for number, cells in enumerate(reader, start=1):
                if self.has_row_names and number == 1:
                    cells.insert(0, "")
                yield Record(number, cells)
        except csv.Error as error:
            place = f"{self.raw.name}, row {number + 1}"
            if "field limit" in str(error):
                raise cell_too_long(place) from None
            raise GraphpoolError(
                f"{place} has a quote that is not closed, or text after a closing quote. {advice()}"
            ) from None

    def sample(self) -> list[Record]:
        """Returns the first rows that are not empty, or none if the file does not parse this way."""
        try:
            return list(islice(non_empty(self.records(strict=False)), SAMPLE_ROWS))
        except GraphpoolError:
            return []

    def sample_from_header(self, named: set[str]) -> list[Record]:
        """Returns the sample without any title above the header. `named` holds the columns that the user named."""
        sample = self.sample()
        return sample[find_header(sample, named) :] if sample else []

    def with_any_row_names(self) -> "_Dialect":
        """Returns this dialect with `has_row_names` set, if each row starts with a name that has no header."""
        sample = self.sample()
        if len(sample) < 2:
            return self
        header, *rows = sample
        names = {row.cells[0] for row in rows if len(row.cells) == len(header.cells) + 1}
        if len(names) != len(rows) or any(" " in name for name in names):
            return self
        are_numbers = all(name.isdigit() for name in names)
        are_quoted = all(line.startswith('"') for line in islice(self.raw.lines(), 2))
        return replace(self, has_row_names=are_numbers or are_quoted)


class _Fit(NamedTuple):
    """How well a dialect suits a file. The fields are compared in this order, and more is better."""

    familiar_names: int
    has_columns: bool = False
    regularity: float = 0
    tie_break: int = 0


def _find_dialect(raw: RawFile, options: ReadOptions) -> _Dialect:
    first_line = next(raw.lines(), "")
    quotes = options.quotes
    if quotes is None:
        quotes = "single" if _SINGLE_QUOTED_HEADER.fullmatch(first_line) else "double"
    separator_line = _EXCEL_SEPARATOR_LINE.fullmatch(first_line)
    if separator_line:
        return _Dialect(raw, separator_line[1], quotes, skipped_lines=1)
    if _SPACE_DELIMITED_HEADER.fullmatch(first_line):
        return _Dialect(raw, " ", quotes).with_any_row_names()

    dialects = [_Dialect(raw, delimiter, quotes) for delimiter in (_NO_DELIMITER, *_DELIMITERS)]
    if options.header is not False:
        dialects = [dialect.with_any_row_names() for dialect in dialects]
    best = max(dialects, key=lambda dialect: _fit(dialect, options))
    sample = best.sample_from_header(options.named_columns())
    later_headers = sample[0].cells[1:] if sample else []
    is_spaced = bool(later_headers) and all(header.startswith(" ") for header in later_headers)
    return replace(best, has_space_after_delimiter=is_spaced)


def _fit(dialect: _Dialect, options: ReadOptions) -> _Fit:
    sample = dialect.sample()
    if not sample:
        return _Fit(familiar_names=-1)
    first_cells = sample[0].cells
    if len(first_cells) > MOST_COLUMNS:
        return _Fit(familiar_names=0, has_columns=True, regularity=1)
    if not has_header(first_cells, options):
        regularity = _regularity(sample)
        # Commas in one text a line divide nothing, so without a header nearly every row must fit.
        has_columns = len(first_cells) > 1 and regularity > 0.9
        return _Fit(0, has_columns, regularity, tie_break=int(dialect.delimiter == "\t"))
    named = options.named_columns()
    sample = sample[find_header(sample, named) :]
    header = sample[0]
    regularity = _regularity(sample)
    return _Fit(
        familiar_names=len(header_keys(header.cells) & (named | column_names.FAMILIAR)),
        has_columns=len(header.cells) > 1 and regularity > 0.5,
        regularity=regularity,
        tie_break=-header.number,
    )


def _has_width(record: Record, width: int) -> bool:
    return used_width(record.cells) <= width <= len(record.cells)


def _regularity(sample: list[Record]) -> float:
    """Returns the share of the rows below the first that are as wide as it is."""
    header, *rows = sample
    width = used_width(header.cells)
    return sum(_has_width(row, width) for row in rows) / max(len(rows), 1)


def _count_rows_if_regular(dialect: _Dialect, named: set[str]) -> int:
    """Returns the number of rows below the header, or -1 unless all of them parse and are as wide as it is."""
    sample = dialect.sample_from_header(named)
    if not sample:
        return -1
    header = sample[0]
    width = used_width(header.cells)
    count = 0
    try:
        for record in non_empty(dialect.records()):
            if record.number > header.number:
                if not _has_width(record, width):
                    return -1
                count += 1
    except GraphpoolError:
        return -1
    return count


def _choose_tsv_quotes(quoted: _Dialect, named: set[str]) -> _Dialect:
    """Returns the dialect of a TSV file, which follows either CSV's rules for quotes or, like GLUE's, none."""
    if not any('"' in line for line in quoted.raw.lines()):
        return quoted
    bare = replace(quoted, quotes="none")
    quoted_rows = _count_rows_if_regular(quoted, named)
    bare_rows = _count_rows_if_regular(bare, named)
    if bare_rows <= quoted_rows:
        return quoted
    if quoted_rows < 0:
        return bare
    for record in quoted.records():
        if any("\n" in cell for cell in record.cells):
            raise GraphpoolError(
                f"{quoted.raw.name}, row {record.number} opens a quote that a later line closes, so those lines could "
                f"be one row or several. Pass {option('quotes', 'double')} for one, or {option('quotes', 'none')} for "
                "several."
            )
    # No cell spans lines, so the further rows of the bare reading are only empty cells in quotes.
    return quoted


def _advice_on_quotes(dialect: _Dialect, named: set[str]) -> str:
    """Returns how to mend a row that does not parse, with any other style of quotes that suits the whole file."""
    advice = 'Put quotes around a text with a separator, a line break or a quote, and write each quote inside it as "".'
    for quotes in ("double", "backslash", "none", "single"):
        if quotes != dialect.quotes and _count_rows_if_regular(replace(dialect, quotes=quotes), named) > 0:
            return f"{advice} Or pass {option('quotes', quotes)}, with which every row fits."
    return advice


def _has_text_header(raw: RawFile, options: ReadOptions) -> bool:
    """Returns whether a file that may be prose is a table with a column of texts."""
    if len(next(raw.lines(), "")) > _LONGEST_HEADER_LINE and not options.gives_text_by_position():
        return False
    named = options.named_columns()
    dialect = _find_dialect(raw, options)
    sample = dialect.sample_from_header(named)
    if not sample:
        return False
    header = sample[0]
    if not has_header(header.cells, options):
        return True
    keys = header_keys(header.cells)
    has_certain_name = bool(keys & (named | {"text"}))
    if used_width(header.cells) == 1:
        return header.number == 1 and has_certain_name
    # A sentence between commas may hold a word such as "review"; the lines below it then have other widths.
    if not keys & (named | column_names.ANY_TEXT) or _regularity(sample) <= 0.5:
        return False
    if dialect.has_space_after_delimiter and len(keys & column_names.FAMILIAR) < 2 and not has_certain_name:
        raise GraphpoolError(
            f"{raw.name} begins with {shorten(', '.join(header.cells))}, which could be a header or a text. "
            f"Pass {option('header', True)} for a table, or {option('plain_text', 'lines')} for one text a line."
        )
    return True


def looks_like_table_without_header(raw: RawFile) -> bool:
    """Returns whether all lines have the same number of cells, of which the first or the last could be a label."""
    for delimiter in _DELIMITERS:
        is_tab = delimiter == "\t"
        rows = [record.cells for record in _Dialect(raw, delimiter, "none" if is_tab else "double").sample()]
        widths = {len(cells) for cells in rows}
        if len(rows) < 3 or len(widths) > 1 or widths == {1}:
            continue
        for column in ([cells[0] for cells in rows], [cells[-1] for cells in rows]):
            is_short = all(0 < len(cell.strip()) < _SHORT_CELL for cell in column)
            # Prose has commas too, so with those some label must recur.
            if is_short and (is_tab or max(Counter(column).values()) > 1):
                return True
    return False


def _watching_for_swallowed_rows(table: Table, delimiter: str) -> Table:
    """Returns the same table, which warns after its last row if a stray quote seems to have made rows into one cell.

    The lines of such a cell hold what other rows have in the columns beside it.
    """
    is_reported = False

    def rows() -> Iterator[Row]:
        nonlocal is_reported
        # Both hold pairs of a column's position and a cell.
        short_cells: set[tuple[int, str]] = set()
        places_of_suspects: dict[tuple[int, str], str] = {}
        for row in table.rows():
            for column, cell in enumerate(row.cells.values()):
                if "\n" in cell and len(places_of_suspects) < _MOST_WATCHED_CELLS:
                    for suspect in _cells_if_lines_were_rows(cell, column, len(table.columns), delimiter):
                        places_of_suspects.setdefault(suspect, row.place)
                elif 0 < len(cell) < _SHORT_CELL and len(short_cells) < _MOST_WATCHED_CELLS:
                    short_cells.add((column, cell))
            yield row
        places = list(dict.fromkeys(place for suspect, place in places_of_suspects.items() if suspect in short_cells))
        if places and not is_reported:
            logger.warning(
                f"{'; '.join(places[:5])}: whole rows seem to lie inside one cell, as after a stray quote. "
                f"They are read as one text. If quotes mean nothing in this file, pass {option('quotes', 'none')}."
            )
        is_reported = True

    return replace(table, rows=rows)


def _cells_if_lines_were_rows(cell: str, column: int, width: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """Yields the short cells that the other columns would hold, by position, if each line of `cell` ended a row."""
    columns_to_the_right = width - column - 1
    lines = [line.split(delimiter) for line in cell.split("\n", 50)]
    for line, next_line in pairwise(lines):
        if len(line) > columns_to_the_right and len(next_line) > column:
            end_of_row = enumerate(line[len(line) - columns_to_the_right :], start=column + 1)
            start_of_next_row = enumerate(next_line[:column])
            for position, value in (*end_of_row, *start_of_next_row):
                if len(value) < _SHORT_CELL:
                    yield position, value
