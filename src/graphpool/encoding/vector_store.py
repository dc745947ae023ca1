"""Float16 arrays on disk, by key: appended as they come, memory-mapped, and checked when read.

Each writer appends to segments of its own, so processes and machines share a folder without locks. A segment is a
.vectors file, and an .index file with one record for each array.
"""

import logging
import mmap
import os
import struct
import uuid
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError

logger = logging.getLogger(__name__)


# The key, the array's offset and length in bytes, the checksum of the key and the array, and the seconds it took.
_RECORD = struct.Struct("<16sQQIf")
_SEGMENT_BYTES = 256 << 20
_DEFAULT_GIGABYTES = 10


class Entry(NamedTuple):
    values: NDArray[np.float16]  # flat
    seconds: float


def size_limit() -> float:
    """The most bytes that the store keeps between runs."""
    gigabytes = os.environ.get("GRAPHPOOL_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return max(float(gigabytes), 0) * 1e9
    except ValueError:
        raise GraphpoolError(f"GRAPHPOOL_CACHE_GB takes a number of gigabytes, or 0, not {gigabytes!r}.") from None


class VectorStore:
    """The arrays of one encoder and one way of reading, which `name` stands for."""

    def __init__(self, cache: Path, name: str) -> None:
        self._folder, self._limit = cache / "vectors" / name, size_limit()
        self._records: dict[bytes, list[tuple[Path, int, int, int, float]]] = {}
        self._mapped: dict[Path, mmap.mmap] = {}
        self._in_memory: dict[bytes, Entry] = {}
        self._is_writable = self._limit > 0
        self._segment: Path | None = None
        self.refresh()

    def refresh(self) -> None:
        """Learn what other processes have added."""
        self._records = {}
        for index in self._folder.glob("*.index") if self._limit else ():
            with suppress(OSError):
                content = index.read_bytes()
                # A killed run may have left half a record.
                segment = index.with_suffix(".vectors")
                for record in _RECORD.iter_unpack(content[: len(content) - len(content) % _RECORD.size]):
                    self._records.setdefault(record[0], []).append((segment, *record[1:]))

    def get(self, key: bytes) -> Entry | None:
        """None for an array that is absent or damaged."""
        for segment, offset, length, expected, seconds in self._records.get(key, ()):
            with suppress(OSError, ValueError):
                content = memoryview(self._map(segment, offset + length))[offset : offset + length]
                if zlib.crc32(content, zlib.crc32(key)) == expected:
                    return Entry(np.frombuffer(content, dtype="<f2"), seconds)
        return self._in_memory.get(key)

    def put(self, key: bytes, entry: Entry) -> None:
        try:
            if self._is_writable:
                return self._append(key, entry.values.astype("<f2").tobytes(), entry.seconds)
        except OSError as error:
            self._is_writable = False
            logger.warning(f"Cannot write to {self._folder} ({error.strerror}), so this run's vectors stay in memory.")
        self._in_memory[key] = entry
        return None

    def trim(self) -> None:
        """Remove the segments that were used longest ago, apart from this run's, until the store fits its limit."""
        with suppress(OSError):
            found = {path: path.stat() for path in self._folder.parent.glob("*/*.vectors") if self._limit}
            excess = sum(status.st_size for status in found.values()) - self._limit
            for path in sorted(found.keys() - self._mapped.keys(), key=lambda path: found[path].st_mtime):
                if excess > 0:
                    path.with_suffix(".index").unlink(missing_ok=True)
                    path.unlink(missing_ok=True)
                    excess -= found[path].st_size

    def _append(self, key: bytes, content: bytes, seconds: float) -> None:
        if self._segment is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._segment = self._folder / f"{uuid.uuid4().hex}.vectors"
        segment = self._segment
        with segment.open("ab") as file:
            record = file.tell(), len(content), zlib.crc32(content, zlib.crc32(key)), seconds
            file.write(content)
        with segment.with_suffix(".index").open("ab") as file:
            file.write(_RECORD.pack(key, *record))
        self._records.setdefault(key, []).append((segment, *record))
        if record[0] + len(content) >= min(_SEGMENT_BYTES, self._limit / 8):
            self._segment = None

    def _map(self, segment: Path, size: int) -> mmap.mmap:
        if segment not in self._mapped or len(self._mapped[segment]) < size:
            with segment.open("rb") as file:
                # Copy-on-write, as torch takes no read-only array.
                self._mapped[segment] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            with suppress(OSError):
                segment.touch()
        return self._mapped[segment]
