"""Float16 arrays on disk, by key: appended as they come, memory-mapped, and checked when read.

Each writer appends to segments of its own, so processes and machines share a folder without locks. A segment is a
.vectors file, and an .index file with one record for each array.

Any process may remove any segment to keep the folder within its limit. So a run holds on to the segments that it uses:
the one that it writes is open, and the others are mapped. The system keeps their content until the run ends.
"""

import logging
import mmap
import os
import uuid
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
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


def _map(segment: Path) -> NDArray[np.uint8]:
    """Returns a file's bytes, mapped copy-on-write. Python's mmap would keep the file open, and macOS allows 256."""
    try:
        return torch.from_file(str(segment), shared=False, size=segment.stat().st_size, dtype=torch.uint8).numpy()
    except RuntimeError as error:
        raise OSError(f"Cannot map {segment}.") from error


def _close_quietly(files: ExitStack) -> None:
    # Closing tries again to write what a full disk has refused.
    with suppress(OSError):
        files.close()


class _OpenSegment:
    """The segment that a run appends to."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{uuid.uuid4().hex}.vectors"
        self.size = 0
        files = ExitStack()
        self.close = weakref.finalize(self, _close_quietly, files)
        self._vectors = files.enter_context(self.path.open("x+b"))
        self._index = files.enter_context(self.path.with_suffix(".index").open("xb"))

    def append(self, key: bytes, content: bytes, seconds: float) -> bytes:
        """Writes an array and then its record, and returns the record."""
        fields = np.frombuffer(key, "<i8"), self.size, len(content), zlib.crc32(content, zlib.crc32(key)), seconds
        record = np.array(fields, _RECORD).tobytes()
        for file, part in ((self._vectors, content), (self._index, record)):
            file.write(part)
            file.flush()
        self.size += len(content)
        return record

    def map(self) -> NDArray[np.uint8]:
        """Returns the bytes so far, even if another process has removed the file."""
        try:
            return _map(self.path)
        except OSError:
            return np.frombuffer(mmap.mmap(self._vectors.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)


class VectorStore:
    """Holds the arrays of one encoder and one way of reading, which `name` stands for."""

    def __init__(self, cache: Path, name: str) -> None:
        self._folder = cache / "vectors" / name
        self._limit = size_limit()
        self._segment_numbers: dict[Path, int] = {}
        self._segment_paths: list[Path] = []
        self._mapped: dict[Path, NDArray[np.uint8]] = {}
        self._written: set[int] = set()  # the numbers of this run's own segments
        self._records = np.zeros(0, _RECORD)
        self._segments = np.zeros(0, np.int32)  # the number of each record's segment
        self._added: dict[bytes, tuple[int, bytes]] = {}  # the segment and the record of each key since the last sort
        self._in_memory: dict[bytes, Entry] = {}
        self._unsaved: list[NDArray[np.float16]] = []
        self._is_writable = self._limit > 0
        self._open: _OpenSegment | None = None
        self.refresh()

    def refresh(self) -> None:
        """Reads the indexes again, to learn what other processes have added."""
        # This run's own records come from memory, as another process may have removed their files.
        is_own = np.isin(self._segments, list(self._written))
        added = self._added.values()
        records = [self._records[is_own], np.frombuffer(b"".join(record for _, record in added), _RECORD)]
        segments = [self._segments[is_own], np.array([segment for segment, _ in added], np.int32)]
        indexes = self._folder.glob("*.index") if self._limit else ()
        for index in indexes:
            number = self._number(index.with_suffix(".vectors"))
            if number in self._written:
                continue
            with suppress(OSError):
                content = index.read_bytes()
                # A killed run may have left half a record.
                records.append(np.frombuffer(content, _RECORD, len(content) // _RECORD.itemsize))
                segments.append(np.full(len(records[-1]), number, np.int32))
        joined = np.concatenate(records)
        # Records are found by the first half of their key, and the checksum covers the rest.
        order = joined["key"][:, 0].argsort()
        self._records = joined[order]
        self._segments = np.concatenate(segments)[order]
        self._keys = self._records["key"][:, 0].copy()
        self._added = {}

    def get(self, key: bytes) -> Entry | None:
        """Returns the entry of a key, or None if its array is absent or damaged."""
        for segment, record in self._candidates(key):
            _, offset, length, checksum, seconds = record.item()
            location = (segment, offset, length)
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
        return np.frombuffer(self._bytes_of(self._segment_paths[segment], offset + length), "<f2", length // 2, offset)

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

    def _candidates(self, key: bytes) -> Iterator[tuple[int, np.void]]:
        """Yields the segment and the record of each array that may be the key's."""
        if key in self._added:
            segment, record = self._added[key]
            yield segment, np.frombuffer(record, _RECORD)[0]
        first_half = int.from_bytes(key[:8], "little", signed=True)
        for index in range(self._keys.searchsorted(first_half), self._keys.searchsorted(first_half, "right")):
            yield int(self._segments[index]), self._records[index]

    def _append(self, key: bytes, content: bytes, seconds: float) -> None:
        if self._open is None:
            self._open = _OpenSegment(self._folder)
        segment = self._open
        number = self._number(segment.path)
        self._written.add(number)
        self._added[key] = number, segment.append(key, content, seconds)
        if segment.size >= min(_SEGMENT_BYTES, self._limit / 8):
            self._mapped[segment.path] = segment.map()
            segment.close()
            self._open = None
        if len(self._added) > max(_MOST_UNSORTED, len(self._keys) // 8):
            self.refresh()

    def _number(self, segment: Path) -> int:
        if segment not in self._segment_numbers:
            self._segment_numbers[segment] = len(self._segment_paths)
            self._segment_paths.append(segment)
        return self._segment_numbers[segment]

    def _bytes_of(self, segment: Path, least_size: int) -> NDArray[np.uint8]:
        """Returns a segment's bytes. It is mapped again if it may have grown to that size."""
        if segment not in self._mapped or len(self._mapped[segment]) < least_size:
            if self._open is not None and segment == self._open.path:
                self._mapped[segment] = self._open.map()
            else:
                self._mapped[segment] = _map(segment)
            with suppress(OSError):
                os.utime(segment)
        return self._mapped[segment]
