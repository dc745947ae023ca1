"""Keeps parsed rows in a temporary file, so that a table is parsed once however many checks go through it."""

import io
import itertools
import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Generic, TypeVar

from ..runtime.storage import temporary_write_failed

Item = TypeVar("Item")

_BLOCK_BYTES = 1 << 18
_MOST_BYTES_IN_MEMORY = 1 << 22
# Each process of a job keeps rows of its own, and the results need room too.
_SHARE_OF_FREE_DISK = 1 / 8


class RowStore:
    """The parsed rows of all the files of one source. They share one nameless file, as there may be thousands."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._reserved_bytes = 0

    def __del__(self) -> None:
        with suppress(OSError):
            self._file.close()

    def parsed_once(
        self, parse: Callable[[], Iterator[Item]], file_bytes: int, serializer: ModuleType = pickle
    ) -> Callable[[], Iterator[Item]]:
        """Returns a function that yields what `parse` does, and parses each item only the first time it is asked for.

        The file that is parsed takes `file_bytes`. If the disk has little room for that much, `parse` itself is
        returned. `serializer` has `dumps` and `loads`.
        """
        needed_bytes = self._reserved_bytes + file_bytes
        if needed_bytes > _MOST_BYTES_IN_MEMORY:
            free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
            if needed_bytes > free_bytes * _SHARE_OF_FREE_DISK:
                return parse
        self._reserved_bytes = needed_bytes
        return _Replay(parse(), self, serializer).items

    def keep_all(self, items: Iterator[Item]) -> Callable[[], Iterator[Item]]:
        """Stores all the items now, and returns a function that yields them."""
        replay = _Replay(items, self, pickle)
        while replay.parse_next():
            pass
        return replay.items

    def write_block(self, block: list[bytes]) -> int:
        """Stores some serialized items, and returns the offset that `read_block` takes."""
        try:
            offset = self._file.seek(0, io.SEEK_END)
            self._file.write(pickle.dumps(block))
            self._file.flush()
        except OSError as error:
            raise temporary_write_failed(error) from error
        return offset

    def read_block(self, offset: int) -> list[bytes]:
        """Returns the items that `write_block` stored at an offset."""
        self._file.seek(offset)
        return pickle.load(self._file)


class _Replay(Generic[Item]):
    """Lets any number of passes share one parser, which goes no further than the furthest of them.

    The newest items are in an open block, in memory. When that is full it goes to the store, and a new one opens.
    """

    def __init__(self, parser: Iterator[Item], store: RowStore, serializer: ModuleType) -> None:
        self._parser = parser
        self._store = store
        self._serializer = serializer
        self._stored_offsets: list[int] = []
        self._open_block: list[bytes] = []
        self._open_block_bytes = 0
        self._error: BaseException | None = None

    def items(self) -> Iterator[Item]:
        """Yields all items from the first."""
        for index in itertools.count():
            is_stored = index < len(self._stored_offsets)
            block = self._store.read_block(self._stored_offsets[index]) if is_stored else self._open_block
            position = 0
            while position < len(block) or (block is self._open_block and self.parse_next()):
                yield self._serializer.loads(block[position])
                position += 1
            if block is self._open_block:
                return

    def parse_next(self) -> bool:
        """Adds the parser's next item to the open block, and returns False if it has no more."""
        if self._error is not None:
            raise self._error
        try:
            item = next(self._parser, None)
            if item is not None:
                self._open_block.append(self._serializer.dumps(item))
                self._open_block_bytes += len(self._open_block[-1])
            if self._open_block and (item is None or self._open_block_bytes >= _BLOCK_BYTES):
                self._stored_offsets.append(self._store.write_block(self._open_block))
                self._open_block = []
                self._open_block_bytes = 0
        except BaseException as error:
            # A parser that has failed yields nothing more, which a later pass would take for the table's end.
            self._error = error
            raise
        return item is not None
