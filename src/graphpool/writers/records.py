"""Records as JSON Lines, CSV, a workbook or Parquet, on standard output or in a file."""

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
from ..readers.formats import extension
from ..runtime.messages import option
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, whole_file
from .parquet import write_parquet
from .table_rows import flatten_record

# What a spreadsheet takes for the start of a formula, with the full-width forms that some locales accept.
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")
_FORMATS = ("jsonl", "csv", "xlsx", "parquet")

Output = str | os.PathLike[str] | TextIO


def choose_format(output: Output | None, requested: str | None, overwrite: bool) -> str:
    """Also refuses a file that may not be written."""
    if requested not in (None, *_FORMATS):
        raise GraphpoolError(f"There is no format {requested!r}. Choose from {', '.join(_FORMATS)}.")
    suffix = ""
    if isinstance(output, str | os.PathLike):
        check_output_file(Path(output), overwrite)
        suffix = extension(Path(output))[1:]
    elif requested in ("xlsx", "parquet"):
        raise GraphpoolError(f"{requested} needs a file. Pass {option('output', f'results.{requested}')}.")
    if requested is None and suffix in ("tsv", "xls"):
        raise GraphpoolError(f"Results cannot be .{suffix}. End the file's name in one of {', '.join(_FORMATS)}.")
    return requested or (suffix if suffix in _FORMATS else "jsonl")


def write_records(
    records: Iterable[dict[str, Any]],
    output: Output,
    file_format: str = "jsonl",
    like: dict[str, Any] | None = None,
    ranked: bool = False,
) -> None:
    """Write from the main process. The others still run through `records`, as they compute their share.

    A table has the columns of the record `like`, or else of the first. `ranked` is as in `flatten_record`.
    """

    def table(keep_lists: bool = False) -> Iterator[list[Any]]:
        """The header, then the cells of each record."""
        rows = (flatten_record(one, ranked, keep_lists) for one in chain([like] if like else [], records))
        if first := next(rows, None):
            yield (header := list(first))
            yield from (list(map(cells.get, header)) for cells in chain([first] * (not like), rows))

    def write(stream: IO[str]) -> None:
        if file_format == "csv":
            # Every text is quoted, so that a spreadsheet which splits on semicolons finds no formula inside one.
            writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
            writer.writerows(map(_as_literal, row) for row in table())
        else:
            stream.writelines(json.dumps(record) + "\n" for record in records)

    if not is_main_process():
        deque(records, maxlen=0)
    elif not isinstance(output, str | os.PathLike):
        write(output)
    else:
        opener: Any = gzip.open if Path(output).suffix.casefold() == ".gz" else open
        # Without a byte-order mark, Excel reads a CSV file in the system's code page.
        as_text = {"mode": "wt", "encoding": "utf-8-sig" if file_format == "csv" else "utf-8", "newline": ""}
        is_text = file_format in ("jsonl", "csv")
        with whole_file(Path(output)) as path, opener(path, **(as_text if is_text else {"mode": "wb"})) as stream:
            if is_text:
                write(stream)
            elif file_format == "xlsx":
                from .workbook import write_workbook

                write_workbook(table(), stream)
            else:
                # They are read twice.
                records = list(records) if isinstance(records, Iterator) else records
                write_parquet(lambda: table(keep_lists=True), stream)


def _as_literal(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA_START.match(value) and not _PLAIN_NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
