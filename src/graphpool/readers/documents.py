"""Files that are one text each: read once, on all cores, and kept in a temporary file."""

import json
import logging
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from itertools import islice
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..runtime.progress import progress_bar
from . import extraction
from .formats import file_kind
from .raw_file import RawFile, report_windows_1252
from .table import MAX_CELL_CHARACTERS, Document, Row, Table, cell_too_long

logger = logging.getLogger(__name__)

MOST_SECONDS = 120
_FILES_AT_ONCE = 256


class _Worker:
    """A process, as PDFium cannot share one between threads, and a bad file can crash or stall a parser."""

    def __init__(self) -> None:
        self._process: Any = None

    def __call__(self, kind: str, path: Path, encoding: str | None) -> dict[str, Any]:
        if self._process is None:
            command = [sys.executable, "-P", extraction.__file__]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
        timer, line = threading.Timer(MOST_SECONDS, self._process.kill), ""
        timer.start()
        with suppress(OSError):
            print(json.dumps([kind, str(path.absolute()), encoding]), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        timer.cancel()
        if line.endswith("\n"):
            return json.loads(line)
        self.stop()
        return {"error": f"is damaged or too large: its reader crashed, or took over {MOST_SECONDS} seconds"}

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()


class Documents:
    """The texts of some files, in order. A path of None stands for a row without a file."""

    def __init__(self, files: Sequence[Path | RawFile | None], encoding: str | None) -> None:
        self._folder, self._encoding = tempfile.TemporaryDirectory(prefix="graphpool-"), encoding
        self._path = Path(self._folder.name) / "texts.jsonl"
        self._notes: list[str] = []
        self._in_windows_1252: list[str] = []
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers, remaining = [_Worker() for _ in range(cores)], iter(files)
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in workers:
            self._idle.put(worker)
        pool = ThreadPoolExecutor(cores)
        try:
            with self._path.open("w") as texts, progress_bar("Reading", len(files), "files") as bar:
                while some := list(islice(remaining, _FILES_AT_ONCE)):
                    for future in [pool.submit(copy_context().run, self._read, file) for file in some]:
                        texts.write(json.dumps(future.result()) + "\n")
                        bar.update()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.stop()
        if self._in_windows_1252:
            others = len(self._in_windows_1252) - 1
            report_windows_1252(min(self._in_windows_1252) + f", and {others:,} more" * bool(others))
        for note in sorted(self._notes):
            logger.warning(note)

    def __iter__(self) -> Iterator[Document]:
        with self._path.open() as texts:
            yield from (Document(*json.loads(line)) for line in texts)

    def _read(self, file: Path | RawFile | None) -> Document:
        if file is None:
            return Document()
        try:
            raw = file if isinstance(file, RawFile) else RawFile(file, self._encoding, announce=False)
            kind = file_kind(raw)
            if kind == "text":
                return Document(self._plain(raw))
            if kind not in extraction.READERS:
                raise GraphpoolError(f"{raw.name} is a {kind} file, not one document.")
        except GraphpoolError as error:
            return Document(error=str(error))
        except OSError as error:
            return Document(error=f"{file} cannot be opened ({error.strerror}).")
        return self._extracted(kind, raw)

    def _plain(self, raw: RawFile) -> str:
        with raw.open_text() as stream:
            text = stream.read(MAX_CELL_CHARACTERS + 1)
        if len(text) > MAX_CELL_CHARACTERS:
            raise cell_too_long(raw.name)
        self._in_windows_1252 += [raw.name] * (self._encoding is None and raw.encoding == "cp1252")
        return text

    def _extracted(self, kind: str, raw: RawFile) -> Document:
        worker, path = self._idle.get(), raw.plain_path
        try:
            if path is None:
                path = Path(self._folder.name) / f"{id(worker)}.unpacked"
                with raw.open() as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            answer = worker(kind, path, self._encoding)
        finally:
            self._idle.put(worker)
        if "missing" in answer:
            raise GraphpoolError(
                f"Reading {raw.name} needs graphpool's extra, documents. Run: pip install pypdfium2 mammoth inscriptis"
            )
        self._notes += [f"{raw.name} {note}." for note in answer.get("notes", ())]
        if len(answer.get("text", "")) > MAX_CELL_CHARACTERS:
            return Document(error=str(cell_too_long(raw.name)))
        if "error" in answer:
            return Document(error=f"{raw.name} {answer['error']}.")
        return Document(answer["text"], pages=answer.get("pages", ()))


def read_document(raw: RawFile, encoding: str | None) -> Table:
    documents = Documents([raw], encoding)
    return _table(raw.name, documents, [raw.name], [{}])


def read_documents(folder: Path, files: list[Path], encoding: str | None, labelled: bool) -> Table:
    """One row for each file. Its id is its path in `folder`, and its label the sub-folder that it lies in."""
    paths = [path.relative_to(folder) if folder.parts else path for path in files]
    cells = [{"id": path.as_posix()} | ({"label": path.parts[0]} if labelled else {}) for path in paths]
    return _table(str(folder), Documents(files, encoding), list(map(str, files)), cells)


def _table(name: str, documents: Documents, places: list[str], cells: list[dict[str, str]]) -> Table:
    def rows() -> Iterator[Row]:
        for number, (place, others, document) in enumerate(zip(places, cells, documents, strict=True), start=1):
            yield Row(place, others | {"text": document.text}, number, document.error, {"text": document})

    return Table(
        name, {key: key for key in ("id", "text", "label") if key in (*cells[0], "text")}, rows, header_is_certain=True
    )
