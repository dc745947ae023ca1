"""Writes a person's table again, with the rows to label first and the guesses in columns of their own."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..data.columns import GUESS_COLUMNS, has_guesses
from ..readers.table import ReadOptions, Row
from ..runtime.messages import option
from ..runtime.storage import whole_file
from ..writers.records import Output, write_records
from ..writers.table_rows import as_json
from .file_copies import FILE_COPIES, FileCopy, Layout, Line
from .partly_labelled import PartlyLabelled
from .suggesting import Choice

logger = logging.getLogger(__name__)

# This stands for the guess where there is none, so that the next run still knows which rows were suggested.
_NO_GUESS = "?"
_SCORE_DIGITS = 3


def write_sheet(
    sheet: PartlyLabelled, choices: Sequence[Choice], source: object, options: ReadOptions, output: Output, format: str
) -> None:
    """Writes the table of `source`, which was read with these options, in the format that `choose_format` gave."""
    layout = _lay_out(sheet, choices)
    if not isinstance(output, str | os.PathLike):
        write_records(list(_as_records(sheet, layout, Path.cwd())), output, format)
        return
    path = Path(output)
    copy = _file_copy(source, options, path, format)
    if copy is not None and copy.can_be_sorted(layout):
        with whole_file(path) as partial:
            copy.write(layout, partial)
    else:
        write_records(list(_as_records(sheet, layout, path.resolve().parent)), path, format)
    _report(sheet, layout, len(choices), path, options)


def _file_copy(source: object, options: ReadOptions, output: Path, format: str) -> FileCopy | None:
    """Returns the source as a file to copy, if it has a header and the output is to be a file of its kind."""
    if not isinstance(source, str | os.PathLike) or options.header is False:
        return None
    path = Path(source).expanduser()
    extension = f".{format}"
    if extension in FILE_COPIES and path.is_file() and path.suffix.casefold() == output.suffix.casefold() == extension:
        return FILE_COPIES[extension](path, options)
    return None


def _lay_out(sheet: PartlyLabelled, choices: Sequence[Choice]) -> Layout:
    table = sheet.table
    columns = dict(table.columns)
    if not sheet.data.columns.labels:
        columns.setdefault("label", "label")
    if not has_guesses(table):
        for key in GUESS_COLUMNS:
            if key in columns:
                raise GraphpoolError(
                    f"{table.name} has a column {key!r} of its own, and `suggest` adds one. Rename it."
                )
            columns[key] = key

    rows = list(table.rows())
    row_at = {row.place: row for row in rows}
    lines = []
    for choice in choices:
        score = None if choice.score is None else round(choice.score, _SCORE_DIGITS)
        guess = _NO_GUESS if choice.guess is None else choice.guess
        changes: dict[str, Any] = dict(zip(GUESS_COLUMNS, (guess, score), strict=True))
        if choice.is_further:
            changes[sheet.data.columns.text[0]] = choice.row["text"]
            if sheet.data.columns.pair:
                changes[sheet.data.columns.pair] = choice.row["text_pair"]
        lines.append(Line(None if choice.is_further else row_at[choice.row["place"]], changes))

    chosen = {line.row.place for line in lines if line.row}
    labelled = set(sheet.data.splits["train"]["place"].to_pylist())
    for row in rows:
        if row.place not in chosen:
            # A guess that stays marks a row that was skipped. On a labelled row, it would mark it as newly labelled.
            lines.append(Line(row, dict.fromkeys(GUESS_COLUMNS) if row.place in labelled else {}))
    return Layout(columns, lines)


def _as_records(sheet: PartlyLabelled, layout: Layout, folder: Path) -> Iterator[dict[str, Any]]:
    """Yields the new table's cells by their headers. Rows that are documents name their files from `folder`."""
    for row, changes in layout.lines:
        cells = (row.cells if row else {}) | changes
        for key, names in sheet.table.class_names.items():
            if cells.get(key) is not None:
                cells[key] = None if cells[key] == -1 else names[cells[key]]
        record = {header: as_json(cells.get(key)) for key, header in layout.columns.items()}
        if row and _is_document(row):
            others = {header: cell for header, cell in record.items() if header not in ("id", "text")}
            record = {"file": Path(os.path.relpath(row.place, folder)).as_posix(), **others}
        yield record


def _is_document(row: Row) -> bool:
    """Says whether a row is a document itself, and not a table's row that names one."""
    document = (row.documents or {}).get("text")
    return document is not None and row.cells.get("text") == document.text


def _report(sheet: PartlyLabelled, layout: Layout, count: int, output: Path, options: ReadOptions) -> None:
    label = layout.columns[next(iter(sheet.data.columns.labels), "label")]
    logger.info(
        f"Wrote {output}. Fill in the column {label!r} of its first {count:,} row(s), and run this again on it."
    )
    folder = sheet.table.folder
    if sheet.names_files and folder and not options.files_folder and folder.resolve() != output.resolve().parent:
        logger.warning(
            f"{output} is not beside the files that it names. Read it with {option('files_folder', folder)}."
        )
