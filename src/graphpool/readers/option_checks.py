"""Checks the options that say how to read a source.

Programs often pass one dict of options for all their data. So a valid value that has no effect gets a warning, and only
a value that could never be right is an error.
"""

import io
import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .formats.delimited import QUOTE_STYLES
from .named_files import names_files
from .reading import Reading
from .table import ReadOptions, Table

logger = logging.getLogger(__name__)

_WHY_NO_EFFECT = {
    "encoding": "the data has no text file, web page or mail to decode",
    "header": "the data is not read from a delimited file or a workbook",
    "quotes": "the data is not read from a delimited file",
    "subset": "the data has no parts to choose from",
    "plain_text": "it applies only to a text file that is read by itself",
    "files_folder": "no column names files",
    "skip_unreadable": "the data has no documents",
}


def check_values(options: ReadOptions) -> None:
    """Refuses a reading option whose value is not valid, whether or not the source would use it."""
    _check_choice("quotes", options.quotes, list(QUOTE_STYLES))
    _check_choice("plain_text", options.plain_text, ["document", "lines"])
    _check_choice("header", options.header, [True, False])
    _check_choice("skip_unreadable", options.skip_unreadable, [True, False])
    # A sheet may be called 2024.
    if not isinstance(options.subset, str | int | None):
        raise GraphpoolError(f"{option('subset')} takes one name, not {options.subset!r}.")
    if options.encoding and not _is_text_encoding(options.encoding):
        raise GraphpoolError(
            f"There is no encoding {options.encoding!r}. Give {option('encoding')} one such as utf-8 or windows-1252."
        )
    if options.files_folder and not _is_folder(options.files_folder):
        raise GraphpoolError(f"There is no folder {str(options.files_folder)!r}. Check {option('files_folder')}.")


def _check_choice(keyword: str, value: object, choices: Sequence[object]) -> None:
    if value is not None and value not in choices:
        raise GraphpoolError(f"{option(keyword)} takes one of {', '.join(map(str, choices))}, not {value!r}.")


def _is_text_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _is_folder(name: object) -> bool:
    return isinstance(name, str | os.PathLike) and Path(name).expanduser().is_dir()


def report_unused(reading: Reading, tables: Collection[Table]) -> None:
    """Warns of each reading option that was given, but had no effect on any file of any split."""
    options = reading.options
    unused = {keyword for keyword in _WHY_NO_EFFECT if _is_given(options, keyword)} - reading.used_options
    # The files that a column names are read later, with these options.
    for_named_files = {"files_folder", "encoding", "skip_unreadable"}
    if unused & for_named_files and any(_has_column_of_files(table, options) for table in tables):
        unused -= for_named_files
    for keyword, reason in _WHY_NO_EFFECT.items():
        if keyword in unused:
            logger.warning(f"{option(keyword)} has no effect, as {reason}. Leave it out.")


def _is_given(options: ReadOptions, keyword: str) -> bool:
    value = getattr(options, keyword)
    # Only for `header` is False more than the default.
    return value is not None if keyword == "header" else bool(value)


def _has_column_of_files(table: Table, options: ReadOptions) -> bool:
    first_row = next(table.rows(), None)
    # The ids of a folder's documents are names of files too, but those files have been read.
    return first_row is not None and not first_row.documents and names_files(table, options)
