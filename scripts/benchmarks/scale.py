"""Many rows, many documents, and input at or past each limit."""

import json
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fpdf
import openpyxl
import pypdfium2

import graphpool
from graphpool.readers.formats.pdf import Pdf

from .measuring import GRAPHPOOL, TWO_LAYER_BERT, Row, Setup, seconds, watch, write_lines

_WORDS, _CLASSES, _PDFS = 20, 5, 1000


def _snippets(setup: Setup, count: int) -> Iterator[dict[str, str]]:
    """Runs of words from posts, each made distinct by its number."""
    posts = graphpool.load_data(setup.data / "20newsgroups")["train"].to_list()
    words, generator = [(post["text"].split(), post["label"] % _CLASSES) for post in posts], random.Random(0)
    for number in range(count):
        text, label = generator.choice(words)
        start = generator.randrange(max(len(text) - _WORDS, 1))
        yield {"text": f"{' '.join(text[start : start + _WORDS])} {number}", "label": f"class {label}"}


def million_rows(setup: Setup) -> list[Row]:
    found: dict[str, list[Any]] = {"`train --recipe fast`": [], "`evaluate`": []}
    with tempfile.TemporaryDirectory() as name:
        for count in (1_000_000, 100_000):
            data, model = write_lines(Path(name) / "data.jsonl", _snippets(setup, count)), Path(name) / str(count)
            commands = ("train", data, "--recipe=fast", "-o", model), ("evaluate", model, data)
            for runs, command in zip(found.values(), commands, strict=True):
                runs.append(watch(*GRAPHPOOL, *command))
                assert runs[-1][2] == 0, runs[-1][3]
    return [
        Row(f"{work}, 1,000,000 rows", large[index], "100,000 rows", small[index], unit)
        for work, (large, small) in found.items()
        for index, unit in enumerate(("s", "MB"))
    ]


def pdfs(setup: Setup) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        texts = [text.encode("latin-1", "replace").decode("latin-1") for text in setup.texts("hyperpartisan")[:100]]
        contents = []
        for text in texts:
            document = fpdf.FPDF()
            document.add_page()
            document.set_font("Helvetica")
            document.multi_cell(0, 8, text)
            contents.append(document.output())
        paths = [Path(name) / f"{number}.pdf" for number in range(_PDFS)]
        for number, path in enumerate(paths):
            path.write_bytes(contents[number % len(contents)])
        graphpool.load_data(paths[0])
        ours, pages = seconds(partial(graphpool.load_data, name)), sum(len(pypdfium2.PdfDocument(one)) for one in paths)
        alone = seconds(lambda: [Pdf().extract(path, None) for path in paths])
    return [Row(f"`load_data`, {_PDFS:,} PDFs of {pages:,} pages", ours, "PDFium in one loop", alone)]


def _sheets(path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    for _ in range(1001):
        book.create_sheet().append(["text"])
    book.save(path)


def _pages(path: Path) -> None:
    document = pypdfium2.PdfDocument.new()
    for _ in range(20_001):
        document.new_page(9, 9).close()
    document.save(path)


def _text(make: Callable[[], str]) -> Callable[[Path], object]:
    return lambda path: path.write_text(make(), encoding="utf-8")


# The file, what writes it, the model that predicts for it (None trains), and what the refusal must say.
_LIMITS: dict[str, tuple[str, Callable[[Path], object], str | None, str | None]] = {
    "HiPool refuses 10 million Japanese characters": (
        "a.txt",
        _text(lambda: "日本語の文" * 2_000_000),
        "hipool",
        "2,000,000",
    ),
    "VISPool answers for 28 MB of text": ("a.txt", _text(lambda: "a long text. " * 2_154_000), "vispool", None),
    "A cell of 40 million characters": ("a.csv", _text(lambda: "text\n" + "x" * 40_000_000), "vispool", "32,000,000"),
    "JSON nested a million deep": ("a.json", _text(lambda: "[" * 1_000_000), "vispool", "too deep"),
    "A million columns": ("a.csv", _text(lambda: ("a," * 1_000_000 + "\n") * 2), "vispool", "16,384"),
    "200,000 labels": (
        "a.jsonl",
        _text(lambda: "\n".join(json.dumps({"text": "a b", "label": f"class{n}"}) for n in range(200_000))),
        None,
        "50,000",
    ),
    "1,001 sheets": ("a.xlsx", _sheets, "vispool", "1,000 sheets"),
    "20,001 PDF pages": ("a.pdf", _pages, "vispool", "20,000"),
}


def limits(setup: Setup) -> list[Row]:
    """Whole commands, beside one that reads a short text. Each must stay under 60 seconds and 1.5 GB."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder, snippets = Path(name), list(_snippets(setup, 40))
        for model in ("hipool", "vispool"):
            graphpool.train(snippets, model=model, encoder=TWO_LAYER_BERT, output=folder / model)
        usual = watch(*GRAPHPOOL, "predict", folder / "vispool", write_lines(folder / "short.jsonl", snippets[:1]))
        for work, (file, write, kind, refusal) in _LIMITS.items():
            write(path := folder / file)
            command = ("predict", folder / kind, path, "-o", os.devnull) if kind else ("train", path, "--dry-run")
            time, memory, status, messages = watch(*GRAPHPOOL, *command)
            is_right = status == 0 if refusal is None else status != 0 and (refusal in messages or status == 3)
            assert is_right and time < 60 and memory < 1500, (work, time, memory, messages)
            rows += [Row(work, time, "a short text", usual[0]), Row(work, memory, "a short text", usual[1], "MB")]
    return rows
