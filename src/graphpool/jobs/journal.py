"""The finished blocks of a job that writes a file, kept beside that file until it is whole."""

import json
import logging
import shutil
import struct
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..configuration.errors import GraphpoolError
from ..data.texts import Texts
from ..runtime.messages import option
from ..runtime.processes import is_main_process, on_main, wait_for_everyone
from ..runtime.storage import read_record, write_failed, write_record
from .blocks import Work, own_blocks

logger = logging.getLogger(__name__)

# A block's number, its results, their bytes, and a checksum of all that.
_HEADER = struct.Struct("<QQQ")
_CHECKSUM = struct.Struct("<I")
_JOB_FILE = "job.json"


class _Block(NamedTuple):
    path: Path
    offset: int
    length: int
    results: int


def journal_folder(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(f".{target.name}.unfinished")


class Journal:
    """Each process appends whole blocks to a log of its own. Iterating gives all the results, in order."""

    def __init__(self, output: Path) -> None:
        self._output, self._folder = output, journal_folder(output)
        self._lock = FileLock(self._folder / "lock", timeout=0)
        self._blocks: dict[int, _Block] = {}

    def run(
        self,
        work: Work,
        texts: Texts,
        identity: dict[str, Any],
        resume: bool,
        write: Callable[[Iterable[dict[str, Any]], Path], None],
    ) -> None:
        """Compute what is not there yet. Then have `write` put the results into a file, which becomes the output."""
        token, done, characters = on_main(lambda: self._begin(identity, work.characters, resume))
        is_whole = False
        try:
            if (read_record(self._folder / _JOB_FILE) or {}).get("token") != token:
                raise GraphpoolError(f"Not every machine sees {self._output}. Write to a folder that they share.")
            self._append(own_blocks(work._replace(characters=characters), texts.examples, texts.total, done))
            wait_for_everyone()
            if is_main_process():
                if sum(self._scan().values()) != texts.total:
                    raise GraphpoolError(f"Some results are missing. Run it again with {option('resume', True)}.")
                write(self, whole := self._folder / self._output.name)
                whole.replace(self._output.resolve())
                is_whole = True
        except OSError as error:
            raise write_failed(self._output, error, f"continue with {option('resume', True)}") from error
        finally:
            if is_main_process():
                self._lock.release()
                if is_whole or not any(path.stat().st_size for path in self._folder.glob("*.log")):
                    shutil.rmtree(self._folder, ignore_errors=True)

    def _begin(self, identity: dict[str, Any], characters: int, resume: bool) -> tuple[str, dict[int, int], int]:
        """What this start is called, the sizes of the finished blocks, and the characters in a block."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                stack.enter_context(self._lock)
                earlier = read_record(self._folder / _JOB_FILE) or {}
                changed = [key for key, value in identity.items() if earlier.get("identity", {}).get(key) != value]
                if earlier and changed and resume:
                    raise GraphpoolError(
                        f"The stopped job for {self._output} had another {' and '.join(changed)}. "
                        f"Put that back, or leave {option('resume', True)} out to start again."
                    )
                for path in self._folder.iterdir():
                    if path.suffix == ".partial" or (changed and path.suffix == ".log"):
                        path.unlink()
                job: Any = {"identity": identity, "characters": characters if changed else earlier["characters"]}
                write_record(self._folder / _JOB_FILE, job | {"token": (token := uuid.uuid4().hex)})
                if done := self._scan():
                    logger.info(f"Resuming after {sum(done.values()):,} finished texts.")
                stack.pop_all()
        except Timeout:
            raise GraphpoolError(
                f"Another job is writing {self._output}. Wait for it, or choose another name."
            ) from None
        except OSError as error:
            raise write_failed(self._output, error) from error
        return token, done, job["characters"]

    def _append(self, blocks: Iterable[tuple[int, list[dict[str, Any]]]]) -> None:
        log = self._folder / f"{uuid.uuid4().hex}.log"
        for number, records in blocks:
            content = json.dumps(records).encode()
            content = _HEADER.pack(number, len(records), len(content)) + content
            with log.open("ab") as file:
                file.write(content + _CHECKSUM.pack(zlib.crc32(content)))

    def _scan(self) -> dict[int, int]:
        """Find the blocks that are whole, and return their sizes."""
        self._blocks = {}
        for path in self._folder.glob("*.log"):
            # A stop may have cut the last one short.
            with path.open("rb") as file, suppress(struct.error):
                while header := file.read(_HEADER.size):
                    number, results, length = _HEADER.unpack(header)
                    offset, content = file.tell(), file.read(min(length, path.stat().st_size))
                    if _CHECKSUM.unpack(file.read(_CHECKSUM.size)) != (zlib.crc32(content, zlib.crc32(header)),):
                        break
                    self._blocks[number] = _Block(path, offset, length, results)
        return {number: block.results for number, block in self._blocks.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for _, block in sorted(self._blocks.items()):
            with block.path.open("rb") as file:
                file.seek(block.offset)
                yield from json.loads(file.read(block.length))
