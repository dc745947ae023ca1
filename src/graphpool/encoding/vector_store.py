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
_SEGMENT_BYTES, _MOST_UNSORTED = 256 << 20, 100_000
_DEFAULT_GIGABYTES = 10
_IN_MEMORY, _NO_VALUES = -1, np.zeros(0, np.float16)


class Entry(NamedTuple):
    values: NDArray[np.float16]  # flat
    seconds: float
    location: tuple[int, int, int] = (0, 0, 0)  # for `read`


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
        self._paths: dict[Path, int] = {}
        self._numbered: list[Path] = []
        self._mapped: dict[Path, mmap.mmap] = {}
        self._added: dict[bytes, Entry] = {}  # since the index was read, without their values
        self._in_memory: dict[bytes, Entry] = {}
        self._unsaved: list[NDArray[np.float16]] = []
        self._is_writable = self._limit > 0
        self._segment: Path | None = None
        self.refresh()

    def refresh(self) -> None:
        """Learn what other processes have added."""
        records, segments = [np.zeros(0, _RECORD)], [np.zeros(0, np.int32)]
        for index in self._folder.glob("*.index") if self._limit else ():
            with suppress(OSError):
                content = index.read_bytes()
                # A killed run may have left half a record.
                records.append(np.frombuffer(content, _RECORD, len(content) // _RECORD.itemsize))
                segments.append(np.full(len(records[-1]), self._number(index.with_suffix(".vectors")), np.int32))
        order = (joined := np.concatenate(records))["key"][:, 0].argsort()
        self._records, self._segments = joined[order], np.concatenate(segments)[order]
        self._keys, self._added = self._records["key"][:, 0].copy(), {}

    def get(self, key: bytes) -> Entry | None:
        """None for an array that is absent or damaged."""
        if added := self._added.get(key):
            with suppress(OSError, ValueError):
                return added._replace(values=self.read(added.location))
        start = int.from_bytes(key[:8], "little", signed=True)
        for index in range(self._keys.searchsorted(start), self._keys.searchsorted(start, "right")):
            _, offset, length, expected, seconds = self._records[index].item()
            with suppress(OSError, ValueError, OverflowError):
                values = self.read(location := (int(self._segments[index]), offset, length))
                if zlib.crc32(values.data, zlib.crc32(key)) == expected:
                    return Entry(values, seconds, location)
        return self._in_memory.get(key)

    def read(self, location: Sequence[int]) -> NDArray[np.float16]:
        """The values of an entry that `get` has checked."""
        segment, offset, length = location
        if segment == _IN_MEMORY:
            return self._unsaved[offset]
        return np.frombuffer(self._map(self._numbered[segment], offset + length), "<f2", length // 2, offset)

    def put(self, key: bytes, entry: Entry) -> None:
        try:
            if self._is_writable:
                return self._append(key, entry.values.astype("<f2").tobytes(), entry.seconds)
        except OSError as error:
            self._is_writable = False
            logger.warning(f"Cannot write to {self._folder} ({error.strerror}), so this run's vectors stay in memory.")
        self._in_memory[key] = entry._replace(location=(_IN_MEMORY, len(self._unsaved), entry.values.nbytes))
        self._unsaved.append(entry.values)
        return None

    def trim(self) -> None:
        """Remove the segments that were used longest ago, apart from this run's, until the store fits its limit."""
        with suppress(OSError):
            found = {path: path.stat() for path in self._folder.parent.glob("*/*.vectors") if self._limit}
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
        if segment not in self._paths:
            self._paths[segment] = len(self._numbered)
            self._numbered.append(segment)
        return self._paths[segment]

    def _map(self, segment: Path, size: int) -> mmap.mmap:
        if segment not in self._mapped or len(self._mapped[segment]) < size:
            with segment.open("rb") as file:
                # Copy-on-write, as torch takes no read-only array.
                self._mapped[segment] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            with suppress(OSError):
                segment.touch()
        return self._mapped[segment]
