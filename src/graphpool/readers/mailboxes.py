"""Finds the messages in the two kinds of mailbox: an mbox file, and a Maildir folder."""

import tempfile
from pathlib import Path

from ..configuration.errors import GraphpoolError
from .formats import DOCUMENT_EXTENSIONS, find_format
from .formats.base import FileFormat
from .formats.mail import Mail
from .formats.mailbox import Mailbox
from .raw_file import RawFile, extension

# A Maildir keeps its messages in these. Its folder "tmp" holds those that have not fully arrived.
MAILDIR_FOLDERS = ("cur", "new")


def is_maildir(folder: Path) -> bool:
    """Returns whether a folder is a Maildir. An archive or a copy may lack its empty folders."""
    names = {path.name for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")}
    return "cur" in names and (names == {"cur"} or bool(names & {"new", "tmp"}))


def format_as_document(raw: RawFile) -> FileFormat:
    """Returns a file's format. A mailbox with only one message is a mail."""
    file_format = find_format(raw)
    if isinstance(file_format, Mailbox):
        with raw.open() as stream:
            if file_format.has_one_message(stream):
                return Mail()
    return file_format


def split_if_mailbox(file: Path | RawFile, scratch: Path) -> list[RawFile]:
    """Returns each message of an mbox file as a file of its own below `scratch`. Any other file gives none."""
    if isinstance(file, Path) and (extension(file) in DOCUMENT_EXTENSIONS or not file.is_file()):
        return []
    try:
        raw = file if isinstance(file, RawFile) else RawFile(file)
        mailbox = format_as_document(raw)
    except (GraphpoolError, OSError):
        # The fault is reported when the file is read as a document.
        return []
    if not isinstance(mailbox, Mailbox):
        return []
    with raw.open() as stream:
        paths = mailbox.split(stream, Path(tempfile.mkdtemp(dir=scratch)))
    return [RawFile(path, name=f"{raw.name}, message {number}") for number, path in enumerate(paths, start=1)]
