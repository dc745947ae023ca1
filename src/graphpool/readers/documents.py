"""Reads files that are one text each. They are read once, on all cores, and their texts wait in a temporary file."""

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
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..runtime.progress import progress_bar
from . import document_worker
from .formats import PLAIN_TEXT, find_format
from .formats.base import DocumentFormat
from .raw_file import RawFile, report_windows_1252
from .reading import Reading
from .table import MAX_CELL_CHARACTERS, Document, Row, Table, cell_too_long

logger = logging.getLogger(__name__)

MOST_SECONDS = 120
_FILES_AT_ONCE = 256


class _Worker:
    """A process that extracts texts. PDFium cannot be shared by threads, and a bad file can crash or stall a parser.

    It runs a program of its own. A pool that is built on `multiprocessing`, as pebble's is, would have to fork a
    process that has threads, or else run the user's script again, and import torch, in each worker.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def extract(self, document_format: DocumentFormat, path: Path, encoding: str | None) -> dict[str, Any]:
        """Returns the answer of `document_worker` for one file. The process starts with the first file."""
        if self._process is None:
            command = [sys.executable, "-P", document_worker.__file__]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
        process = self._process
        assert process.stdout is not None
        format_class = type(document_format)
        request = [format_class.__module__, format_class.__name__, str(path.absolute()), encoding]
        answer = ""
        time_limit = threading.Timer(MOST_SECONDS, process.kill)
        time_limit.start()
        with suppress(OSError):
            print(json.dumps(request), file=process.stdin, flush=True)
            answer = process.stdout.readline()
        time_limit.cancel()
        if answer.endswith("\n"):
            return json.loads(answer)
        self.stop()
        return {"error": f"is damaged or too large: its reader crashed, or took over {MOST_SECONDS} seconds"}

    def stop(self) -> None:
        """Ends the process, if there is one."""
        process = self._process
        self._process = None
        if process is not None:
            process.kill()
            process.wait()


class Documents:
    """The texts of some files, in their order. None in place of a file stands for a row that has none."""

    def __init__(self, files: Sequence[Path | RawFile | None], encoding: str | None) -> None:
        self._encoding = encoding
        self._folder = tempfile.TemporaryDirectory(prefix="graphpool-")
        self._texts_path = Path(self._folder.name) / "texts.jsonl"
        self._idle_workers: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self.used_options = {"skip_unreadable"}  # and those of the formats that the files turn out to have
        self._notes: list[str] = []
        self._names_in_windows_1252: list[str] = []
        self._read_all(files)
        self._report()

    def __iter__(self) -> Iterator[Document]:
        with self._texts_path.open() as texts:
            for line in texts:
                yield Document(*json.loads(line))

    def _read_all(self, files: Sequence[Path | RawFile | None]) -> None:
        cores = _usable_cores()
        workers = [_Worker() for _ in range(cores)]
        for worker in workers:
            self._idle_workers.put(worker)
        threads = ThreadPoolExecutor(cores)
        try:
            with self._texts_path.open("w") as texts, progress_bar("Reading", len(files), "files") as bar:
                for start in range(0, len(files), _FILES_AT_ONCE):
                    batch = files[start : start + _FILES_AT_ONCE]
                    # The context holds the spelling of options in messages.
                    futures = [threads.submit(copy_context().run, self._read, file) for file in batch]
                    for future in futures:
                        texts.write(json.dumps(future.result()) + "\n")
                        bar.update()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.stop()

    def _report(self) -> None:
        names = self._names_in_windows_1252
        if len(names) == 1:
            report_windows_1252(names[0])
        elif names:
            report_windows_1252(f"{min(names)}, and {len(names) - 1:,} more")
        for note in sorted(self._notes):
            logger.warning(note)

    def _read(self, file: Path | RawFile | None) -> Document:
        if file is None:
            return Document()
        try:
            raw = file if isinstance(file, RawFile) else RawFile(file, self._encoding, announce=False)
            file_format = find_format(raw)
            self.used_options.update(file_format.options)
            if file_format is PLAIN_TEXT:
                return self._read_plain_text(raw)
        except GraphpoolError as error:
            return Document(error=str(error))
        except OSError as error:
            return Document(error=f"{file} cannot be opened ({error.strerror}).")
        if not isinstance(file_format, DocumentFormat):
            return Document(error=f"{raw.name} is a {file_format.name} file, not one document.")
        return self._extract(file_format, raw)

    def _read_plain_text(self, raw: RawFile) -> Document:
        text = PLAIN_TEXT.read_whole(raw)
        if raw.is_guessed_windows_1252:
            self._names_in_windows_1252.append(raw.name)
        return Document(text)

    def _extract(self, document_format: DocumentFormat, raw: RawFile) -> Document:
        worker = self._idle_workers.get()
        try:
            path = raw.plain_path
            if path is None:
                path = Path(self._folder.name) / f"{id(worker)}.unpacked"
                with raw.open() as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            answer = worker.extract(document_format, path, self._encoding)
        finally:
            self._idle_workers.put(worker)
        if "missing_library" in answer:
            raise GraphpoolError(
                f"Reading {raw.name} needs graphpool's extra, documents. Run: pip install pypdfium2 mammoth inscriptis"
            )
        if "error" in answer:
            return Document(error=f"{raw.name} {answer['error']}.")
        notes = [f"{raw.name} {note}." for note in answer["notes"]]
        self._notes.extend(notes)
        if len(answer["text"]) > MAX_CELL_CHARACTERS:
            return Document(error=str(cell_too_long(raw.name)))
        return Document(answer["text"], pages=answer["page_starts"], notes=notes)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def read_document(raw: RawFile, reading: Reading) -> Table:
    """Returns a table whose one row is the text of a file."""
    return _documents_table(raw.name, [raw], [{}], reading)


def read_documents(folder: Path, files: list[Path], reading: Reading, labelled: bool) -> Table:
    """Returns a row for each file. Its id is its path in `folder`, and its label is the sub-folder that it lies in."""
    other_cells = []
    for file in files:
        path = file.relative_to(folder) if folder.parts else file
        cells = {"id": path.as_posix()}
        if labelled:
            cells["label"] = path.parts[0]
        other_cells.append(cells)
    return _documents_table(str(folder), files, other_cells, reading)


def _documents_table(
    name: str, files: Sequence[Path | RawFile], other_cells: list[dict[str, str]], reading: Reading
) -> Table:
    documents = Documents(files, reading.options.encoding)
    reading.used_options.update(documents.used_options)
    places = [file.name if isinstance(file, RawFile) else str(file) for file in files]

    def rows() -> Iterator[Row]:
        for number, (place, cells, document) in enumerate(zip(places, other_cells, documents, strict=True), start=1):
            yield Row(place, cells | {"text": document.text}, number, document.error, {"text": document})

    keys = {"text", *other_cells[0]}
    columns: dict[str, str] = {key: key for key in ("id", "text", "label") if key in keys}
    return Table(name, columns, rows, header_is_certain=True)
