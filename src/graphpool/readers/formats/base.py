"""Defines what a file format is: a table, a document, an archive, or a kind of file that is refused.

The document workers import this file and those of the document formats. So none of them imports the rest of graphpool,
which would bring torch into every worker.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, NamedTuple

from ..charsets import Guess, decode

if TYPE_CHECKING:
    from ..raw_file import RawFile
    from ..reading import Reading
    from ..table import Table

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
# Office's older formats start with this, and so do its files that have a password.
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
OPEN_DOCUMENT = "application/vnd.oasis.opendocument."
# This only says where a word may be divided, and is not shown.
SOFT_HYPHEN = "\xad"
OCR_ADVICE = "Run OCR on it first, as with ocrmypdf or tesseract"


class FileClues(NamedTuple):
    """What is known of a file before its format is."""

    name: str
    extension: str  # in lower case, and under any .gz
    head: bytes  # its first 4,096 bytes
    office_parts: Sequence[str] = ()  # the names inside it, if it is one of the zip files that office programs save
    media_type: str = ""  # what an OpenDocument file says that it is
    is_damaged_zip: bool = False
    is_named_as_text: bool = False  # its extension is that of plain text or Markdown

    def has_office_folder(self, folder: str) -> bool:
        """Returns whether this is an office file with parts in a folder such as "word/"."""
        return any(part.startswith(folder) for part in self.office_parts)


class FileFormat:
    """A kind of file, and the way to recognise it."""

    name: str  # as in "is a zip file"
    extensions: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()  # the bytes that such a file starts with
    options: tuple[str, ...] = ()  # the reading options that its reader follows

    def has_signature(self, clues: FileClues) -> bool:
        """Returns whether a file's content shows that it has this format."""
        return clues.head.startswith(self.signatures)

    def matches_start(self, clues: FileClues) -> bool:
        """Returns whether a file starts as those of this format do. A table's extension overrules this."""
        return False


class TableFormat(FileFormat, ABC):
    """A format whose files hold rows."""

    @abstractmethod
    def read(self, raw: "RawFile", reading: "Reading") -> "Table":
        """Returns the table that a file holds."""


class TextTableFormat(TableFormat):
    """A table that is written as text. It has no signature, and is known by its extension or its first lines."""

    @abstractmethod
    def matches_text(self, raw: "RawFile", reading: "Reading") -> bool:
        """Returns whether a text file has this format, where its extension does not say."""


class Extraction(NamedTuple):
    """The text of a document."""

    text: str = ""
    pages: Sequence[str] = ()  # in place of `text`, where the format has pages
    notes: Sequence[str] = ()  # warnings, each worded to follow the file's name
    guess: Guess | None = None  # the code page that it is read in, if it states none


class Decoder:
    """Decodes the parts of one document, in the encoding that the user chose if any, and keeps its notes."""

    def __init__(self, encoding: str | None) -> None:
        self.notes: list[str] = []
        self._encoding = encoding
        self._guess: Guess | None = None
        self._has_stray_bytes = False

    def decode(self, content: bytes, stated: str | None) -> str:
        """Returns the text of one part, which may state its charset."""
        decoded = decode(content, stated, self._encoding)
        self._guess = self._guess or decoded.guess
        self._has_stray_bytes |= decoded.has_stray_bytes
        return decoded.text

    def extraction(self, text: str) -> Extraction:
        """Returns the document's text with its notes."""
        # A stray byte in a comment or a script changes nothing that is read.
        marks = text.count("\ufffd") if self._has_stray_bytes else 0
        notes = [f"has {marks:,} byte(s) that do not fit its encoding, each read as \ufffd"] if marks else []
        return Extraction(text, notes=[*self.notes, *notes], guess=self._guess)


class UnreadableError(Exception):
    """Says why a document has no text to give. The message is worded to follow the file's name."""


class DocumentFormat(FileFormat, ABC):
    """A format whose files are one text each. A file without any signature is also known by its extension."""

    @abstractmethod
    def extract(self, path: Path, encoding: str | None) -> Extraction:
        """Returns the text of a file, or raises `UnreadableError`. This runs in a worker, under a time limit."""


class ArchiveEntry(NamedTuple):
    """One file in an archive."""

    name: str
    size: int
    content: IO[bytes] | None  # None for a link or a device


class ArchiveFormat(FileFormat, ABC):
    """A format whose files hold other files."""

    @abstractmethod
    def entries(self, stream: BinaryIO, name: str, stored_bytes: int) -> Iterator[ArchiveEntry]:
        """Yields the files of the archive in `stream`, which messages call `name`, and which takes `stored_bytes`."""


class RefusedFormat(FileFormat):
    """A format that is recognised only to tell the user what to do instead."""

    def __init__(
        self, name: str, advice: str, signatures: tuple[bytes, ...] = (), extensions: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        self.advice = advice
        self.signatures = signatures
        self.extensions = extensions
