"""Excel workbooks."""

import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .grid import Record, grid_table, non_empty
from .raw_file import RawFile, check_expansion
from .table import Table, column_key, listing

logger = logging.getLogger(__name__)


def read_workbook(raw: RawFile, named: set[str], sheet: str | None) -> Table:
    """The named sheet, or the first visible one with any cells."""
    with _opened(raw) as book:
        titles = [page.title for page in book.worksheets if sheet or page.sheet_state == "visible"]
    titles = [title for title in titles if next(non_empty(_records(raw, title)), None)]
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
    return grid_table(raw.name, lambda: _records(raw, matching[0]), named, ragged=True)


@contextmanager
def _opened(raw: RawFile) -> Iterator[Any]:
    stored = raw.size()
    try:
        with raw.open() as stream:
            check_expansion(raw.name, stored, sum(part.file_size for part in zipfile.ZipFile(stream).infolist()))
            # openpyxl warns about styles and extensions that it skips; only values matter here.
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            yield book
    except (zipfile.BadZipFile, KeyError, ParseError, OSError) as error:
        raise GraphpoolError(
            f"{raw.name} is not a readable .xlsx workbook. Unpack it if it is an archive, or save it as .xlsx or CSV."
        ) from error


def _records(raw: RawFile, title: str) -> Iterator[Record]:
    with _opened(raw) as book:
        page = book[title]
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
