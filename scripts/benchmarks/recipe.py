"""What the default recipe and its cheaper forms cost, as whole commands."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

import graphpool
from graphpool.encoding.backends.int8 import Int8Backend
from graphpool.onnx.graphs import open_session, quantize, trace
from graphpool.settings.recipe_files import load_recipe

from .measuring import GRAPHPOOL, Row, Setup, median_seconds, run, seconds, write_lines

_RELEASE, _ROOT = "425b677", Path(__file__).parents[2]
_DOCUMENTS, _TOKENS, _GROUPS, _ARCHIVE = 1500, 1000, 10, 10_000
_TRAINED, _PREDICTED = 600, 400
_ENCODER = load_recipe("blend")["encoder"]


def _documents(setup: Setup, split: str) -> list[dict[str, str]]:
    """The posts of each group end to end, cut every _TOKENS tokens. The groups take turns."""
    tokenizer, posts = AutoTokenizer.from_pretrained(_ENCODER), graphpool.load_data(setup.data / "20newsgroups")[split]

    def cut(group: int) -> Iterator[dict[str, str]]:
        text = "\n".join(post["text"] for post in posts.to_list() if post["label"] == group)
        spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False).offset_mapping
        for first in range(0, len(spans) - _TOKENS, _TOKENS):
            yield {"text": text[spans[first][0] : spans[first + _TOKENS][0]], "label": f"group {group}"}

    turns = zip(*(cycle(cut(group)) for group in range(_GROUPS)), strict=False)
    return [row for rows in islice(turns, _DOCUMENTS // _GROUPS) for row in rows]


def _accuracy(results: Path, rows: list[dict[str, str]]) -> float:
    found = (json.loads(line)["label"] for line in results.read_text("utf-8").splitlines())
    return 100 * sum(label == row["label"] for label, row in zip(found, rows, strict=True)) / len(rows)


def default_recipe(setup: Setup) -> list[Row]:
    """Each command starts with an empty cache, apart from the second `train`. It needs the repository's history."""
    with tempfile.TemporaryDirectory() as name:
        folder, new_rows = Path(name), _documents(setup, "test")[:_PREDICTED]
        old, new = (
            write_lines(folder / "train.jsonl", _documents(setup, "train")[:_TRAINED]),
            write_lines(folder / "new.jsonl", new_rows),
        )
        run("git", "-C", _ROOT, "archive", "--output", folder / "release.tar", "--prefix=release/", _RELEASE)
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", folder / "release.tar")

        def command(*arguments: Any, **variables: Any) -> float:
            return seconds(partial(run, *GRAPHPOOL, *arguments, GRAPHPOOL_CACHE=folder / "cache", **variables))

        ours = command("train", old, "-o", folder / "ours")
        again = command("train", old, "-o", folder / "again")
        start = seconds(partial(run, sys.executable, "-c", "import graphpool.api"))
        full, fast = (
            command("predict", folder / "ours", new, "-o", folder / f"{len(flag)}.jsonl", *flag)
            for flag in ([], ["--fast"])
        )
        released = command("train", old, "-o", folder / "released", PYTHONPATH=folder / "site")
        predicting = command("predict", folder / "released", new, "-o", folder / "2.jsonl", PYTHONPATH=folder / "site")
        scores = [_accuracy(folder / f"{number}.jsonl", new_rows) for number in (1, 0)]
    return [
        Row(f"`train`, {_TRAINED} documents", ours, "the first release", released),
        Row(f"`predict`, {_PREDICTED} documents", full, "the first release", predicting),
        Row(f"`predict --fast`, {_PREDICTED} documents", fast, "the first release's `predict`", predicting),
        Row("Accuracy of `predict --fast`", scores[0], "`predict`", scores[1], "%"),
        Row("`train` without its imports and encoding", again - start, "the encoding", ours - again),
    ]


def fast_recipe(setup: Setup) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        old = write_lines(folder / "train.jsonl", _documents(setup, "train"))
        new = write_lines(folder / "new.jsonl", islice(cycle(_documents(setup, "test")), _ARCHIVE))

        def ours() -> None:
            run(*GRAPHPOOL, "train", old, "--recipe=fast", "-o", folder / "model", "--overwrite")
            run(*GRAPHPOOL, "predict", folder / "model", new, "-o", os.devnull)

        peer = partial(run, sys.executable, Path(__file__).with_name("tfidf_peer.py"), old, new, os.devnull)
        work = f"`--recipe fast`: `train`, and `predict` {_ARCHIVE:,} documents"
        return [Row(work, seconds(ours), "scikit-learn's tuned TF-IDF + SVM", seconds(peer))]


def first_result(setup: Setup) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), _documents(setup, "train")[:20]
        graphpool.train(rows, output=folder / "model")
        short = write_lines(folder / "one.jsonl", [{"text": rows[0]["text"][:100]}])

        def until_first_line(*arguments: Any) -> None:
            with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                assert process.stdout and process.stdout.readline()
                process.kill()

        peers = {
            "`import torch, transformers`": "import torch, transformers",
            "importing transformers' model classes": "from transformers import AutoTokenizer, PreTrainedModel",
        }
        ours, *others = median_seconds(
            partial(until_first_line, *GRAPHPOOL, "predict", folder / "model", short),
            *(partial(until_first_line, sys.executable, "-uc", f"{code}; print(1)") for code in peers.values()),
            repeats=3,
        )
    return [Row("First result of `predict`", ours, peer, time) for peer, time in zip(peers, others, strict=True)]


@torch.no_grad()
def matrix_rate(setup: Setup) -> list[Row]:
    """On one core. The peer is one of the encoder's own int8 products, repeated on its own."""
    torch.set_num_threads(1)
    encoder, length = AutoModel.from_pretrained(_ENCODER), 300
    size, inner, layers = encoder.config.hidden_size, encoder.config.intermediate_size, encoder.config.num_hidden_layers
    ids = setup.token_rows(AutoTokenizer.from_pretrained(_ENCODER), 1, length).cpu()
    product = open_session(quantize(trace(torch.nn.Linear(size, inner), {"x": torch.ones(1, length, size)})), threads=1)
    with tempfile.TemporaryDirectory() as folder:
        converted: Any = Int8Backend().convert(encoder, Path(folder))
    x = np.random.default_rng(0).random((1, length, size), np.float32)
    chunk, alone = median_seconds(
        partial(converted, ids, torch.ones_like(ids)),
        lambda: [product.run(None, {"x": x}) for _ in range(20)],
        repeats=30,
    )
    operations = 2 * length * layers * size * (4 * size + 2 * inner + 2 * length)
    rates = operations / chunk / 1e9, 20 * 2 * length * size * inner / alone / 1e9
    return [Row("The int8 encoder on one core", rates[0], "one of its matrix products alone", rates[1], "GOP/s")]
