"""Reads Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from ...configuration.errors import GraphpoolError
from ..arrow_tables import BATCH_ROWS, arrow_table
from ..raw_file import RawFile, check_expansion
from ..reading import Reading
from ..table import Table
from .base import FileClues, TableFormat


class Parquet(TableFormat):
    """A Parquet file, read a few rows at a time."""

    name = "parquet"
    extensions = (".parquet",)
    signatures = (b"PAR1",)

    def has_signature(self, clues: FileClues) -> bool:
        # A text could start with the same four letters, but it would hold no zero bytes.
        return super().has_signature(clues) and (clues.extension in self.extensions or b"\0" in clues.head)

    def read(self, raw: RawFile, reading: Reading) -> Table:
        stored_bytes = raw.size()

        def batches() -> Iterator[pa.RecordBatch]:
            expanded_bytes = 0
            with _opened(raw) as file:
                for batch in file.iter_batches(BATCH_ROWS):
                    # The stated sizes do not count the repeats of a dictionary's values.
                    expanded_bytes += batch.nbytes
                    check_expansion(raw.name, stored_bytes, expanded_bytes)
                    yield batch

        with _opened(raw) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            check_expansion(raw.name, stored_bytes, sum(group.total_byte_size for group in groups))
            return arrow_table(raw.name, file.schema_arrow, batches)


@contextmanager
def _opened(raw: RawFile) -> Iterator[ParquetFile]:
    try:
        with raw.open() as stream:
            yield ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
    except (pa.ArrowException, OSError) as error:
        raise GraphpoolError(f"{raw.name} is a damaged Parquet file ({error}). Copy or export it again.") from error
