"""Gives the bytes and the text of a file or of standard input, whatever its compression and encoding."""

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
from .charsets import Guess, describe_guess, detect_encoding, marked_encoding
from .table import MAX_CELL_CHARACTERS, cell_too_long

logger = logging.getLogger(__name__)


MAX_DECOMPRESSED_BYTES = 8 << 30
# Text shrinks 3 to 10 times. Input that unpacks to more than this size, and by more than this factor, is refused.
_ALWAYS_ALLOWED_BYTES = 256 << 20
_MAX_EXPANSION = 100
_BLOCK_BYTES = 1 << 20
# The encoding of a file up to this size is chosen by all of its bytes.
_LARGEST_HELD = 64 << 20
# JSON may spend six characters on one.
LONGEST_LINE = 6 * MAX_CELL_CHARACTERS
_GZIP_SIGNATURE = b"\x1f\x8b"


def extension(path: Path) -> str:
    """Returns a file's extension in lower case. For "a.csv.gz", that is ".csv"."""
    return Path(path.name.strip().casefold().removesuffix(".gz")).suffix.strip()


def check_expansion(name: str, stored: int, expanded: int) -> None:
    """Refuses compressed input that unpacks to more than real data does. Both sizes are in bytes."""
    limit = min(MAX_DECOMPRESSED_BYTES, max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored))
    if expanded > limit:
        raise GraphpoolError(
            f"{name} unpacks to more than {limit >> 20:,} MiB, the limit for a compressed file of its size. "
            "If it really is that large, unpack it, or save it as plain CSV or JSON Lines."
        )


def guess_notice(subject: str, guess: Guess) -> str:
    """Returns the notice that the files which `subject` names are read in a code page that they do not state."""
    return (
        f"{subject}: not UTF-8, so read as {guess.code_page}, as in {guess.words!r}. "
        f"If that looks wrong, pass {option('encoding')}."
    )


class RawFile:
    """A file that can be read many times. Pipes and gzip files are first copied to a temporary file.

    A `path` of None stands for standard input. With `announce`, the guess of a code page gets a warning. Messages call
    the file by its `name`, which is its path unless another is given.
    """

    def __init__(
        self, path: Path | None, encoding: str | None = None, announce: bool = True, name: str | None = None
    ) -> None:
        self.path = path
        self.name = name or ("standard input" if path is None else str(path))
        self.extension = "" if path is None else extension(path)
        self._chosen_encoding = encoding
        self.announces_guess = announce
        self.guess: Guess | None = None  # known once the file has been read as text
        self._copy: IO[bytes] | None = None
        if path is None:
            self._copy = _copied(sys.stdin.buffer)
        elif not path.is_file():
            with path.open("rb") as pipe:
                self._copy = _copied(pipe)
        if self.head().startswith(_GZIP_SIGNATURE):
            self._copy = self._decompressed()

    def __del__(self) -> None:
        if self._copy is not None:
            self._copy.close()

    @property
    def plain_path(self) -> Path | None:
        """Returns the path if another process would find the same bytes there, and otherwise None."""
        return self.path if self._copy is None else None

    def open(self) -> BinaryIO:
        """Opens the bytes at their start."""
        if self._copy is None and self.path is not None:
            return self.path.open("rb")
        assert self._copy is not None
        stream = open(self._copy.fileno(), "rb", closefd=False)  # noqa: SIM115
        stream.seek(0)
        return stream

    def head(self) -> bytes:
        """Returns the first 4,096 bytes."""
        with self.open() as stream:
            return stream.read(4096)

    def size(self) -> int:
        """Returns the number of bytes, after any gzip is undone."""
        with self.open() as stream:
            return stream.seek(0, io.SEEK_END)

    def _decompressed(self) -> IO[bytes]:
        stored = self.size()
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with self.open() as packed, gzip.open(packed) as stream:
                for block in iter(lambda: stream.read(_BLOCK_BYTES), b""):
                    copy.write(block)
                    check_expansion(self.name, stored, copy.tell())
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise GraphpoolError(f"{self.name} is a damaged gzip file ({error}). Copy or compress it again.") from error
        copy.flush()
        return copy

    @cached_property
    def encoding(self) -> str:
        """Returns the encoding that the user chose, that a byte-order mark states, or that the bytes suggest."""
        known = self._chosen_encoding or marked_encoding(self.head())
        if known:
            return known
        sample = self._sample()
        encoding = detect_encoding(sample)
        self.guess = describe_guess(sample, encoding)
        if self.guess and self.announces_guess:
            logger.warning(guess_notice(self.name, self.guess))
        return encoding

    def _sample(self) -> bytes:
        """Returns the whole file or, of a large one, the first lines that are not plain ASCII."""
        if self.size() <= _LARGEST_HELD:
            with self.open() as stream:
                return stream.read()
        sample = bytearray()
        with self.open() as stream:
            for line in iter(lambda: stream.readline(LONGEST_LINE), b""):
                if not line.isascii():
                    sample += line
                if len(sample) >= _BLOCK_BYTES:
                    break
        return bytes(sample)

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Opens the text, without any byte-order mark, and with every line's end as a newline."""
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
                if start.startswith("\ufeff"):
                    text.read(1)
                yield text
            except UnicodeError as error:
                line = _line_of_error(stream, error)
                raise GraphpoolError(
                    f"{self.name}, line {line}: not valid {encoding.replace('_', '-').upper()}. "
                    f"Name the file's encoding with {option('encoding')}, or save it as UTF-8."
                ) from None

    def first_character(self) -> str:
        """Returns the first character that is not white space, or "" if there is none near the start."""
        with self.open_text() as text:
            return text.read(1 << 16).lstrip()[:1]

    def lines(self) -> Iterator[str]:
        """Yields the lines of the text, each with its newline."""
        with self.open_text() as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), start=1):
                if len(line) == LONGEST_LINE:
                    raise cell_too_long(f"{self.name}, line {number}")
                yield line


def _line_of_error(stream: BinaryIO, error: UnicodeError) -> int:
    """Returns the number of the line in which decoding a stream has just failed."""
    position = stream.tell()
    if isinstance(error, UnicodeDecodeError):
        # The error's own position is within the bytes that were read last.
        position += error.start - len(error.object)
    stream.seek(0)
    blocks = (stream.read(min(_BLOCK_BYTES, position - start)) for start in range(0, position, _BLOCK_BYTES))
    return 1 + sum(block.count(b"\n") for block in blocks)


def _copied(stream: BinaryIO) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy
