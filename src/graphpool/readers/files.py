"""Reads one file with the reader of its format."""

import logging
from dataclasses import replace

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .documents import read_document
from .formats import PLAIN_TEXT, find_format, find_text_format
from .formats.base import TableFormat
from .formats.delimited import looks_like_table_without_header
from .formats.mail import Mail
from .formats.web_page import WebPage
from .raw_file import RawFile
from .reading import Reading, no_subsets
from .table import Table

logger = logging.getLogger(__name__)


def read_file(raw: RawFile, reading: Reading) -> Table:
    """Returns the table of a file. A document's table has one row."""
    options = reading.options
    file_format = find_format(raw)
    is_named_otherwise = raw.extension not in file_format.extensions
    if options.plain_text == "lines" and isinstance(file_format, Mail | WebPage) and is_named_otherwise:
        # Only its first lines made this a document, and the user knows better.
        file_format = PLAIN_TEXT
    if file_format is PLAIN_TEXT and options.plain_text is None:
        file_format = find_text_format(raw, reading)
    if options.subset and "subset" not in file_format.options:
        raise no_subsets(raw.name)
    reading.used_options.update(file_format.options)

    if isinstance(file_format, TableFormat):
        table = file_format.read(raw, reading)
    elif file_format is PLAIN_TEXT:
        table = _read_prose(raw, reading)
    elif options.plain_text == "lines":
        raise GraphpoolError(f"{raw.name} is one document. Leave {option('plain_text')} out.")
    else:
        table = read_document(raw, reading)
    if raw.path is None or not raw.path.is_file():
        return table
    return replace(table, folder=raw.path.parent)


def _read_prose(raw: RawFile, reading: Reading) -> Table:
    """Reads text that is no table. By default a file is one document, and standard input has one text a line."""
    is_standard_input = raw.path is None
    if not raw.first_character() and is_standard_input:
        raise GraphpoolError("Standard input is empty. Pipe texts in, or name a file.")
    reading.used_options.add("plain_text")
    layout = reading.options.plain_text
    if layout is None:
        layout = "lines" if is_standard_input else "document"
        _report_default_layout(raw, layout, reading.options.prefers_table)
    if layout == "lines":
        return PLAIN_TEXT.read_lines(raw)
    return read_document(raw, reading)


def _report_default_layout(raw: RawFile, layout: str, prefers_table: bool) -> None:
    """Says how a text file is read. One that looks like a table gets a warning, or an error if a table is expected."""
    description = "one text a line" if layout == "lines" else "one document"
    if not looks_like_table_without_header(raw):
        other_layout = "document" if layout == "lines" else "lines"
        logger.info(
            f"{raw.name} has no header with a text column, so it is read as {description} "
            f"(see {option('plain_text', other_layout)})."
        )
        return
    advice = f"Pass {option('header', False)} for a table, or {option('plain_text', layout)} for {description}."
    if prefers_table:
        raise GraphpoolError(f"{raw.name} looks like a table that has no header. {advice}")
    logger.warning(f"{raw.name} is read as {description}, but looks like a table that has no header. {advice}")
