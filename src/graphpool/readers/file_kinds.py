"""Reading one file with the reader that suits it."""

import logging
import re
from dataclasses import replace

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .arrow_tables import read_parquet
from .delimited import has_text_header, looks_labelled, read_delimited
from .documents import read_document
from .formats import DELIMITED_EXTENSIONS, JSON_EXTENSIONS, extension, file_kind
from .json_records import first_character, read_json
from .json_shapes import no_subsets
from .plain_text import is_fasttext, read_fasttext, read_lines
from .raw_file import RawFile
from .table import ReadOptions, Table

logger = logging.getLogger(__name__)

_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')


def read_file(raw: RawFile, options: ReadOptions, allow_prose: bool) -> Table:
    """Read a file by its content, and then by its extension."""
    return replace(
        _read(raw, options, allow_prose), folder=raw.path.parent if raw.path and raw.path.is_file() else None
    )


def _read(raw: RawFile, options: ReadOptions, allow_prose: bool) -> Table:
    kind, suffix = file_kind(raw), "" if raw.path is None else extension(raw.path)
    if kind == "workbook":
        # openpyxl is slow to import.
        from .workbook import read_workbook

        return read_workbook(raw, options)
    is_free = kind == "text" and options.plain_text is None
    if is_free and (suffix in JSON_EXTENSIONS or (suffix not in DELIMITED_EXTENSIONS and _looks_like_json(raw))):
        return read_json(raw, options)
    if options.subset:
        raise no_subsets(raw.name)
    if kind == "parquet":
        return read_parquet(raw)
    if kind != "text":
        if options.plain_text == "lines":
            raise GraphpoolError(f"{raw.name} is one document. Leave {option('plain_text')} out.")
        return read_document(raw, options.encoding)
    if is_free and suffix not in DELIMITED_EXTENSIONS and is_fasttext(raw):
        return read_fasttext(raw)
    if is_free and (
        suffix in DELIMITED_EXTENSIONS or not allow_prose or options.header is not None or has_text_header(raw, options)
    ):
        return read_delimited(raw, options)
    return _read_prose(raw, options)


def _read_prose(raw: RawFile, options: ReadOptions) -> Table:
    if not first_character(raw) and raw.path is None:
        raise GraphpoolError("Standard input is empty. Pipe texts in, or name a file.")
    by_line = options.plain_text == "lines" or (options.plain_text is None and raw.path is None)
    if options.plain_text is None:
        how, own, other = ("one text a line", "lines", "document") if by_line else ("one document", "document", "lines")
        if looks_labelled(raw):
            fixes = f"Pass {option('header', False)} for a table, or {option('plain_text', own)} for {how}."
            if options.prefers_table:
                raise GraphpoolError(f"{raw.name} looks like a table that has no header. {fixes}")
            logger.warning(f"{raw.name} is read as {how}, but looks like a table that has no header. {fixes}")
        else:
            logger.info(
                f"{raw.name} has no header with a text column, so it is read as {how} (see "
                f"{option('plain_text', other)})."
            )
    return read_lines(raw) if by_line else read_document(raw, options.encoding)


def _looks_like_json(raw: RawFile) -> bool:
    with raw.open_text() as text:
        return bool(_JSON_START.match(text.read(4096)))
