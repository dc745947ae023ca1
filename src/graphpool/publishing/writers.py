"""Records as JSON Lines, CSV or a workbook, on standard output or in a file."""

import csv
import gzip
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, TextIO

from ..configuration.errors import GraphpoolError
from ..readers.signatures import extension
from ..runtime.messages import option
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, whole_file
from ..task import flatten_record

# What a spreadsheet takes for the start of a formula, with the full-width forms that some locales accept.
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


Output = str | os.PathLike[str] | TextIO


def choose_format(output: Output | None, requested: str | None, overwrite: bool) -> str:
    """Also refuses a file that may not be written."""
    if requested not in (None, "jsonl", "csv", "xlsx"):
        raise GraphpoolError(f"There is no format {requested!r}. Choose jsonl, csv or xlsx.")
    suffix = ""
    if isinstance(output, str | os.PathLike):
        check_output_file(Path(output), overwrite)
        suffix = extension(Path(output))
    elif requested == "xlsx":
        raise GraphpoolError(f"A workbook needs a file. Pass {option('output', 'results.xlsx')}.")
    if requested is None and suffix in (".parquet", ".tsv", ".xls"):
        raise GraphpoolError(f"Results cannot be {suffix}. End the file's name in .jsonl, .csv or .xlsx.")
    return requested or {".csv": "csv", ".xlsx": "xlsx"}.get(suffix, "jsonl")


def write_records(
    records: Iterable[dict[str, Any]], output: Output, file_format: str = "jsonl", like: dict[str, Any] | None = None
) -> None:
    """Write from the main process. The others still run through `records`, as they compute their share.

    A table has the columns of the record `like`, or else of the first.
    """

    def write(stream: IO[str]) -> None:
        if file_format == "csv":
            # Every text is quoted, so that a spreadsheet which splits on semicolons finds no formula inside one.
            writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
            writer.writerows(map(_as_literal, row) for row in _table_rows(records, like))
        else:
            stream.writelines(json.dumps(record) + "\n" for record in records)

    if not is_main_process():
        deque(records, maxlen=0)
    elif not isinstance(output, str | os.PathLike):
        write(output)
    else:
        path = Path(output)
        opener: Any = gzip.open if path.suffix.casefold() == ".gz" else open
        with whole_file(path) as partial:
            if file_format == "xlsx":
                from .workbook_writer import write_workbook

                with opener(partial, "wb") as stream:
                    write_workbook(_table_rows(records, like), stream)
            else:
                # Without a byte-order mark, Excel reads a CSV file in the system's code page.
                with opener(
                    partial, "wt", encoding="utf-8-sig" if file_format == "csv" else "utf-8", newline=""
                ) as stream:
                    write(stream)


def _table_rows(records: Iterable[dict[str, Any]], like: dict[str, Any] | None) -> Iterator[list[Any]]:
    """The header, then the cells of each record."""
    rows = map(flatten_record, records)
    if first := next(rows, None):
        yield (header := list(flatten_record(like) if like else first))
        for cells in chain([first], rows):
            values = map(cells.get, header)
            yield ["|".join(map(str, value)) if isinstance(value, list) else value for value in values]


def _as_literal(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA_START.match(value) and not _PLAIN_NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
