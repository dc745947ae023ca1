"""Measures commands on many rows, on many documents, and on input at or past each limit."""

import json
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fpdf
import openpyxl
import pypdfium2

import graphpool
from graphpool.readers.formats.pdf import Pdf

from .measuring import GRAPHPOOL, TWO_LAYER_BERT, Row, Setup, WatchedCommand, seconds, watch, write_lines

_WORDS_PER_SNIPPET = 20
_CLASSES = 5
_PDFS = 1000
# However bad its input is, a command must end within these bounds.
_MOST_SECONDS = 60
_MOST_MEGABYTES = 1500
# `predict` exits with this status when it could not read a document.
_UNREADABLE_STATUS = 3


def snippets(setup: Setup, count: int) -> Iterator[dict[str, str]]:
    """Yields labelled runs of words from posts. Each ends with its number, so that no two are the same."""
    posts = graphpool.load_data(setup.data / "20newsgroups")["train"].to_list()
    labelled_words = [(post["text"].split(), post["label"] % _CLASSES) for post in posts]
    generator = random.Random(0)
    for number in range(count):
        words, label = generator.choice(labelled_words)
        start = generator.randrange(max(len(words) - _WORDS_PER_SNIPPET, 1))
        snippet = " ".join(words[start : start + _WORDS_PER_SNIPPET])
        yield {"text": f"{snippet} {number}", "label": f"class {label}"}


def _train_and_evaluate(setup: Setup, folder: Path, count: int) -> dict[str, WatchedCommand]:
    data = write_lines(folder / "data.jsonl", snippets(setup, count))
    model = folder / str(count)
    training = watch(*GRAPHPOOL, "train", data, "--recipe=fast", "-o", model)
    assert training.status == 0, training.messages
    evaluating = watch(*GRAPHPOOL, "evaluate", model, data)
    assert evaluating.status == 0, evaluating.messages
    return {"`train --recipe fast`": training, "`evaluate`": evaluating}


def time_and_memory(work: str, ours: WatchedCommand, peer_name: str, peer: WatchedCommand) -> list[Row]:
    return [
        Row(work, ours.seconds, peer_name, peer.seconds),
        Row(work, ours.megabytes, peer_name, peer.megabytes, "MB"),
    ]


def million_rows(setup: Setup) -> list[Row]:
    """Measures `train` and `evaluate` on a million rows, beside a tenth as many."""
    with tempfile.TemporaryDirectory() as name:
        large = _train_and_evaluate(setup, Path(name), 1_000_000)
        small = _train_and_evaluate(setup, Path(name), 100_000)
    rows = []
    for command in large:
        rows += time_and_memory(f"{command}, 1,000,000 rows", large[command], "100,000 rows", small[command])
    return rows


def write_pdfs(setup: Setup, folder: Path, count: int) -> list[Path]:
    """Writes so many PDFs, which repeat a hundred news articles, and returns their paths."""
    # The built-in font has only the characters of Latin-1.
    texts = [text.encode("latin-1", "replace").decode("latin-1") for text in setup.texts("hyperpartisan")[:100]]
    contents = []
    for text in texts:
        document = fpdf.FPDF()
        document.add_page()
        document.set_font("Helvetica")
        document.multi_cell(0, 8, text)
        contents.append(document.output())
    paths = [folder / f"{number}.pdf" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(contents[number % len(contents)])
    return paths


def pdfs(setup: Setup) -> list[Row]:
    """Times reading a folder of PDFs, beside extracting them one after another in this process."""
    with tempfile.TemporaryDirectory() as name:
        paths = write_pdfs(setup, Path(name), _PDFS)
        graphpool.load_data(paths[0])
        ours = seconds(partial(graphpool.load_data, name))
        pages = sum(len(pypdfium2.PdfDocument(path)) for path in paths)
        alone = seconds(lambda: [Pdf().extract(path, None) for path in paths])
    return [Row(f"`load_data`, {_PDFS:,} PDFs of {pages:,} pages", ours, "PDFium in one loop", alone)]


def _write_many_sheets(path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    for _ in range(1001):
        book.create_sheet().append(["text"])
    book.save(path)


def _write_many_pages(path: Path) -> None:
    document = pypdfium2.PdfDocument.new()
    for _ in range(20_001):
        document.new_page(9, 9).close()
    document.save(path)


def _text_writer(make_text: Callable[[], str]) -> Callable[[Path], object]:
    """Returns a function that writes a text. The texts are large, so each is made only when it is written."""
    return lambda path: path.write_text(make_text(), encoding="utf-8")


def _many_labels() -> str:
    return "\n".join(json.dumps({"text": "a b", "label": f"class{number}"}) for number in range(200_000))


class _Limit(NamedTuple):
    """This is one input at or past a limit, and what a command should do with it."""

    file: str
    write: Callable[[Path], object]
    model: str | None  # the model that predicts for the file; with None, the command is a dry run of `train`
    refusal: str | None  # what the refusal must say; with None, the command must succeed

    def is_met_by(self, command: WatchedCommand) -> bool:
        if self.refusal is None:
            return command.status == 0
        if command.status == _UNREADABLE_STATUS:
            return True
        return command.status != 0 and self.refusal in command.messages


_LIMITS = {
    "HiPool refuses 10 million Japanese characters": _Limit(
        "a.txt", _text_writer(lambda: "日本語の文" * 2_000_000), "hipool", "2,000,000"
    ),
    "VISPool answers for 28 MB of text": _Limit(
        "a.txt", _text_writer(lambda: "a long text. " * 2_154_000), "vispool", None
    ),
    "A cell of 40 million characters": _Limit(
        "a.csv", _text_writer(lambda: "text\n" + "x" * 40_000_000), "vispool", "32,000,000"
    ),
    "JSON nested a million deep": _Limit("a.json", _text_writer(lambda: "[" * 1_000_000), "vispool", "too deep"),
    "A million columns": _Limit("a.csv", _text_writer(lambda: ("a," * 1_000_000 + "\n") * 2), "vispool", "16,384"),
    "200,000 labels": _Limit("a.jsonl", _text_writer(_many_labels), None, "50,000"),
    "1,001 sheets": _Limit("a.xlsx", _write_many_sheets, "vispool", "1,000 sheets"),
    "20,001 PDF pages": _Limit("a.pdf", _write_many_pages, "vispool", "20,000"),
}


def limits(setup: Setup) -> list[Row]:
    """Measures a whole command at each limit, beside one that reads a short text."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        labelled = list(snippets(setup, 40))
        for model in ("hipool", "vispool"):
            graphpool.train(labelled, model=model, encoder=TWO_LAYER_BERT, output=folder / model)
        usual = watch(*GRAPHPOOL, "predict", folder / "vispool", write_lines(folder / "short.jsonl", labelled[:1]))
        for work, limit in _LIMITS.items():
            path = folder / limit.file
            limit.write(path)
            if limit.model:
                command = watch(*GRAPHPOOL, "predict", folder / limit.model, path, "-o", os.devnull)
            else:
                command = watch(*GRAPHPOOL, "train", path, "--dry-run")
            assert limit.is_met_by(command), (work, command)
            assert command.seconds < _MOST_SECONDS and command.megabytes < _MOST_MEGABYTES, (work, command)
            rows += time_and_memory(work, command, "a short text", usual)
    return rows
