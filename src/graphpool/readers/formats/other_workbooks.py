"""Reads the workbooks that are not .xlsx. Each is held in memory whole, so it is parsed in a worker."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from ...configuration.errors import GraphpoolError
from ..grid import grid_table
from ..raw_file import RawFile
from ..reading import Reading
from ..table import Table, UnsavedFormula
from ..worker import Worker
from .base import OLE_SIGNATURE, OPEN_DOCUMENT, FileClues, TableFormat, UnreadableError
from .sheet_copies import SheetCopy, copy_sheets
from .sheets import MOST_SHEETS, choose_sheet, report_error_cell, sheet_records


class OtherWorkbook(TableFormat):
    """An .xls, .xlsb or .ods file. Its sheet is chosen as that of an .xlsx file is."""

    name = "workbook"
    extensions = (".xls", ".xlsb", ".ods")
    options = ("header", "subset")

    def has_signature(self, clues: FileClues) -> bool:
        if clues.head.startswith(OLE_SIGNATURE):
            # An .xlsx file starts like this if it has a password, or if it is an .xls file that was renamed.
            return clues.extension in (*self.extensions, ".xlsx")
        if clues.is_damaged_zip:
            return clues.extension in self.extensions
        return "xl/workbook.bin" in clues.office_parts or clues.media_type.startswith(f"{OPEN_DOCUMENT}spreadsheet")

    def read(self, raw: RawFile, reading: Reading) -> Table:
        subset = reading.options.subset
        with tempfile.TemporaryDirectory(prefix="graphpool-") as folder, closing(Worker()) as worker:
            try:
                copies = [SheetCopy(*fields) for fields in worker.parse(raw, copy_sheets, folder, MOST_SHEETS)]
            except UnreadableError as error:
                raise GraphpoolError(f"{raw.name} {error}.") from None
            sheets = {sheet.title: sheet for sheet in copies if subset or sheet.is_visible}
            sheet = sheets[choose_sheet(raw.name, list(sheets), subset)]
            records = reading.row_store.keep_all(sheet_records(_rows(raw.name, sheet), sheet.merged_cells))
        return grid_table(raw.name, records, reading.options)


def _rows(name: str, sheet: SheetCopy) -> Iterator[dict[int, Any]]:
    faults: dict[int, dict[int, Any]] = {}
    for row, column, error in sheet.faulty_cells:
        faults.setdefault(row, {})[column] = error or UnsavedFormula()
        if error:
            report_error_cell(name, row, error)
    # The worker has just written this file, into a folder that only this user can open.
    with Path(sheet.path).open("rb") as file:
        for number in range(1, sheet.rows + 1):
            yield pickle.load(file) | faults.get(number, {})
