"""Excel workbooks."""

import logging
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .grid import Record, grid_table, non_empty
from .raw_file import RawFile
from .table import ReadOptions, Table, UnsavedFormula, column_key, listing

logger = logging.getLogger(__name__)

_MOST_SHEETS = 1000


def read_workbook(raw: RawFile, options: ReadOptions) -> Table:
    """The named sheet, or the first visible one with any cells."""
    sheet = options.subset
    with raw.open() as stream, suppress(zipfile.BadZipFile):
        if sum(name.startswith("xl/worksheets/sheet") for name in zipfile.ZipFile(stream).namelist()) > _MOST_SHEETS:
            raise GraphpoolError(
                f"{raw.name} has over {_MOST_SHEETS:,} sheets, the limit. Save the one you need alone."
            )
    with _opened(raw) as book:
        pages = [page for page in book.worksheets if sheet or page.sheet_state == "visible"]
        titles = [page.title for page in pages if next(non_empty(_rows_of(raw, page)), None)]
    matching = [title for title in titles if sheet is None or column_key(title) == column_key(sheet)]
    if not matching and sheet:
        raise GraphpoolError(
            f"{raw.name} has no filled sheet {sheet!r}. Give {option('subset')} one of {listing(titles)}."
        )
    if not matching:
        raise GraphpoolError(f"{raw.name} is empty. It needs a header row and then one row for each text.")
    if len(matching) > 1:
        logger.warning(
            f"{raw.name}: reading sheet {titles[0]!r} only. {option('subset')} chooses among {listing(titles)}."
        )
    merged, unsaved = _hidden_structure(raw, matching[0])

    def records() -> Iterator[Record]:
        # By column: the last row of the merged cell that is open there, and its value.
        filling: dict[int, tuple[int, Any]] = {}
        for number, cells in _records(raw, matching[0]):
            values = dict(enumerate(cells, start=1)) | dict.fromkeys(unsaved.get(number, ()), UnsavedFormula())
            filling = {column: one for column, one in filling.items() if one[0] >= number}
            filling |= {column: (last, values.get(column)) for column, last in merged.get(number, ())}
            values |= {column: value for column, (_, value) in filling.items()}
            yield number, [values.get(column) for column in range(1, max(values, default=0) + 1)]

    return grid_table(raw.name, records, options)


def _hidden_structure(raw: RawFile, title: str) -> tuple[dict[int, list[tuple[int, int]]], dict[int, list[int]]]:
    """What openpyxl leaves out when it streams a sheet, by row.

    That is the column and last row of each merged cell that starts there, and the columns of formulas without values.
    """
    merged, unsaved = defaultdict(list), defaultdict(list)
    with _opened(raw) as book, book[title]._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                column, first, _, last = range_boundaries(element.attrib["ref"])
                merged[first or 0].append((column or 0, last or 0))
            elif tag == "c" and element.find("{*}f") is not None and element.get("t") != "str":
                if not element.findtext("{*}v") and "r" in element.attrib:
                    row, column = coordinate_to_tuple(element.attrib["r"])
                    unsaved[row].append(column)
            elif tag == "row":
                element.clear()
    return merged, unsaved


@contextmanager
def _opened(raw: RawFile) -> Iterator[Any]:
    try:
        with raw.open() as stream:
            # openpyxl warns about styles and extensions that it skips; only values matter here.
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            yield book
    except (zipfile.BadZipFile, KeyError, ParseError, OSError) as error:
        raise GraphpoolError(f"{raw.name} is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from error


def _records(raw: RawFile, title: str) -> Iterator[Record]:
    with _opened(raw) as book:
        yield from _rows_of(raw, book[title])


def _rows_of(raw: RawFile, page: Any) -> Iterator[Record]:
    # Some programs store a wrong size, which would cut the sheet short.
    page.reset_dimensions()
    for number, cells in enumerate(page.iter_rows(), start=1):
        for cell in cells:
            if cell.data_type == "e":
                logger.warning(f"{raw.name}, row {number} holds the spreadsheet error {cell.value}.")
        yield number, [_value(cell.value) for cell in cells]


def _value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A workbook stores a carriage return as this escape.
    return value.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
