"""Large data in nameless temporary files, which are read through memory maps and so take no memory of their own."""

import mmap
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from .storage import write_failed


class Spool:
    """An array that is first appended to, and then read."""

    def __init__(self, dtype: DTypeLike = np.uint8) -> None:
        self._dtype, self._file = np.dtype(dtype), tempfile.TemporaryFile()  # noqa: SIM115
        self._mapped: Any = None
        self.size = 0

    def __del__(self) -> None:
        with suppress(OSError):
            self._file.close()

    def append(self, values: Any) -> None:
        flat = np.ascontiguousarray(values, self._dtype).ravel()
        try:
            self._file.write(flat.data)
            self._file.flush()
        except OSError as error:
            raise write_failed(Path(tempfile.gettempdir()), error, "try again; TMPDIR names another folder") from error
        self.size += len(flat)

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        if self._mapped is None:
            self._mapped = mmap.mmap(self._file.fileno(), 0) if self.size else bytearray()
        count = (self.size if stop is None else stop) - start
        return np.frombuffer(self._mapped, self._dtype, count, start * self._dtype.itemsize)


def mapped_table(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """There must be at least one batch."""
    spool, ends, schema = Spool(), [0], None
    for batch in batches:
        spool.append(np.frombuffer(batch.serialize(), np.uint8))
        ends.append(spool.size)
        schema = batch.schema
    content = pa.py_buffer(spool.read())
    return pa.Table.from_batches([pa.ipc.read_record_batch(content[start:], schema) for start in ends[:-1]])


def filtered(table: pa.Table, kept: NDArray[np.bool_]) -> pa.Table:
    """The rows that kept [rows] marks. Arrow's own `filter` would bring them all into memory."""
    batches = table.to_batches()
    masks = np.split(kept, np.cumsum([len(batch) for batch in batches])[:-1])
    return mapped_table(batch.filter(mask) for batch, mask in zip(batches, masks, strict=True))
