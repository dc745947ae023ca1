"""Float16 arrays on disk, by key: appended as they come, memory-mapped, and checked when read.

Each writer appends to segments of its own, so processes and machines share a folder without locks. A segment is a
.vectors file, and an .index file with one record for each array.
"""

import logging
import mmap
import os
import uuid
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError

logger = logging.getLogger(__name__)


# The key, the array's offset and length in bytes, the checksum of the key and the array, and the seconds it took.
_RECORD = np.dtype([("key", "<i8", 2), ("offset", "<u8"), ("length", "<u8"), ("checksum", "<u4"), ("seconds", "<f4")])
_SEGMENT_BYTES = 256 << 20
# New entries are looked up in a dict, and join the sorted index once there are this many.
_MOST_UNSORTED = 100_000
_DEFAULT_GIGABYTES = 10
# This stands for a segment's number in the location of an array that could not be written.
_IN_MEMORY = -1
_NO_VALUES = np.zeros(0, np.float16)


class Entry(NamedTuple):
    """One array, with the seconds that it took to compute."""

    values: NDArray[np.float16]  # flat
    seconds: float
    location: tuple[int, int, int] = (0, 0, 0)  # the segment, the offset and the length in bytes, for `read`


def size_limit() -> float:
    """Returns the most bytes that the store keeps between runs."""
    gigabytes = os.environ.get("GRAPHPOOL_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return max(float(gigabytes), 0) * 1e9
    except ValueError:
        raise GraphpoolError(f"GRAPHPOOL_CACHE_GB takes a number of gigabytes, or 0, not {gigabytes!r}.") from None


class VectorStore:
    """Holds the arrays of one encoder and one way of reading, which `name` stands for."""

    def __init__(self, cache: Path, name: str) -> None:
        self._folder = cache / "vectors" / name
        self._limit = size_limit()
        self._segment_numbers: dict[Path, int] = {}
        self._segment_paths: list[Path] = []
        self._mapped: dict[Path, mmap.mmap] = {}
        self._added: dict[bytes, Entry] = {}  # since the index was read, without their values
        self._in_memory: dict[bytes, Entry] = {}
        self._unsaved: list[NDArray[np.float16]] = []
        self._is_writable = self._limit > 0
        self._segment: Path | None = None
        self.refresh()

    def refresh(self) -> None:
        """Reads the indexes again, to learn what other processes have added."""
        records = [np.zeros(0, _RECORD)]
        segments = [np.zeros(0, np.int32)]
        indexes = self._folder.glob("*.index") if self._limit else ()
        for index in indexes:
            with suppress(OSError):
                content = index.read_bytes()
                # A killed run may have left half a record.
                records.append(np.frombuffer(content, _RECORD, len(content) // _RECORD.itemsize))
                segments.append(np.full(len(records[-1]), self._number(index.with_suffix(".vectors")), np.int32))
        joined = np.concatenate(records)
        # Records are found by the first half of their key, and the checksum covers the rest.
        order = joined["key"][:, 0].argsort()
        self._records = joined[order]
        self._segments = np.concatenate(segments)[order]
        self._keys = self._records["key"][:, 0].copy()
        self._added = {}

    def get(self, key: bytes) -> Entry | None:
        """Returns the entry of a key, or None if its array is absent or damaged."""
        added = self._added.get(key)
        if added is not None:
            with suppress(OSError, ValueError):
                return added._replace(values=self.read(added.location))
        first_half = int.from_bytes(key[:8], "little", signed=True)
        for index in range(self._keys.searchsorted(first_half), self._keys.searchsorted(first_half, "right")):
            _, offset, length, checksum, seconds = self._records[index].item()
            location = (int(self._segments[index]), offset, length)
            with suppress(OSError, ValueError, OverflowError):
                values = self.read(location)
                if zlib.crc32(values.data, zlib.crc32(key)) == checksum:
                    return Entry(values, seconds, location)
        return self._in_memory.get(key)

    def read(self, location: Sequence[int]) -> NDArray[np.float16]:
        """Returns the values of an entry that `get` has checked."""
        segment, offset, length = location
        if segment == _IN_MEMORY:
            return self._unsaved[offset]
        return np.frombuffer(self._map(self._segment_paths[segment], offset + length), "<f2", length // 2, offset)

    def put(self, key: bytes, entry: Entry) -> None:
        """Stores an entry on disk or, where that cannot be done, in memory."""
        if self._is_writable:
            try:
                self._append(key, entry.values.astype("<f2").tobytes(), entry.seconds)
                return
            except OSError as error:
                self._is_writable = False
                logger.warning(
                    f"Cannot write to {self._folder} ({error.strerror}), so this run's vectors stay in memory."
                )
        self._in_memory[key] = entry._replace(location=(_IN_MEMORY, len(self._unsaved), entry.values.nbytes))
        self._unsaved.append(entry.values)

    def trim(self) -> None:
        """Removes the segments that were used longest ago, apart from this run's, until the store fits its limit."""
        if not self._limit:
            return
        with suppress(OSError):
            found = {path: path.stat() for path in self._folder.parent.glob("*/*.vectors")}
            excess = sum(status.st_size for status in found.values()) - self._limit
            for path in sorted(found.keys() - self._mapped.keys(), key=lambda path: found[path].st_mtime):
                # Windows refuses to remove what another process has mapped.
                with suppress(PermissionError):
                    if excess > 0:
                        path.unlink(missing_ok=True)
                        path.with_suffix(".index").unlink(missing_ok=True)
                        excess -= found[path].st_size

    def _append(self, key: bytes, content: bytes, seconds: float) -> None:
        if self._segment is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._segment = self._folder / f"{uuid.uuid4().hex}.vectors"
        segment = self._segment
        with segment.open("ab") as file:
            offset = file.tell()
            file.write(content)
        record = np.frombuffer(key, "<i8"), offset, len(content), zlib.crc32(content, zlib.crc32(key)), seconds
        with segment.with_suffix(".index").open("ab") as file:
            file.write(np.array(record, _RECORD).tobytes())
        self._added[key] = Entry(_NO_VALUES, seconds, (self._number(segment), offset, len(content)))
        if offset + len(content) >= min(_SEGMENT_BYTES, self._limit / 8):
            self._segment = None
        if len(self._added) > max(_MOST_UNSORTED, len(self._keys) // 8):
            self.refresh()

    def _number(self, segment: Path) -> int:
        if segment not in self._segment_numbers:
            self._segment_numbers[segment] = len(self._segment_paths)
            self._segment_paths.append(segment)
        return self._segment_numbers[segment]

    def _map(self, segment: Path, size: int) -> mmap.mmap:
        if segment not in self._mapped or len(self._mapped[segment]) < size:
            with segment.open("rb") as file:
                # Copy-on-write, as torch takes no read-only array.
                self._mapped[segment] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            with suppress(OSError):
                segment.touch()
        return self._mapped[segment]
