"""Reads Excel workbooks. openpyxl is slow to import, so it is imported only when one is read."""

import logging
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

from ...configuration.errors import GraphpoolError
from ...runtime.messages import option
from ..grid import Record, empty_grid, grid_table, non_empty
from ..raw_file import RawFile
from ..reading import Reading
from ..table import Table, UnsavedFormula, column_key, listing
from .base import FileClues, TableFormat

logger = logging.getLogger(__name__)

_MOST_SHEETS = 1000


class Workbook(TableFormat):
    """An .xlsx file. Its table is the sheet that `subset` names, or else the first visible one that has any cells."""

    name = "workbook"
    extensions = (".xlsx",)
    options = ("header", "subset")

    def has_signature(self, clues: FileClues) -> bool:
        # A damaged zip file that no earlier format knows by its extension is most likely a workbook.
        return clues.is_damaged_zip or clues.has_office_folder("xl/")

    def read(self, raw: RawFile, reading: Reading) -> Table:
        _check_number_of_sheets(raw)
        with _opened(raw) as book:
            sheet = _choose_sheet(raw.name, book, reading.options.subset)
            records = reading.row_store.keep_all(_records(raw.name, sheet))
        return grid_table(raw.name, records, reading.options)


class _MergedCell(NamedTuple):
    column: int
    last_row: int


def _check_number_of_sheets(raw: RawFile) -> None:
    # A damaged file is refused when it is opened.
    with raw.open() as stream, suppress(zipfile.BadZipFile):
        parts = zipfile.ZipFile(stream).namelist()
        if sum(part.startswith("xl/worksheets/sheet") for part in parts) > _MOST_SHEETS:
            raise GraphpoolError(
                f"{raw.name} has over {_MOST_SHEETS:,} sheets, the limit. Save the one you need alone."
            )


@contextmanager
def _opened(raw: RawFile) -> Iterator[Any]:
    import openpyxl

    try:
        with raw.open() as stream:
            # openpyxl warns about styles and extensions that it skips; only values matter here.
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            for sheet in book.worksheets:
                # Some programs store a wrong size, which would cut the sheet short.
                sheet.reset_dimensions()
            yield book
    except (zipfile.BadZipFile, KeyError, ParseError, OSError) as error:
        raise GraphpoolError(f"{raw.name} is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from error


def _choose_sheet(name: str, book: Any, subset: str | None) -> Any:
    sheets = [sheet for sheet in book.worksheets if subset or sheet.sheet_state == "visible"]
    filled = [sheet for sheet in sheets if _has_cells(sheet)]
    titles = [sheet.title for sheet in filled]
    matching = [sheet for sheet in filled if subset is None or column_key(sheet.title) == column_key(subset)]
    if not matching and subset:
        raise GraphpoolError(
            f"{name} has no filled sheet {subset!r}. Give {option('subset')} one of {listing(titles)}."
        )
    if not matching:
        raise empty_grid(name)
    if len(matching) > 1:
        logger.warning(f"{name}: reading sheet {titles[0]!r} only. {option('subset')} chooses among {listing(titles)}.")
    return matching[0]


def _has_cells(sheet: Any) -> bool:
    records = (Record(number, cells) for number, cells in enumerate(sheet.values, start=1))
    return next(non_empty(records), None) is not None


def _records(name: str, sheet: Any) -> Iterator[Record]:
    """Yields a sheet's rows. A merged cell's value is repeated in each row that it spans."""
    merged_cells, unsaved_columns = _merged_cells_and_unsaved_formulas(sheet)
    spanning: dict[_MergedCell, Any] = {}  # the merged cells that reach the current row, and their values
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        for cell in cells:
            if cell.data_type == "e":
                logger.warning(f"{name}, row {number} holds the spreadsheet error {cell.value}.")
        values = {column: _with_plain_newlines(cell.value) for column, cell in enumerate(cells, start=1)}
        for column in unsaved_columns.get(number, ()):
            values[column] = UnsavedFormula()
        spanning = {merged: value for merged, value in spanning.items() if merged.last_row >= number}
        for merged in merged_cells.get(number, ()):
            spanning[merged] = values.get(merged.column)
        for merged, value in spanning.items():
            values[merged.column] = value
        width = max(values, default=0)
        yield Record(number, [values.get(column) for column in range(1, width + 1)])


def _merged_cells_and_unsaved_formulas(sheet: Any) -> tuple[dict[int, list[_MergedCell]], dict[int, list[int]]]:
    """Returns, by row, the merged cells that start there, and the columns of the formulas that have no value.

    openpyxl reports neither when it streams a sheet. A sheet lists its merged cells after its rows, so they take a
    scan of their own.
    """
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    merged_cells = defaultdict(list)
    unsaved_columns = defaultdict(list)
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                column, first_row, _, last_row = range_boundaries(element.attrib["ref"])
                merged_cells[first_row or 0].append(_MergedCell(column or 0, last_row or 0))
            elif tag == "c" and _is_unsaved_formula(element) and "r" in element.attrib:
                row, column = coordinate_to_tuple(element.attrib["r"])
                unsaved_columns[row].append(column)
            elif tag == "row":
                element.clear()
    return merged_cells, unsaved_columns


def _is_unsaved_formula(cell: Element) -> bool:
    is_formula = cell.find("{*}f") is not None
    # A formula whose result is a string may rightly have an empty one.
    return is_formula and cell.get("t") != "str" and not cell.findtext("{*}v")


def _with_plain_newlines(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A workbook stores a carriage return as this escape.
    return value.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
