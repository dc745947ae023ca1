"""Telling what kind of file a user gave."""

import logging
import re
from pathlib import Path

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .arrow_tables import read_parquet
from .delimited import has_text_header, read_delimited
from .json_records import first_character, read_json
from .plain_text import read_document, read_lines
from .raw_file import RawFile
from .table import ReadOptions, Table
from .workbook import read_workbook

logger = logging.getLogger(__name__)

_JSON = {".json", ".jsonl", ".ndjson"}
_DELIMITED = {".csv", ".tsv", ".tab"}
TABLE_EXTENSIONS = _JSON | _DELIMITED | {".parquet", ".xlsx"}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or CSV",
    b"%PDF-": "a PDF. Extract its text first",
    b"BZh9": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
}
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')


def extension(path: Path) -> str:
    """The extension under any .gz, in lower case."""
    return Path(path.name.strip().casefold().removesuffix(".gz")).suffix.strip()


def read_file(path: Path | None, options: ReadOptions, allow_prose: bool) -> Table:
    """Read a file, or standard input for None, by its content and then its extension."""
    raw = RawFile(path, options.encoding)
    head, suffix, named = raw.head(), "" if path is None else extension(path), options.named_columns()
    if head.startswith(b"PK\x03\x04"):
        return read_workbook(raw, named, options.subset)
    if options.subset:
        raise GraphpoolError(
            f"{option('subset')} chooses part of a Hub dataset or a workbook, and {raw.name} is neither."
        )
    if head.startswith(b"PAR1") and (suffix == ".parquet" or b"\0" in head):
        return read_parquet(raw)
    for magic, what in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise GraphpoolError(f"{raw.name} is {what}.")

    if options.plain_text is None:
        if suffix in _JSON or (suffix not in _DELIMITED and _looks_like_json(raw)):
            return read_json(raw)
        if suffix in _DELIMITED or not allow_prose or has_text_header(raw, named):
            return read_delimited(raw, named)
    if not first_character(raw) and path is None:
        raise GraphpoolError("Standard input is empty. Pipe texts in, or name a file.")
    by_line = options.plain_text == "lines" or (options.plain_text is None and path is None)
    if options.plain_text is None:
        how, other = ("one text a line", "document") if by_line else ("one document", "lines")
        logger.info(
            f"{raw.name} has no header with a text column, so it is read as {how} (see {option('plain_text', other)})."
        )
    return read_lines(raw) if by_line else read_document(raw)


def _looks_like_json(raw: RawFile) -> bool:
    with raw.open_text() as text:
        return bool(_JSON_START.match(text.read(4096)))
