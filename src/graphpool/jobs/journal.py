"""Keeps the finished blocks of a job beside its output file, until that file is whole.

A journal is a hidden folder. It holds job.json, which says what the job is, and a log for each process that has worked
on it. A log is a series of blocks. Each has a header, its entries as JSON, and a checksum of those two.
"""

import json
import logging
import shutil
import struct
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from ..runtime.processes import is_main_process, on_main, wait_for_everyone
from ..runtime.storage import read_record, write_failed, write_record

logger = logging.getLogger(__name__)

# A block's number, the number of its texts, and the bytes that their entries take.
_HEADER = struct.Struct("<QQQ")
_CHECKSUM = struct.Struct("<I")


class Start(NamedTuple):
    """The state in which a job starts, or starts again."""

    token: str  # new at each start, so that a process can tell whether it sees the main process's folder
    finished: dict[int, int]  # how many texts each finished block has, by its number
    block_characters: int


class _LoggedBlock(NamedTuple):
    """The place of a finished block's entries."""

    log: Path
    offset: int
    length: int
    texts: int


def journal_folder(output: Path) -> Path:
    """Returns the folder that holds the journal of the job that writes this file."""
    target = output.resolve()
    return target.with_name(f".{target.name}.unfinished")


class Journal:
    """The finished blocks of the job that writes `output`. During `publish`, iterating gives every entry in order.

    `folder` is the `journal_folder` of the output, or that of the stopped job whose blocks it is to be made from.
    """

    def __init__(self, output: Path, folder: Path | None = None) -> None:
        self._output = output
        self._folder = folder or journal_folder(output)
        self._job_file = self._folder / "job.json"
        self._own_log = self._folder / f"{uuid.uuid4().hex}.log"
        self._lock = FileLock(self._folder / "lock", timeout=0)
        self._blocks: dict[int, _LoggedBlock] = {}
        self._is_published = False

    @contextmanager
    def opened(self, identity: dict[str, str], block_characters: int, resume: bool) -> Iterator[Start]:
        """Holds the journal for one job. Afterwards the journal is kept only if it has work that is not published.

        Args:
            identity: What must be the same for this job to continue a stopped one. A message names each by its key.
            block_characters: The size of a block, if the job is new.
            resume: Refuse to discard a stopped job that has another identity.
        """
        start = on_main(lambda: self._lock_and_start(identity, block_characters, resume))
        try:
            stored = read_record(self._job_file) or {}
            if stored.get("token") != start.token:
                raise GraphpoolError(f"Not every machine sees {self._output}. Write to a folder that they share.")
            yield start
        except OSError as error:
            raise write_failed(self._output, error, f"continue with {option('resume', True)}") from error
        finally:
            if is_main_process():
                self._lock.release()
                has_work = any(log.stat().st_size for log in self._folder.glob("*.log"))
                if self._is_published or not has_work:
                    shutil.rmtree(self._folder, ignore_errors=True)

    def stopped_identity(self) -> dict[str, str]:
        """Returns the identity of the stopped job, which is empty if there is none."""
        return on_main(lambda: (read_record(self._job_file) or {}).get("identity", {}))

    def append(self, number: int, entries: list[dict[str, Any]]) -> None:
        """Adds the entries of a finished block to this process's log."""
        content = json.dumps(entries).encode()
        block = _HEADER.pack(number, len(entries), len(content)) + content
        with self._own_log.open("ab") as file:
            file.write(block + _CHECKSUM.pack(zlib.crc32(block)))

    def publish(self, total: int, write: Callable[[Path], None]) -> None:
        """Waits for all `total` texts. Then has `write` make a file in the main process, which becomes the output."""
        wait_for_everyone()
        if not is_main_process():
            return
        if sum(self._find_blocks().values()) != total:
            raise GraphpoolError(f"Some results are missing. Run it again with {option('resume', True)}.")
        staged = self._folder / self._output.name
        write(staged)
        staged.replace(self._output.resolve())
        self._is_published = True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number in sorted(self._blocks):
            block = self._blocks[number]
            with block.log.open("rb") as file:
                file.seek(block.offset)
                yield from json.loads(file.read(block.length))

    def _lock_and_start(self, identity: dict[str, str], block_characters: int, resume: bool) -> Start:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as release_on_error:
                release_on_error.enter_context(self._lock)
                start = self._start(identity, block_characters, resume)
                release_on_error.pop_all()
        except Timeout:
            raise GraphpoolError(
                f"Another job is writing {self._output}. Wait for it, or choose another name."
            ) from None
        except OSError as error:
            raise write_failed(self._output, error) from error
        return start

    def _start(self, identity: dict[str, str], block_characters: int, resume: bool) -> Start:
        """Keeps the blocks of a stopped job that has this identity, and discards those of any other."""
        stopped = read_record(self._job_file) or {}
        stopped_identity = stopped.get("identity", {})
        changed = [name for name, value in identity.items() if stopped_identity.get(name) != value]
        if stopped and changed and resume:
            raise GraphpoolError(
                f"The stopped job for {self._output} had another {' and '.join(changed)}. "
                f"Put that back, or leave {option('resume', True)} out to start again."
            )
        for path in self._folder.iterdir():
            if path.suffix == ".partial" or (changed and path.suffix == ".log"):
                path.unlink()
        if not changed:
            block_characters = stopped["characters"]

        token = uuid.uuid4().hex
        write_record(self._job_file, {"identity": identity, "characters": block_characters, "token": token})
        finished = self._find_blocks()
        if finished:
            logger.info(f"Resuming after {sum(finished.values()):,} finished texts.")
        return Start(token, finished, block_characters)

    def _find_blocks(self) -> dict[int, int]:
        """Finds the finished blocks in all the logs, and returns how many texts each has, by its number."""
        self._blocks = {}
        for log in self._folder.glob("*.log"):
            self._blocks.update(_whole_blocks(log))
        return {number: block.texts for number, block in self._blocks.items()}


def _whole_blocks(log: Path) -> Iterator[tuple[int, _LoggedBlock]]:
    """Yields the number and the place of each block of a log, up to one that a stop cut short or damaged."""
    size = log.stat().st_size
    with log.open("rb") as file:
        while file.tell() + _HEADER.size <= size:
            header = file.read(_HEADER.size)
            number, texts, length = _HEADER.unpack(header)
            offset = file.tell()
            if offset + length > size:
                return
            checksum = zlib.crc32(file.read(length), zlib.crc32(header))
            if file.read(_CHECKSUM.size) != _CHECKSUM.pack(checksum):
                return
            yield number, _LoggedBlock(log, offset, length, texts)
