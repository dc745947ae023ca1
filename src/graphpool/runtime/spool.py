"""Large data in nameless temporary files. They are read through memory maps, so they take no memory of their own."""

import mmap
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .storage import temporary_write_failed


class Spool:
    """A flat array on disk. All appending must come before the first read.

    Attributes:
        size: The number of values appended so far.
    """

    def __init__(self, dtype: DTypeLike = np.uint8) -> None:
        self._dtype = np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._mapped: mmap.mmap | bytearray | None = None
        self.size = 0

    def __del__(self) -> None:
        with suppress(OSError):
            self._file.close()

    def append(self, values: ArrayLike) -> None:
        """Adds values of any shape at the end, flattened."""
        flat = np.ascontiguousarray(values, self._dtype).ravel()
        try:
            self._file.write(flat.data)
            self._file.flush()
        except OSError as error:
            raise temporary_write_failed(error) from error
        self.size += len(flat)

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Returns the values [stop - start] without copying them. By default, it returns them all."""
        if self._mapped is None:
            # An empty file cannot be mapped.
            self._mapped = mmap.mmap(self._file.fileno(), 0) if self.size else bytearray()
        if stop is None:
            stop = self.size
        return np.frombuffer(self._mapped, self._dtype, count=stop - start, offset=start * self._dtype.itemsize)


def mapped_table(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Returns the batches as a table that lies on disk. There must be at least one batch."""
    spool = Spool()
    starts = []
    schema = None
    for batch in batches:
        starts.append(spool.size)
        spool.append(np.frombuffer(batch.serialize(), np.uint8))
        schema = batch.schema
    content = pa.py_buffer(spool.read())
    return pa.Table.from_batches([pa.ipc.read_record_batch(content[start:], schema) for start in starts])


def filtered(table: pa.Table, kept: NDArray[np.bool_]) -> pa.Table:
    """Returns the rows that kept [rows] marks, on disk. Arrow's own `filter` would bring them all into memory."""
    batches = table.to_batches()
    batch_ends = np.cumsum([len(batch) for batch in batches])
    masks = np.split(kept, batch_ends[:-1])
    return mapped_table(batch.filter(mask) for batch, mask in zip(batches, masks, strict=True))
