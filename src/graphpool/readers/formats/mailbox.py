"""Divides an mbox file into its messages."""

import io
import re
from collections.abc import Iterator
from itertools import chain, groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from ..charsets import marked_encoding, without_mark
from .base import FileClues, FileFormat
from .mail import HEADER_LINE, header_names

# The line above a message has the sender, which may be only "-", and usually a time.
_ENVELOPE_LINE = re.compile(rb"From (\S*\s*$|.*\d:\d\d)")
# A mailbox puts ">" before a line of a message that could be taken for the start of the next.
_QUOTED_FROM = re.compile(rb"^>(?=>*From )")


class Mailbox(FileFormat):
    """Messages one after another, each below a line such as "From a@example.org Mon Jan 6 10:00:00 2031".

    Python's `mailbox` would also start a message at "From now on", which many programs leave unquoted.
    """

    name = "mailbox"
    extensions = (".mbox", ".mbx")

    def matches_start(self, clues: FileClues) -> bool:
        head = without_mark(clues.head).lstrip()
        return head.startswith(b"From ") and bool(header_names(head))

    def has_one_message(self, stream: BinaryIO) -> bool:
        """Returns whether this is really one mail. Many collections of mail keep the line above each."""
        return all(number == 1 for number, _ in _numbered_lines(stream))

    def split(self, stream: BinaryIO, folder: Path) -> list[Path]:
        """Writes each message to a file in `folder`, and returns those files."""
        paths = []
        for number, lines in groupby(_numbered_lines(stream), itemgetter(0)):
            paths.append(folder / f"{number}.eml")
            with paths[-1].open("wb") as file:
                file.writelines(_QUOTED_FROM.sub(b"", line) for _, line in lines)
        return paths


def _numbered_lines(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yields each line of a mailbox with the number of its message."""
    number = 0
    for line, next_line in pairwise(chain(_lines(stream), [b""])):
        is_first_line = number == 0 and line.strip()
        if is_first_line or (_ENVELOPE_LINE.match(line) and HEADER_LINE.match(next_line)):
            number += 1
        if number:
            yield number, line


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Yields the lines of a mailbox, with any kind of ending. One that was saved as UTF-16 becomes UTF-8."""
    encoding = marked_encoding(stream.read(4)) or "utf-8"
    stream.seek(0)
    # Each message has its own charset, so bytes that are not UTF-8 pass through as they are.
    with io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="") as text:
        for line in text:
            yield line.encode(errors="surrogateescape")
