"""The bytes and the text of a file or of standard input, whatever its compression and encoding."""

import codecs
import gzip
import io
import logging
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, BinaryIO

from ..configuration.errors import GraphpoolError
from .table import MAX_CELL_CHARACTERS, cell_too_long

logger = logging.getLogger(__name__)

MAX_DECOMPRESSED_BYTES = 8 << 30
# Text shrinks 3 to 10 times. Above the first size, an input that shrank this much more is refused.
_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION = 256 << 20, 100
_BLOCK = 1 << 20
# UTF-32's little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
FALLBACK_ENCODING = "windows-1252"


def check_expansion(name: str, stored: int, expanded: int) -> None:
    """Refuse compressed input that unpacks to more than real data does."""
    limit = min(MAX_DECOMPRESSED_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored))
    if expanded > limit:
        raise GraphpoolError(
            f"{name} unpacks to more than {limit >> 20:,} MiB, the limit for a compressed file of its size. "
            "If it really is that large, save it as plain CSV or JSON Lines."
        )


def report_fallback(subject: str) -> None:
    logger.warning(f"{subject}: not UTF-8, so read as Windows-1252. If accents look wrong, pass --encoding.")


class RawFile:
    """A file that can be read many times. Pipes and gzip files are first copied to a temporary file."""

    def __init__(self, path: Path | None, encoding: str | None = None, announce_fallback: bool = True) -> None:
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self._chosen_encoding = encoding
        self._announce_fallback = announce_fallback
        self._copy: IO[bytes] | None = None
        if path is None:
            self._copy = _copied(sys.stdin.buffer)
        elif not path.is_file():
            with path.open("rb") as pipe:
                self._copy = _copied(pipe)
        if self.head().startswith(b"\x1f\x8b"):
            self._copy = self._decompressed()

    def __del__(self) -> None:
        if self._copy is not None:
            self._copy.close()

    def open(self) -> BinaryIO:
        if self._copy is None and self.path is not None:
            return self.path.open("rb")
        assert self._copy is not None
        stream = open(self._copy.fileno(), "rb", closefd=False)  # noqa: SIM115
        stream.seek(0)
        return stream

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(4096)

    def size(self) -> int:
        with self.open() as stream:
            return stream.seek(0, io.SEEK_END)

    def _decompressed(self) -> IO[bytes]:
        stored, copy = self.size(), tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with self.open() as packed, gzip.open(packed) as stream:
                while block := stream.read(_BLOCK):
                    copy.write(block)
                    check_expansion(self.name, stored, copy.tell())
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise GraphpoolError(f"{self.name} is a damaged gzip file ({error}). Copy or compress it again.") from error
        copy.flush()
        return copy

    @cached_property
    def encoding(self) -> str:
        """The user's choice, else a byte-order mark's, else UTF-8, else Windows-1252. It decodes the whole file."""
        head = self.head()
        named = self._chosen_encoding or next((name for mark, name in _BYTE_ORDER_MARKS if head.startswith(mark)), None)
        if named is None and head.count(0) > len(head) // 16:
            raise GraphpoolError(
                f"{self.name} is not text, or is UTF-16 without a byte-order mark. "
                "Save it as UTF-8, or pass --encoding utf-16-le."
            )
        failed_lines: list[int] = []
        for encoding in [named] if named else ["utf-8", FALLBACK_ENCODING]:
            line = self._first_undecodable_line(encoding)
            if line is None:
                if failed_lines and self._announce_fallback:
                    report_fallback(f"{self.name}, line {failed_lines[0]}")
                return encoding
            failed_lines.append(line)
        raise GraphpoolError(
            f"{self.name}, line {failed_lines[0]}: not valid {named or 'UTF-8 or Windows-1252'}. "
            "Name the file's encoding with --encoding, or save it as UTF-8."
        )

    def _first_undecodable_line(self, encoding: str) -> int | None:
        try:
            "".encode(encoding)
        except LookupError:
            raise GraphpoolError(f"There is no encoding {encoding!r}. Try utf-8, utf-16 or windows-1252.") from None
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        with self.open() as stream:
            try:
                while block := stream.read(_BLOCK):
                    line += decoder.decode(block).count("\n")
                decoder.decode(b"", final=True)
            except UnicodeError as error:
                return line + block[: getattr(error, "start", 0)].count(b"\n")
        return None

    def open_text(self) -> IO[str]:
        """The text, without a byte-order mark, with every line end as a newline."""
        encoding = self.encoding
        text = io.TextIOWrapper(self.open(), encoding=encoding)
        if text.read(1) != "\ufeff":
            text.seek(0)
        return text

    def lines(self) -> Iterator[str]:
        # JSON may spend six characters on one.
        longest = 6 * MAX_CELL_CHARACTERS
        with self.open_text() as text:
            for number, line in enumerate(iter(lambda: text.readline(longest), ""), start=1):
                if len(line) == longest:
                    raise cell_too_long(f"{self.name}, line {number}")
                yield line


def _copied(stream: BinaryIO) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy
