"""Reads text files that are not tables: as one text, or as one text a line."""

from collections.abc import Iterator

from ..raw_file import RawFile
from ..table import MAX_CELL_CHARACTERS, Row, Table, cell_too_long
from .base import FileFormat


class PlainText(FileFormat):
    """A file that no other format has recognised. It has no parser that could stall, so it needs no worker."""

    name = "text"
    extensions = (".txt", ".text", ".md", ".markdown")
    options = ("encoding",)

    def read_whole(self, raw: RawFile) -> str:
        """Returns the file as one text."""
        with raw.open_text() as stream:
            text = stream.read(MAX_CELL_CHARACTERS + 1)
        if len(text) > MAX_CELL_CHARACTERS:
            raise cell_too_long(raw.name)
        return text

    def read_lines(self, raw: RawFile) -> Table:
        """Returns a table with a row for every line, even an empty one, so that results line up with the input."""

        def rows() -> Iterator[Row]:
            for number, line in enumerate(raw.lines(), start=1):
                yield Row(f"{raw.name}, line {number}", {"text": line.removesuffix("\n")}, number)

        return Table(raw.name, {"text": "text"}, rows)
