"""Measures what the default recipe and its cheaper forms cost, as whole commands."""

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

_ROOT = Path(__file__).parents[2]
# The commit whose commands are the baseline. Its default is HiPool alone, in float32.
_FIRST_RELEASE = "425b677"
_ENCODER = load_recipe("blend")["encoder"]
_NEWSGROUPS = 10
_DOCUMENTS_PER_SPLIT = 1500
_TOKENS_PER_DOCUMENT = 1000
_TRAINED_DOCUMENTS = 600
_PREDICTED_DOCUMENTS = 400
_ARCHIVE_DOCUMENTS = 10_000


def _documents(setup: Setup, split: str) -> list[dict[str, str]]:
    """Returns documents of equal length, cut from the joined posts of each newsgroup. The groups take turns."""
    tokenizer = AutoTokenizer.from_pretrained(_ENCODER)
    posts = graphpool.load_data(setup.data / "20newsgroups")[split]

    def cut(group: int) -> Iterator[dict[str, str]]:
        text = "\n".join(post["text"] for post in posts.to_list() if post["label"] == group)
        offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False).offset_mapping
        for first in range(0, len(offsets) - _TOKENS_PER_DOCUMENT, _TOKENS_PER_DOCUMENT):
            start = offsets[first][0]
            end = offsets[first + _TOKENS_PER_DOCUMENT][0]
            yield {"text": text[start:end], "label": f"group {group}"}

    # A group that runs out of text starts again.
    groups = [cycle(cut(group)) for group in range(_NEWSGROUPS)]
    return [next(group) for _ in range(_DOCUMENTS_PER_SPLIT // _NEWSGROUPS) for group in groups]


def _accuracy(results: Path, rows: list[dict[str, str]]) -> float:
    found = (json.loads(line)["label"] for line in results.read_text("utf-8").splitlines())
    return 100 * sum(label == row["label"] for label, row in zip(found, rows, strict=True)) / len(rows)


def _install_first_release(folder: Path) -> Path:
    """Installs the baseline from the repository's history, and returns the folder to put on PYTHONPATH."""
    archive = folder / "release.tar"
    site = folder / "site"
    run("git", "-C", _ROOT, "archive", "--output", archive, "--prefix=release/", _FIRST_RELEASE)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, archive)
    return site


def default_recipe(setup: Setup) -> list[Row]:
    """Times `train` and `predict` beside those of the first release. It needs the repository's history."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        new_rows = _documents(setup, "test")[:_PREDICTED_DOCUMENTS]
        labelled = write_lines(folder / "train.jsonl", _documents(setup, "train")[:_TRAINED_DOCUMENTS])
        new = write_lines(folder / "new.jsonl", new_rows)
        site = _install_first_release(folder)

        def timed(*arguments: Any, **variables: Any) -> float:
            return seconds(partial(run, *GRAPHPOOL, *arguments, GRAPHPOOL_CACHE=folder / "cache", **variables))

        training = timed("train", labelled, "-o", folder / "ours")
        # The second run finds its vectors in the cache, so the difference is the time to encode.
        cached_training = timed("train", labelled, "-o", folder / "again")
        importing = seconds(partial(run, sys.executable, "-c", "import graphpool.api"))
        predicting = timed("predict", folder / "ours", new, "-o", folder / "full.jsonl")
        fast_predicting = timed("predict", folder / "ours", new, "-o", folder / "fast.jsonl", "--fast")
        old_training = timed("train", labelled, "-o", folder / "released", PYTHONPATH=site)
        old_predicting = timed("predict", folder / "released", new, "-o", folder / "released.jsonl", PYTHONPATH=site)
        fast_accuracy = _accuracy(folder / "fast.jsonl", new_rows)
        full_accuracy = _accuracy(folder / "full.jsonl", new_rows)
    predicted = f"{_PREDICTED_DOCUMENTS} documents"
    encoding = training - cached_training
    return [
        Row(f"`train`, {_TRAINED_DOCUMENTS} documents", training, "the first release", old_training),
        Row(f"`predict`, {predicted}", predicting, "the first release", old_predicting),
        Row(f"`predict --fast`, {predicted}", fast_predicting, "the first release's `predict`", old_predicting),
        Row("Accuracy of `predict --fast`", fast_accuracy, "`predict`", full_accuracy, "%"),
        Row("`train` without its imports and encoding", cached_training - importing, "the encoding", encoding),
    ]


def fast_recipe(setup: Setup) -> list[Row]:
    """Times training and predicting with the fast recipe, beside a script that uses scikit-learn alone."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        labelled = write_lines(folder / "train.jsonl", _documents(setup, "train"))
        new = write_lines(folder / "new.jsonl", islice(cycle(_documents(setup, "test")), _ARCHIVE_DOCUMENTS))

        def ours() -> None:
            run(*GRAPHPOOL, "train", labelled, "--recipe=fast", "-o", folder / "model", "--overwrite")
            run(*GRAPHPOOL, "predict", folder / "model", new, "-o", os.devnull)

        peer = partial(run, sys.executable, Path(__file__).with_name("tfidf_peer.py"), labelled, new, os.devnull)
        work = f"`--recipe fast`: `train`, and `predict` {_ARCHIVE_DOCUMENTS:,} documents"
        return [Row(work, seconds(ours), "scikit-learn's tuned TF-IDF + SVM", seconds(peer))]


def first_result(setup: Setup) -> list[Row]:
    """Times the wait for the first line of `predict`, beside the imports that it cannot avoid."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = _documents(setup, "train")[:20]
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
    """Measures the int8 encoder's operations a second on one core, beside those of one of its matrix products."""
    torch.set_num_threads(1)
    length = 300
    products_per_turn = 20
    encoder = AutoModel.from_pretrained(_ENCODER)
    size = encoder.config.hidden_size
    inner_size = encoder.config.intermediate_size
    ids = setup.token_rows(AutoTokenizer.from_pretrained(_ENCODER), 1, length).cpu()
    traced_product = trace(torch.nn.Linear(size, inner_size), {"x": torch.ones(1, length, size)})
    product = open_session(quantize(traced_product), threads=1)
    with tempfile.TemporaryDirectory() as folder:
        converted: Any = Int8Backend().convert(encoder, Path(folder))
    x = np.random.default_rng(0).random((1, length, size), np.float32)
    encoder_seconds, product_seconds = median_seconds(
        partial(converted, ids, torch.ones_like(ids)),
        lambda: [product.run(None, {"x": x}) for _ in range(products_per_turn)],
        repeats=30,
    )
    # A layer has four projections and two products in its attention, and two feed-forward products.
    layer_operations = 2 * length * size * (4 * size + 2 * length + 2 * inner_size)
    encoder_rate = encoder.config.num_hidden_layers * layer_operations / encoder_seconds / 1e9
    product_rate = products_per_turn * 2 * length * size * inner_size / product_seconds / 1e9
    work = "The int8 encoder on one core"
    return [Row(work, encoder_rate, "one of its matrix products alone", product_rate, "GOP/s")]
