"""Text files: one document each, or one text a line."""

from collections.abc import Iterator
from pathlib import Path

from .raw_file import RawFile, report_windows_1252
from .table import MAX_CELL_CHARACTERS, Row, Table, cell_too_long


def _whole_text(raw: RawFile) -> str:
    with raw.open_text() as stream:
        text = stream.read(MAX_CELL_CHARACTERS + 1)
    if len(text) > MAX_CELL_CHARACTERS:
        raise cell_too_long(raw.name)
    return text


def read_document(raw: RawFile) -> Table:
    return Table(raw.name, {"text": "text"}, lambda: iter([Row(raw.name, {"text": _whole_text(raw)})]))


def read_lines(raw: RawFile) -> Table:
    """Every line is a text, even an empty one, so that results line up with the input."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(raw.lines(), start=1):
            yield Row(f"{raw.name}, line {number}", {"text": line.removesuffix("\n")})

    return Table(raw.name, {"text": "text"}, rows)


def read_documents(folder: Path, files: list[Path], encoding: str | None, labelled: bool) -> Table:
    """One row for each file. Its id is its path in `folder`, and its label the sub-folder that it lies in."""
    reported = False

    def rows() -> Iterator[Row]:
        nonlocal reported
        for path in files:
            raw = RawFile(path, encoding, announce=False)
            if encoding is None and raw.encoding == "cp1252" and not reported:
                reported = True
                report_windows_1252(f"{path}, and any other such file in {folder}")
            relative = path.relative_to(folder)
            yield Row(raw.name, {"id": relative.as_posix(), "text": _whole_text(raw), "label": relative.parts[0]})

    return Table(str(folder), {name: name for name in ("id", "text", "label")[: 3 if labelled else 2]}, rows)
