"""Records as JSON Lines or CSV, on standard output or in a file."""

import csv
import gzip
import json
import os
import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, TextIO

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..readers.file_kinds import extension
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, whole_file
from ..task import flatten_record

_RESULT_KEYS = ("label", "labels", "score", "scores", "spans", "explained_label", "embedding")
# What a spreadsheet takes for the start of a formula, with the full-width forms that some locales accept.
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


Output = str | os.PathLike[str] | TextIO


def choose_format(output: Output | None, requested: str | None, overwrite: bool) -> str:
    """Also refuses a file that may not be written."""
    if requested not in (None, "jsonl", "csv"):
        raise GraphpoolError(f"There is no format {requested!r}. Choose jsonl or csv.")
    suffix = ""
    if isinstance(output, str | os.PathLike):
        check_output_file(Path(output), overwrite)
        suffix = extension(Path(output))
    if requested is None and suffix in (".xlsx", ".parquet", ".tsv"):
        raise GraphpoolError(f"Results are JSON Lines or CSV, not {suffix}. End the file's name in .jsonl or .csv.")
    return requested or ("csv" if suffix == ".csv" else "jsonl")


def write_records(records: Iterable[dict[str, Any]], output: Output, file_format: str = "jsonl") -> None:
    """Write from the main process. The others still run through `records`, as they compute their share."""
    write = _write_csv if file_format == "csv" else _write_json_lines
    if not is_main_process():
        deque(records, maxlen=0)
    elif not isinstance(output, str | os.PathLike):
        write(records, output)
    else:
        path = Path(output)
        # Without a byte-order mark, Excel reads a CSV file in the system's code page.
        encoding = "utf-8-sig" if file_format == "csv" else "utf-8"
        opener: Any = gzip.open if path.suffix.casefold() == ".gz" else open
        with whole_file(path) as partial, opener(partial, "wt", encoding=encoding, newline="") as stream:
            write(records, stream)


def _write_json_lines(records: Iterable[dict[str, Any]], stream: IO[str]) -> None:
    for record in records:
        stream.write(json.dumps(record) + "\n")


def _write_csv(records: Iterable[dict[str, Any]], stream: IO[str]) -> None:
    # Every text is quoted, so that a spreadsheet which splits on semicolons finds no formula inside one.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for index, record in enumerate(records):
        cells = flatten_record(record)
        cells |= {f"embedding:{number}": value for number, value in enumerate(cells.pop("embedding", ()))}
        cells = {key: "|".join(map(str, value)) if isinstance(value, list) else value for key, value in cells.items()}
        if index == 0:
            writer.writerow(map(_as_literal, cells))
        writer.writerow(map(_as_literal, cells.values()))


def _as_literal(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA_START.match(value) and not _PLAIN_NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def with_id(record: dict[str, Any], example: Example, id_column: str | None) -> dict[str, Any]:
    if id_column is None:
        return record
    return {"id" if id_column in (*_RESULT_KEYS, *record) else id_column: example.id, **record}
