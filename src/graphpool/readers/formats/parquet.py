"""Reads Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from ...configuration.errors import GraphpoolError
from ..arrow_tables import BATCH_ROWS, arrow_table
from ..pieces import RowsInPieces
from ..raw_file import RawFile, check_expansion
from ..reading import Reading
from ..table import Row, Table
from .base import FileClues, TableFormat

# Each piece reads the file's footer anew, so small row groups are joined until they reach one of these sizes.
_ROWS_IN_PIECE = 4096
_BYTES_IN_PIECE = 4 << 20
# The footer grows with the number of row groups, so a file that has very many is divided no further than this.
_MOST_PIECES = 256


class Parquet(TableFormat):
    """A Parquet file, read a few rows at a time. Its pieces are its row groups."""

    name = "parquet"
    extensions = (".parquet",)
    signatures = (b"PAR1",)

    def has_signature(self, clues: FileClues) -> bool:
        # A text could start with the same four letters, but it would hold no zero bytes.
        return super().has_signature(clues) and (clues.extension in self.extensions or b"\0" in clues.head)

    def read(self, raw: RawFile, reading: Reading) -> Table:
        stored_bytes = raw.size()
        # By the first row group of each piece. The stated sizes do not count the repeats of a dictionary's values.
        expanded_bytes: dict[int, int] = {}

        def batches(groups: range) -> Iterator[pa.RecordBatch]:
            expanded_bytes[groups.start] = 0
            with _opened(raw) as file:
                for batch in file.iter_batches(BATCH_ROWS, row_groups=list(groups)):
                    expanded_bytes[groups.start] += batch.nbytes
                    check_expansion(raw.name, stored_bytes, sum(expanded_bytes.values()))
                    yield batch

        def rows(groups: range, first_number: int) -> Iterator[Row]:
            piece = arrow_table(raw.name, schema, partial(batches, groups))
            for number, row in enumerate(piece.rows(), start=first_number):
                yield Row(f"{raw.name}, row {number}", row.cells, number)

        with _opened(raw) as file:
            all_groups = range(file.num_row_groups)
            stated_bytes = sum(file.metadata.row_group(index).total_byte_size for index in all_groups)
            check_expansion(raw.name, stored_bytes, stated_bytes)
            schema = file.schema_arrow
            table = arrow_table(raw.name, schema, partial(batches, all_groups))
            pieces = [partial(rows, groups, first_number) for groups, first_number in _divide(file.metadata)]
        return replace(table, rows=RowsInPieces(pieces)) if len(pieces) > 1 else table


def _divide(metadata: FileMetaData) -> Iterator[tuple[range, int]]:
    """Yields the row groups of each piece, and the number of its first row."""
    first_group = 0
    first_number = 1
    rows = 0
    size = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        rows += group.num_rows
        size += group.total_byte_size
        is_full = (rows >= _ROWS_IN_PIECE or size >= _BYTES_IN_PIECE) and rows * _MOST_PIECES >= metadata.num_rows
        if is_full or index == metadata.num_row_groups - 1:
            yield range(first_group, index + 1), first_number
            first_group = index + 1
            first_number += rows
            rows = 0
            size = 0


@contextmanager
def _opened(raw: RawFile) -> Iterator[ParquetFile]:
    try:
        with raw.open() as stream:
            yield ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
    except (pa.ArrowException, OSError) as error:
        raise GraphpoolError(f"{raw.name} is a damaged Parquet file ({error}). Copy or export it again.") from error
