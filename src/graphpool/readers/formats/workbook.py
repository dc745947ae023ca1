"""Reads Excel workbooks. openpyxl is slow to import, so it is imported only when one is read."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

from ...configuration.errors import GraphpoolError
from ..grid import Record, grid_table, non_empty
from ..raw_file import RawFile
from ..reading import Reading
from ..table import Table, UnsavedFormula
from .base import FileClues, TableFormat
from .sheets import MOST_SHEETS, choose_sheet, report_error_cell, sheet_records

# A workbook spells a character that XML cannot hold as _x000B_, and the first "_" of a text like that as _x005F_.
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


class Workbook(TableFormat):
    """An .xlsx file. Its table is the sheet that `subset` names, or else the first visible one that has any cells."""

    name = "workbook"
    extensions = (".xlsx", ".xlsm")
    options = ("header", "subset")

    def has_signature(self, clues: FileClues) -> bool:
        # A damaged zip file that no earlier format knows by its extension is most likely a workbook.
        return clues.is_damaged_zip or clues.has_office_folder("xl/")

    def read(self, raw: RawFile, reading: Reading) -> Table:
        _check_number_of_sheets(raw)
        subset = reading.options.subset
        with _opened(raw) as book:
            sheets = [sheet for sheet in book.worksheets if subset or sheet.sheet_state == "visible"]
            titles = [sheet.title for sheet in sheets if _has_cells(sheet)]
            sheet = book[choose_sheet(raw.name, titles, subset)]
            records = reading.row_store.keep_all(_records(raw.name, sheet))
        return grid_table(raw.name, records, reading.options)


def _check_number_of_sheets(raw: RawFile) -> None:
    # A damaged file is refused when it is opened.
    with raw.open() as stream, suppress(zipfile.BadZipFile):
        parts = zipfile.ZipFile(stream).namelist()
        if sum(part.startswith("xl/worksheets/sheet") for part in parts) > MOST_SHEETS:
            raise GraphpoolError(f"{raw.name} has over {MOST_SHEETS:,} sheets, the limit. Save the one you need alone.")


@contextmanager
def _opened(raw: RawFile) -> Iterator[Any]:
    try:
        with raw.open() as stream:
            # openpyxl warns about styles and extensions that it skips; only values matter here.
            with warnings.catch_warnings(action="ignore"):
                book = _load(stream)
            for sheet in book.worksheets:
                # Some programs store a wrong size, which would cut the sheet short.
                sheet.reset_dimensions()
            yield book
    except (zipfile.BadZipFile, KeyError, ParseError, OSError) as error:
        raise GraphpoolError(f"{raw.name} is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from error


def _load(stream: IO[bytes]) -> Any:
    """Returns a workbook whose texts are as they are stored, with all their escapes."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.workbook.properties import CalcProperties
    from openpyxl.xml.constants import SHARED_STRINGS

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            # openpyxl's own method drops every "x005F_", after which a text cannot be told from an escape.
            part = self.package.find(SHARED_STRINGS)
            if part is not None:
                with self.archive.open(part.PartName.lstrip("/")) as source:
                    self.shared_strings = list(_shared_strings(source))

    reader = Reader(stream, read_only=True, data_only=True)
    reader.read()
    # openpyxl takes this for true where the file does not state it.
    calculation = fromstring(reader.archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
    reader.wb.calculation = CalcProperties(
        fullCalcOnLoad=calculation is not None and calculation.get("fullCalcOnLoad") in ("1", "true")
    )
    return reader.wb


def _shared_strings(source: IO[bytes]) -> Iterator[str]:
    for _, element in iterparse(source):
        if element.tag.endswith("}si"):
            yield "".join(part.text or "" for part in (*element.findall("{*}t"), *element.findall("{*}r/{*}t")))
            element.clear()


def _has_cells(sheet: Any) -> bool:
    records = (Record(number, cells) for number, cells in enumerate(sheet.values, start=1))
    return next(non_empty(records), None) is not None


def _records(name: str, sheet: Any) -> Iterator[Record]:
    merged_cells, unsaved_columns = _merged_cells_and_unsaved_formulas(sheet)

    def rows() -> Iterator[dict[int, Any]]:
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            for cell in cells:
                if cell.data_type == "e":
                    report_error_cell(name, number, cell.value)
            values = {column: _unescaped(cell.value) for column, cell in enumerate(cells, start=1)}
            yield values | {column: UnsavedFormula() for column in unsaved_columns.get(number, ())}

    return sheet_records(rows(), merged_cells)


def _merged_cells_and_unsaved_formulas(sheet: Any) -> tuple[list[tuple[int, int, int]], dict[int, list[int]]]:
    """Returns the merged cells as `sheet_records` takes them and, by row, the columns of formulas without a value.

    openpyxl reports neither when it streams a sheet. A sheet lists its merged cells after its rows, so they take a
    scan of their own.
    """
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    merged_cells = []
    unsaved_columns = defaultdict(list)
    rows_with_zero = defaultdict(list)  # by column
    calculated_columns = set()
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                column, first_row, _, last_row = range_boundaries(element.attrib["ref"])
                merged_cells.append((first_row or 0, column or 0, last_row or 0))
            elif tag == "c" and element.find("{*}f") is not None and "r" in element.attrib:
                row, column = coordinate_to_tuple(element.attrib["r"])
                if _has_no_value(element):
                    unsaved_columns[row].append(column)
                elif element.findtext("{*}v") == "0" and element.get("t", "n") == "n":
                    rows_with_zero[column].append(row)
                else:
                    calculated_columns.add(column)
            elif tag == "row":
                element.clear()
    # A program that cannot calculate, such as XlsxWriter, saves 0 for each formula, and asks for a calculation.
    if sheet.parent.calculation.fullCalcOnLoad:
        for column in rows_with_zero.keys() - calculated_columns:
            for row in rows_with_zero[column]:
                unsaved_columns[row].append(column)
    return merged_cells, unsaved_columns


def _has_no_value(formula: Element) -> bool:
    # A formula whose result is a string may rightly have an empty one.
    return formula.get("t") != "str" and not formula.findtext("{*}v")


def _unescaped(value: Any) -> Any:
    if not isinstance(value, str) or "_x" not in value:
        return value
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
    # An emoji takes two escapes, which this joins.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
