"""Copies the cells of an .xls, .xlsb or .ods workbook into plain files. This runs in a worker."""

import pickle
import zipfile
from collections import defaultdict
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse

from .base import UnreadableError
from .office_xml import attribute, local_name


class SheetCopy(NamedTuple):
    """A sheet that has cells. Rows and columns count from 1."""

    title: str
    is_visible: bool
    path: str  # of a file with a pickle for each row, which holds its values by column
    rows: int
    merged_cells: list[tuple[int, int, int]]  # the first row, the column and the last row
    faulty_cells: list[tuple[int, int, str]]  # the row, the column, and the error, or "" for a formula without a value


def copy_sheets(path: str, folder: str, most_sheets: int) -> list[SheetCopy]:
    """Writes the rows of each sheet that has cells to a file in `folder`."""
    import python_calamine as calamine

    try:
        # With a path, calamine would go by the extension, and not by the content.
        with Path(path).open("rb") as file:
            book = calamine.load_workbook(file)
    except calamine.PasswordError:
        raise UnreadableError("is encrypted. Save a copy without the password") from None
    except calamine.CalamineError:
        raise UnreadableError("is encrypted or damaged. Save it as .xlsx or CSV, without a password") from None
    if len(book.sheet_names) > most_sheets:
        raise UnreadableError(f"has over {most_sheets:,} sheets, the limit. Save the one you need alone")
    merged_cells, faulty_cells = _open_document_details(path)
    copies = []
    for index, details in enumerate(book.sheets_metadata):
        if details.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        title = details.name
        sheet = book.get_sheet_by_name(title)
        target = Path(folder) / str(index)
        rows = _write_rows(sheet, target)
        for (first_row, column), (last_row, _) in sheet.merged_cell_ranges or ():
            merged_cells[title].append((first_row + 1, column + 1, last_row + 1))
        if rows:
            is_visible = details.visible == calamine.SheetVisibleEnum.Visible
            copies.append(SheetCopy(title, is_visible, str(target), rows, merged_cells[title], faulty_cells[title]))
    return copies


def _write_rows(sheet: Any, target: Path) -> int:
    """Writes a sheet's rows, and returns their number, or 0 if all of them are blank."""
    rows = sheet.to_python(skip_empty_area=False)
    if not any(str(value).strip() for row in rows for value in row):
        return 0
    with target.open("wb") as file:
        for row in rows:
            pickle.dump({column: _typed(value) for column, value in enumerate(row, start=1) if value != ""}, file)
    return len(rows)


def _typed(value: Any) -> Any:
    """Returns a value as the same cell of an .xlsx file would give it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return int(value)
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value


def _open_document_details(path: str) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """Returns the merged cells and the faulty cells of each sheet of an .ods file, which calamine does not report."""
    merged_cells = defaultdict(list)
    faulty_cells = defaultdict(list)
    if not zipfile.is_zipfile(path) or "content.xml" not in zipfile.ZipFile(path).namelist():
        return defaultdict(list), defaultdict(list)
    title = ""
    row = 1
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, events=("start", "end")):
            if (event, local_name(element)) == ("start", "table"):
                title = attribute(element, "name") or ""
                row = 1
            elif (event, local_name(element)) == ("end", "table-row"):
                column = 1
                for cell in element:
                    spanned_rows = int(attribute(cell, "number-rows-spanned") or 1)
                    if spanned_rows > 1:
                        merged_cells[title].append((row, column, row + spanned_rows - 1))
                    types = [value for key, value in cell.items() if key.endswith("}value-type")]
                    shown = "".join(cell.itertext()).strip()
                    # A formula whose result is an empty string has no type, but it has an empty paragraph.
                    if "error" in types or (attribute(cell, "formula") and not types and len(cell) == 0):
                        faulty_cells[title].append((row, column, shown))
                    column += int(attribute(cell, "number-columns-repeated") or 1)
                row += int(attribute(element, "number-rows-repeated") or 1)
                element.clear()
    return merged_cells, faulty_cells
