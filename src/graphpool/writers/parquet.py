"""Rows as a Parquet file."""

import json
import logging
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from pyarrow import parquet

logger = logging.getLogger(__name__)

_CELLS_IN_GROUP = 1 << 20
_TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "str": pa.string()}
_TYPES |= {"list of str": pa.list_(pa.string()), "list of int": pa.list_(pa.int64())}
_TYPES |= {"list of float": pa.list_(pa.float64())}


def write_parquet(table: Callable[[], Iterator[list[Any]]], stream: IO[bytes]) -> None:
    """`table` gives the header and then the rows. They are read once for the columns' types, and once to be written."""
    header = next(rows := table(), [])
    kinds: list[set[str]] = [set() for _ in header]
    width = len(header)
    for row in rows:
        width = max(width, sum(len(cell) if isinstance(cell, list) else 1 for cell in row))
        for found, cell in zip(kinds, row, strict=True):
            found.update(_kinds(cell))
    types = [_TYPES.get("+".join(found or ["str"])) for found in kinds]
    for name in (name for name, kind in zip(header, types, strict=True) if kind is None):
        logger.warning(f"A Parquet column has one type, and {name!r} has several, so it is written as text.")
    types = [pa.list_(pa.float32()) if name == "embedding" else kind for name, kind in zip(header, types, strict=True)]
    schema, rows = (
        pa.schema(zip(header, (kind or pa.string() for kind in types), strict=True)),
        islice(table(), 1, None),
    )
    with parquet.ParquetWriter(stream, schema) as writer:
        while some := list(islice(rows, _CELLS_IN_GROUP // max(width, 16) + 1)):
            columns = zip(zip(*some, strict=True), types, strict=True)
            writer.write_table(
                pa.table(
                    [pa.array(cells if kind else map(_text, cells), kind or pa.string()) for cells, kind in columns],
                    schema=schema,
                )
            )


def _kinds(cell: Any) -> set[str]:
    if isinstance(cell, list):
        return {f"list of {kind.__name__}" for kind in set(map(type, cell)) or [str]}
    return set() if cell is None else {"huge" if type(cell) is int and abs(cell) >> 63 else type(cell).__name__}


def _text(cell: Any) -> str | None:
    return cell if isinstance(cell, str | None) else json.dumps(cell)
