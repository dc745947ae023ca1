"""Records as JSON Lines or CSV, on standard output or in a file."""

import csv
import gzip
import json
import re
import sys
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from ..configuration.errors import GraphpoolError
from ..data.files import extension
from ..processes import is_main_process
from ..storage import whole_file

# What a spreadsheet takes for the start of a formula, with the full-width forms that some locales accept.
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def choose_format(path: Path | None, requested: str | None) -> str:
    suffix = "" if path is None else extension(path)
    if requested is None and suffix in (".xlsx", ".parquet", ".tsv"):
        raise GraphpoolError(f"Results are JSON Lines or CSV, not {suffix}. End the file's name in .jsonl or .csv.")
    return requested or ("csv" if suffix == ".csv" else "jsonl")


def write_records(records: Iterable[dict[str, Any]], path: Path | None, file_format: str = "jsonl") -> None:
    """Write from the main process. The others still run through `records`, as they compute their share."""
    write = _write_csv if file_format == "csv" else _write_json_lines
    if not is_main_process():
        deque(records, maxlen=0)
    elif path is None:
        write(records, sys.stdout)
    else:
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
        cells = {key: "|".join(map(str, value)) if isinstance(value, list) else value for key, value in record.items()}
        cells.pop("scores", None)
        cells |= {f"score:{label}": score for label, score in record.get("scores", {}).items()}
        if index == 0:
            writer.writerow(map(_as_literal, cells))
        writer.writerow(map(_as_literal, cells.values()))


def _as_literal(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA_START.match(value) and not _PLAIN_NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
