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
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, BinaryIO

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .charsets import guess_encoding
from .table import MAX_CELL_CHARACTERS, cell_too_long

logger = logging.getLogger(__name__)


MAX_DECOMPRESSED_BYTES = 8 << 30
# Text shrinks 3 to 10 times. Above the first size, an input that shrank this much more is refused.
_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION = 256 << 20, 100
_BLOCK = 1 << 20
_LARGEST_HELD = 64 << 20
_WIDE_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def extension(path: Path) -> str:
    """Returns a file's extension in lower case. For "a.csv.gz", that is ".csv"."""
    return Path(path.name.strip().casefold().removesuffix(".gz")).suffix.strip()


def check_expansion(name: str, stored: int, expanded: int) -> None:
    """Refuse compressed input that unpacks to more than real data does."""
    limit = min(MAX_DECOMPRESSED_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored))
    if expanded > limit:
        raise GraphpoolError(
            f"{name} unpacks to more than {limit >> 20:,} MiB, the limit for a compressed file of its size. "
            "If it really is that large, unpack it, or save it as plain CSV or JSON Lines."
        )


def report_windows_1252(subject: str) -> None:
    logger.warning(f"{subject}: not UTF-8, so read as Windows-1252. If accents look wrong, pass {option('encoding')}.")


class RawFile:
    """A file that can be read many times. Pipes and gzip files are first copied to a temporary file."""

    def __init__(self, path: Path | None, encoding: str | None = None, announce: bool = True) -> None:
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self.extension = "" if path is None else extension(path)
        self._chosen_encoding = encoding
        self._announce = announce
        self.is_guessed_windows_1252 = False  # known once the file has been read as text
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

    @property
    def plain_path(self) -> Path | None:
        """The path, if another process would find the same bytes there."""
        return self.path if self._copy is None else None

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
        if self._chosen_encoding:
            return self._chosen_encoding
        encoding = guess_encoding(self._sample())
        self.is_guessed_windows_1252 = encoding == "cp1252"
        if self.is_guessed_windows_1252 and self._announce:
            report_windows_1252(self.name)
        return encoding

    def _sample(self) -> bytes:
        """The whole file or, of a large one, the first lines that are not plain ASCII."""
        size, head = self.size(), self.head()
        with self.open() as stream:
            if size <= _LARGEST_HELD:
                return stream.read()
            # Wide characters cannot be cut into lines as bytes, and their mark says all.
            sample = bytearray(next(filter(head.startswith, _WIDE_MARKS), b""))
            is_wide = bool(sample)
            while not is_wide and len(sample) < _BLOCK and (line := stream.readline(6 * MAX_CELL_CHARACTERS)):
                sample += b"" if line.isascii() else line
            return bytes(sample)

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """The text, without a byte-order mark, with every line end as a newline."""
        encoding = self.encoding
        with self.open() as stream:
            text = io.TextIOWrapper(stream, encoding=encoding)
            try:
                start = text.read(4096)
                if start.count("\0") > len(start) // 16 and not self._chosen_encoding:
                    raise GraphpoolError(
                        f"{self.name} is not text, or is UTF-16 without a byte-order mark. "
                        f"Save it as UTF-8, or pass {option('encoding', 'utf-16-le')}."
                    )
                text.seek(0)
                text.read(start.startswith("\ufeff"))
                yield text
            except UnicodeError as error:
                position = stream.tell() - len(getattr(error, "object", b"")) + getattr(error, "start", 0)
                stream.seek(0)
                blocks = (stream.read(min(_BLOCK, position - start)) for start in range(0, position, _BLOCK))
                line = 1 + sum(block.count(b"\n") for block in blocks)
                raise GraphpoolError(
                    f"{self.name}, line {line}: not valid {encoding.replace('_', '-').upper()}. "
                    f"Name the file's encoding with {option('encoding')}, or save it as UTF-8."
                ) from None

    def first_character(self) -> str:
        """Returns the first character that is not white space, or "" if there is none near the start."""
        with self.open_text() as text:
            return text.read(1 << 16).lstrip()[:1]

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
