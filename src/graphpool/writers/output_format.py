"""What every format of results has to provide."""

import io
from abc import ABC, abstractmethod
from typing import BinaryIO, TextIO

from ..configuration.errors import GraphpoolError
from .table_rows import RecordTable


class FormatLimitError(GraphpoolError):
    """The records are too large for one format, though another would hold them."""


class OutputFormat(ABC):
    """A file format in which results can be written."""

    name: str  # what users pass as the format
    extensions: tuple[str, ...]  # those that choose the format, in lower case and with their dot
    can_stream: bool = False  # true where it can go to a text stream, such as standard output
    can_be_gzipped: bool = True  # false where writing goes back in the file, which gzip does not allow

    @abstractmethod
    def write_file(self, table: RecordTable, file: BinaryIO) -> None:
        """Writes the records to a file that is open for bytes."""

    def write_stream(self, table: RecordTable, stream: TextIO) -> None:
        """Writes the records to a text stream, and leaves it open. Only a format that can stream does this."""
        raise NotImplementedError(f"{self.name} needs a file.")


class TextFormat(OutputFormat):
    """A format that is plain text, so that a file holds just what a stream would get."""

    can_stream = True
    file_encoding: str = "utf-8"

    def write_file(self, table: RecordTable, file: BinaryIO) -> None:
        with io.TextIOWrapper(file, encoding=self.file_encoding, newline="") as stream:
            self.write_stream(table, stream)

    @abstractmethod
    def write_stream(self, table: RecordTable, stream: TextIO) -> None:
        """Writes each record as it comes, and leaves the stream open."""
