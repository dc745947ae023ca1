"""Lists the file formats, and finds the one that a file has.

To add a format, write a file with a subclass of one of the classes in `base.py`, and add a line to `FORMATS`.
"""

import zipfile
import zlib
from pathlib import Path

from ...configuration.errors import GraphpoolError
from ..raw_file import RawFile, check_expansion, extension
from ..reading import Reading
from .base import ZIP_SIGNATURES, DocumentFormat, FileClues, FileFormat, RefusedFormat, TableFormat, TextTableFormat
from .delimited import Delimited
from .fasttext import FastText
from .json_records import Json
from .mail import Mail, WebArchive
from .mailbox import Mailbox
from .open_document import OpenDocumentText
from .other_workbooks import OtherWorkbook
from .outlook import Outlook
from .parquet import Parquet
from .pdf import Pdf
from .plain_text import PlainText
from .refused import REFUSED_FORMATS
from .rich_text import RichText
from .slides import Slides
from .tar_archive import TarArchive
from .web_page import WebPage
from .word import Word
from .workbook import Workbook
from .zip_archive import ZipArchive

PLAIN_TEXT = PlainText()
# The first format that recognises a file has it.
FORMATS: list[FileFormat] = [
    TarArchive(),
    ZipArchive(),
    Word(),
    Slides(),
    OpenDocumentText(),
    OtherWorkbook(),
    Workbook(),
    Parquet(),
    Pdf(),
    RichText(),
    Outlook(),
    WebPage(),
    WebArchive(),
    Mailbox(),
    Mail(),
    Json(),
    FastText(),
    Delimited(),
    PLAIN_TEXT,
    *REFUSED_FORMATS,
]


def _extensions(*kinds: type[FileFormat]) -> frozenset[str]:
    return frozenset(suffix for one in FORMATS if isinstance(one, kinds) for suffix in one.extensions)


JSON_EXTENSIONS = frozenset(Json.extensions)
DOCUMENT_EXTENSIONS = _extensions(DocumentFormat, PlainText)
# These are not read, but a cell that ends in one is still the name of a file, and not a text.
REFUSED_EXTENSIONS = _extensions(RefusedFormat)


def _format_by_extension(suffix: str) -> FileFormat | None:
    return next((one for one in FORMATS if suffix in one.extensions), None)


def has_table_extension(path: Path) -> bool:
    """Returns whether a file is named like a table."""
    return isinstance(_format_by_extension(extension(path)), TableFormat)


def has_data_extension(path: Path) -> bool:
    """Returns whether a file is named like one that can be read: a table, a document or an archive."""
    file_format = _format_by_extension(extension(path))
    return file_format is not None and not isinstance(file_format, RefusedFormat)


def find_format(raw: RawFile) -> FileFormat:
    """Returns a file's format by its signature, its start, or a document's extension.

    Any other file is `PLAIN_TEXT`. A file in one of the refused formats raises an error that says how to convert it.
    """
    clues = _clues(raw)
    signed = next((one for one in FORMATS if one.has_signature(clues)), None)
    if isinstance(signed, RefusedFormat):
        raise GraphpoolError(f"{raw.name} is {signed.name}. {signed.advice}")
    if signed is not None:
        return signed
    named = _format_by_extension(raw.extension)
    if isinstance(named, TableFormat) or raw.path is None:
        return PLAIN_TEXT
    for one in FORMATS:
        # A file that is named as one document is never divided into several.
        may_apply = isinstance(one, DocumentFormat) or raw.extension not in DOCUMENT_EXTENSIONS
        if may_apply and one.matches_start(clues):
            return one
    return named if isinstance(named, DocumentFormat) else PLAIN_TEXT


def find_text_format(raw: RawFile, reading: Reading) -> FileFormat:
    """Returns the format of the table that a text file holds, or `PLAIN_TEXT` if it holds none."""
    named = _format_by_extension(raw.extension)
    if isinstance(named, TextTableFormat):
        return named
    for one in FORMATS:
        if isinstance(one, TextTableFormat) and one.matches_text(raw, reading):
            return one
    return PLAIN_TEXT


def _clues(raw: RawFile) -> FileClues:
    clues = FileClues(raw.name, raw.extension, raw.head(), is_named_as_text=raw.extension in PLAIN_TEXT.extensions)
    if not clues.head.startswith(ZIP_SIGNATURES):
        return clues
    try:
        with raw.open() as stream, zipfile.ZipFile(stream) as archive:
            sizes = {part.filename: part.file_size for part in archive.infolist()}
            media_type = archive.open("mimetype").read(100) if "mimetype" in sizes else b""
    # The last two are for a part that is encrypted, or compressed in an unknown way.
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError):
        return clues._replace(is_damaged_zip=True)
    # Microsoft's formats have the first of these parts, and OpenDocument's have the second.
    if "[Content_Types].xml" not in sizes and "mimetype" not in sizes:
        return clues
    check_expansion(raw.name, raw.size(), sum(sizes.values()))
    return clues._replace(office_parts=list(sizes), media_type=media_type.decode(errors="replace"))
