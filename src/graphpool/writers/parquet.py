"""Results as a Parquet file."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
from pyarrow import parquet

from .output_format import OutputFormat
from .table_rows import RecordTable

logger = logging.getLogger(__name__)

# A row group holds about this many values, which bounds the memory that writing takes.
_VALUES_PER_GROUP = 1 << 20
# A narrower row counts as this wide.
_MIN_ROW_WIDTH = 16

# The Arrow type of a column whose cells are all of one kind.
_ARROW_TYPES = {
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "str": pa.string(),
    "list of str": pa.list_(pa.string()),
    "list of int": pa.list_(pa.int64()),
    "list of float": pa.list_(pa.float64()),
}


class Parquet(OutputFormat):
    """Typed columns, in which lists stay lists. The records are read once for the types, and once to be written."""

    name = "parquet"
    extensions = (".parquet",)

    def write_file(self, table: RecordTable, file: BinaryIO) -> None:
        table = table.rereadable()
        columns, row_width = _survey(table.rows(keep_lists=True))
        for column in columns:
            if column.is_mixed:
                logger.warning(
                    f"A Parquet column has one type, and {column.name!r} has several, so it is written as text."
                )
        schema = pa.schema([(column.name, column.arrow_type) for column in columns])
        rows_per_group = _VALUES_PER_GROUP // max(row_width, _MIN_ROW_WIDTH) + 1

        rows = table.rows(keep_lists=True)
        next(rows, None)  # the header
        with parquet.ParquetWriter(file, schema) as writer:
            while group := list(islice(rows, rows_per_group)):
                cells_by_column = zip(*group, strict=True)
                arrays = [column.to_array(cells) for column, cells in zip(columns, cells_by_column, strict=True)]
                writer.write_table(pa.table(arrays, schema=schema))


@dataclass
class _Column:
    """A column's name, and the kinds of cells that were found in it."""

    name: str
    kinds: set[str] = field(default_factory=set)

    @property
    def is_mixed(self) -> bool:
        """Returns whether no one Arrow type holds all the cells, so that they must be written as text."""
        return len(self.kinds) > 1 or not self.kinds.issubset(_ARROW_TYPES)

    @property
    def arrow_type(self) -> pa.DataType:
        """Returns the type that the column has in the file."""
        if self.name == "embedding":
            return pa.list_(pa.float32())
        if self.is_mixed or not self.kinds:
            return pa.string()
        (kind,) = self.kinds
        return _ARROW_TYPES[kind]

    def to_array(self, cells: Sequence[object]) -> pa.Array:
        """Returns some of the column's cells as an array of its type."""
        if self.is_mixed and self.arrow_type == pa.string():
            cells = [_as_text(cell) for cell in cells]
        return pa.array(cells, self.arrow_type)


def _survey(rows: Iterator[list[object]]) -> tuple[list[_Column], int]:
    """Reads a header and its rows. Returns the columns, and the most values in a row, counting those in lists."""
    columns = [_Column(str(name)) for name in next(rows, [])]
    row_width = len(columns)
    for row in rows:
        values = sum(len(cell) if isinstance(cell, list) else 1 for cell in row)
        row_width = max(row_width, values)
        for column, cell in zip(columns, row, strict=True):
            column.kinds.update(_kinds_of(cell))
    return columns, row_width


def _kinds_of(cell: object) -> set[str]:
    """Returns the kinds of value in a cell, named as in `_ARROW_TYPES`. A missing value suits every type."""
    if cell is None:
        return set()
    if isinstance(cell, list):
        # An empty list is most often that of a text without labels.
        item_types = set(map(type, cell)) or {str}
        return {f"list of {item_type.__name__}" for item_type in item_types}
    if isinstance(cell, int) and abs(cell) >= 2**63:
        return {"int beyond 64 bits"}
    return {type(cell).__name__}


def _as_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return json.dumps(cell)
