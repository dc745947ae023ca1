"""Reads files that are one text each. They are read once, on all cores, and their texts wait in a temporary file.

Processes that share the reading each extract some of the files, and pass the texts to one another.
"""

import json
import logging
import os
import queue
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import islice
from pathlib import Path

from accelerate.utils import gather_object

from ..configuration.errors import GraphpoolError
from ..runtime.processes import process_count
from ..runtime.progress import progress_bar
from .charsets import Guess
from .extraction import extract_text
from .formats import PLAIN_TEXT
from .formats.base import DocumentFormat, UnreadableError
from .mailboxes import format_as_document, split_if_mailbox
from .pieces import RowsInPieces
from .raw_file import RawFile, guess_notice
from .reading import Reading
from .sharing import share_out
from .table import MAX_CELL_CHARACTERS, Document, ReadOptions, Row, Table
from .worker import Worker

logger = logging.getLogger(__name__)

_FILES_AT_ONCE = 256
# Processes wait for one another after each batch. With this many files each, they take about equally long.
_FEWEST_FILES_OF_PROCESS = 32
_FILES_IN_PIECE = 64


class Documents:
    """The texts of some files, in their order. None in place of a file stands for a row that has none."""

    def __init__(self, files: Sequence[Path | RawFile | None], options: ReadOptions) -> None:
        self._encoding = options.encoding
        self._is_shared = options.is_shared and len(files) > 1
        self._folder = tempfile.TemporaryDirectory(prefix="graphpool-")
        self._texts_path = Path(self._folder.name) / "texts.jsonl"
        self._offsets = array("Q")  # of each document in that file
        self._idle_workers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self.used_options = {"skip_unreadable"}  # and those of the formats that the files turn out to have
        self._notes: list[str] = []
        self._guesses: list[tuple[str, Guess]] = []  # each with the name of its file
        self._read_all(files)
        self._report()

    def __iter__(self) -> Iterator[Document]:
        return self.from_position(0) if self._offsets else iter(())

    def from_position(self, position: int) -> Iterator[Document]:
        """Yields the documents from that of one file on."""
        with self._texts_path.open("rb") as texts:
            texts.seek(self._offsets[position])
            for line in texts:
                yield Document(*json.loads(line))

    def _read_all(self, files: Sequence[Path | RawFile | None]) -> None:
        cores = _usable_cores()
        files_at_once = _FILES_AT_ONCE
        if self._is_shared:
            cores = max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
            files_at_once = max(files_at_once, _FEWEST_FILES_OF_PROCESS * process_count())
        workers = [Worker() for _ in range(cores)]
        for worker in workers:
            self._idle_workers.put(worker)
        threads = ThreadPoolExecutor(cores)

        def read_lines(batch: Sequence[Path | RawFile | None], share: range) -> list[bytes]:
            # The context holds the spelling of options in messages.
            futures = [threads.submit(copy_context().run, self._read, batch[index]) for index in share]
            lines = []
            for future in futures:
                lines.append(json.dumps(future.result()).encode() + b"\n")
                bar.update()
            bar.update(len(batch) - len(share))
            return lines

        try:
            with self._texts_path.open("wb") as texts, progress_bar("Reading", len(files), "files") as bar:
                for start in range(0, len(files), files_at_once):
                    batch = files[start : start + files_at_once]
                    for line in share_out(len(batch), partial(read_lines, batch), self._is_shared):
                        self._offsets.append(texts.tell())
                        texts.write(line)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()

    def _report(self) -> None:
        """Warns of each note, and gives one notice for all the files that are read in the same code page."""
        if self._is_shared:
            self._notes = gather_object(self._notes)
            self._guesses = gather_object(self._guesses)
            self.used_options.update(gather_object(list(self.used_options)))
        by_code_page = defaultdict(list)
        for name, guess in sorted(self._guesses):
            by_code_page[guess.code_page].append((name, guess))
        for (name, guess), *others in by_code_page.values():
            logger.warning(guess_notice(f"{name}, and {len(others):,} more" if others else name, guess))
        for note in sorted(self._notes):
            logger.warning(note)

    def _read(self, file: Path | RawFile | None) -> Document:
        if file is None:
            return Document()
        try:
            raw = file if isinstance(file, RawFile) else RawFile(file, self._encoding, announce=False)
            file_format = format_as_document(raw)
            self.used_options.update(file_format.options)
            if file_format is PLAIN_TEXT:
                text = PLAIN_TEXT.read_whole(raw)
                return Document(text, notes=self._keep_notes(raw, [], raw.guess))
        except GraphpoolError as error:
            return Document(error=str(error))
        except OSError as error:
            return Document(error=f"{file} cannot be opened ({error.strerror}).")
        if not isinstance(file_format, DocumentFormat):
            return Document(error=f"{raw.name} is a {file_format.name} file, not one document.")
        return self._extract(file_format, raw)

    def _extract(self, document_format: DocumentFormat, raw: RawFile) -> Document:
        kind = type(document_format)
        worker = self._idle_workers.get()
        try:
            answer = worker.parse(
                raw, extract_text, kind.__module__, kind.__name__, self._encoding, MAX_CELL_CHARACTERS
            )
        except UnreadableError as error:
            return Document(error=f"{raw.name} {error}.")
        finally:
            self._idle_workers.put(worker)
        guess = Guess(*answer["guess"]) if answer["guess"] else None
        notes = self._keep_notes(raw, answer["notes"], guess)
        return Document(answer["text"], pages=answer["page_starts"], notes=notes)

    def _keep_notes(self, raw: RawFile, notes: list[str], guess: Guess | None) -> list[str]:
        """Keeps a file's notes for the warnings, and returns them as whole sentences."""
        sentences = [f"{raw.name} {note}." for note in notes]
        self._notes.extend(sentences)
        if guess is None:
            return sentences
        if not raw.announces_guess or raw.guess is None:
            self._guesses.append((raw.name, guess))
        return [*sentences, guess_notice(raw.name, guess)]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def read_document(raw: RawFile, reading: Reading) -> Table:
    """Returns a table whose one row is the text of a file. A mailbox has a row for each message."""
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
    sources: list[Path | RawFile] = []
    cells_of_source = []
    with tempfile.TemporaryDirectory(prefix="graphpool-") as folder:
        for file, cells in zip(files, other_cells, strict=True):
            messages = split_if_mailbox(file, Path(folder))
            if not messages:
                sources.append(file)
                cells_of_source.append(cells)
            for number, message in enumerate(messages, start=1):
                sources.append(message)
                cells_of_source.append(cells | {"id": f"{cells['id']}#{number}"} if "id" in cells else cells)
        documents = Documents(sources, reading.options)
    reading.used_options.update(documents.used_options)
    places = [source.name if isinstance(source, RawFile) else str(source) for source in sources]

    def rows(start: int) -> Iterator[Row]:
        for index, document in enumerate(islice(documents.from_position(start), _FILES_IN_PIECE), start):
            place = places[index]
            # The file is no column. It keeps a document without any text from being skipped as a blank row.
            all_cells = cells_of_source[index] | {"text": document.text, "file": place}
            yield Row(place, all_cells, index + 1, document.error, {"text": document})

    keys = {"text", *other_cells[0]}
    columns: dict[str, str] = {key: key for key in ("id", "text", "label") if key in keys}
    pieces = [partial(rows, start) for start in range(0, len(sources), _FILES_IN_PIECE)]
    return Table(name, columns, RowsInPieces(pieces), header_is_certain=True)
