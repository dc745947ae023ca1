"""Measures what the default recipe and its cheaper forms cost, as whole commands."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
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
# The commit whose commands are the baseline. Its default is a blend on all the layers.
_RELEASE = "f76bac2"
_ENCODER = load_recipe("blend")["encoder"]
_ALL_NEWSGROUPS = 20
# So many of them are the labels.
_NEWSGROUPS = 10
_DOCUMENTS_PER_SPLIT = 1500
_TOKENS_PER_DOCUMENT = 1000
_PREDICTED_DOCUMENTS = 300
_ARCHIVE_DOCUMENTS = 10_000
_QUESTIONS = 1500


def _posts(setup: Setup, split: str, group: int) -> str:
    """Returns the posts of one newsgroup, joined."""
    posts = _newsgroups(setup)[split]
    return "\n".join(posts["text"][row] for row, label in enumerate(posts["label"]) if label == group)


@cache
def _newsgroups(setup: Setup) -> dict[str, dict[str, list[Any]]]:
    return {split: posts.to_dict() for split, posts in graphpool.load_data(setup.data / "20newsgroups").items()}


def _cut(text: str, tokenizer: Any) -> Iterator[str]:
    """Yields the parts of a text that have a document's number of tokens."""
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False).offset_mapping
    for first in range(0, len(offsets) - _TOKENS_PER_DOCUMENT, _TOKENS_PER_DOCUMENT):
        start = offsets[first][0]
        end = offsets[first + _TOKENS_PER_DOCUMENT][0]
        yield text[start:end]


def _documents(setup: Setup, split: str) -> list[dict[str, str]]:
    """Returns documents of equal length, cut from the joined posts of each newsgroup. The groups take turns."""
    tokenizer = AutoTokenizer.from_pretrained(_ENCODER)
    # A group that runs out of text starts again.
    groups = [cycle(_cut(_posts(setup, split, group), tokenizer)) for group in range(_NEWSGROUPS)]
    return [
        {"text": next(texts), "label": f"group {group}"}
        for _ in range(_DOCUMENTS_PER_SPLIT // _NEWSGROUPS)
        for group, texts in enumerate(groups)
    ]


def _archive(setup: Setup, labelled: list[dict[str, str]]) -> list[dict[str, str]]:
    """Returns documents that begin with the labelled ones. All differ, as repeats would be quicker to tokenize."""
    tokenizer = AutoTokenizer.from_pretrained(_ENCODER)
    texts = dict.fromkeys(row["text"] for row in labelled)
    for split in ("train", "test"):
        for group in range(_ALL_NEWSGROUPS):
            texts |= dict.fromkeys(_cut(_posts(setup, split, group), tokenizer))
    assert len(texts) >= _ARCHIVE_DOCUMENTS
    return [{"text": text} for text in islice(texts, _ARCHIVE_DOCUMENTS)]


def _labels_in(results: Path) -> list[str]:
    return [json.loads(line)["label"] for line in results.read_text("utf-8").splitlines()]


def _accuracy(labels: list[str], rows: list[dict[str, str]]) -> float:
    return 100 * sum(label == row["label"] for label, row in zip(labels, rows, strict=True)) / len(rows)


def _install_release(folder: Path) -> Path:
    """Installs the baseline from the repository's history, and returns the folder to put on PYTHONPATH."""
    archive = folder / "release.tar"
    site = folder / "site"
    run("git", "-C", _ROOT, "archive", "--output", archive, "--prefix=release/", _RELEASE)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, archive)
    return site


def default_recipe(setup: Setup) -> list[Row]:
    """Times `train` and `predict` on Hyperpartisan, beside an earlier release. It needs the repository's history."""
    articles = graphpool.load_data(setup.data / "hyperpartisan")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        labelled = write_lines(folder / "train.jsonl", articles["train"])
        new = write_lines(folder / "new.jsonl", islice(articles["test"], _PREDICTED_DOCUMENTS))

        def times(name: str, **variables: Any) -> list[float]:
            """Returns the seconds to train from an empty cache, to predict, and to predict with --fast."""
            variables |= {"GRAPHPOOL_CACHE": folder / f"{name}-cache", "ORT_DISABLE_TELEMETRY": 1}
            model = folder / name
            commands = [("train", labelled, "-o", model), ("predict", model, new), ("predict", model, new, "--fast")]
            return [seconds(partial(run, *GRAPHPOOL, *command, **variables)) for command in commands]

        training, predicting, fast = times("ours")
        old_training, old_predicting, old_fast = times("released", PYTHONPATH=_install_release(folder))
    predicted = f"{_PREDICTED_DOCUMENTS} articles"
    release = f"commit {_RELEASE}"
    return [
        Row(f"`train`, {len(articles['train'])} articles", training, release, old_training),
        Row(f"`predict`, {predicted}", predicting, release, old_predicting),
        Row(f"`predict --fast`, {predicted}", fast, release, old_fast),
        Row(f"`predict --fast`, {predicted}", fast, f"`predict` of {release}", old_predicting),
    ]


def fast_recipe(setup: Setup) -> list[Row]:
    """Times training and predicting with the fast recipe, beside a script that uses scikit-learn alone."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        labelled = write_lines(folder / "train.jsonl", _documents(setup, "train"))
        scored = list({row["text"]: row for row in _documents(setup, "test")}.values())
        new = write_lines(folder / "new.jsonl", _archive(setup, scored))
        our_results = folder / "ours.jsonl"
        peer_results = folder / "peer.txt"

        def ours() -> None:
            run(*GRAPHPOOL, "train", labelled, "--recipe=fast", "-o", folder / "model")
            run(*GRAPHPOOL, "predict", folder / "model", new, "-o", our_results)

        our_seconds = seconds(ours)
        peer_script = Path(__file__).with_name("tfidf_peer.py")
        peer_seconds = seconds(partial(run, sys.executable, peer_script, labelled, new, peer_results))
        our_accuracy = _accuracy(_labels_in(our_results)[: len(scored)], scored)
        peer_accuracy = _accuracy(peer_results.read_text("utf-8").splitlines()[: len(scored)], scored)
    work = f"`--recipe fast`: `train`, and `predict` {_ARCHIVE_DOCUMENTS:,} documents"
    peer = "scikit-learn's tuned TF-IDF + SVM"
    return [
        Row(work, our_seconds, peer, peer_seconds),
        Row(f"Accuracy of `--recipe fast` on {len(scored):,} of them", our_accuracy, peer, peer_accuracy, "%"),
    ]


def first_result(setup: Setup) -> list[Row]:
    """Times the wait for the first line of `predict`, beside the imports that it cannot avoid."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = _documents(setup, "train")[:20]
        # With so few rows the default would be float32, whereas most models run in int8.
        graphpool.train(rows, output=folder / "model", backend="int8")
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


def short_texts(setup: Setup) -> list[Row]:
    """Measures the questions that `embed` encodes a second in int8, beside sentence-transformers in float32."""
    # It takes seconds to import, which the other benchmarks should not wait for.
    from sentence_transformers import SentenceTransformer

    texts = setup.texts("banking77")[:_QUESTIONS]
    model = graphpool.VISPoolForSequenceClassification.from_encoder_pretrained(_ENCODER)
    predictor = graphpool.Predictor(model, graphpool.load_tokenizer(_ENCODER, model.config), backend="int8")
    peer = SentenceTransformer(_ENCODER, device="cpu")
    vectors = {}

    def ours() -> None:
        vectors["int8"] = torch.from_numpy(predictor.embed(texts))

    def theirs() -> None:
        vectors["float32"] = peer.encode(texts, convert_to_tensor=True)

    our_rate, peer_rate = (len(texts) / time for time in median_seconds(ours, theirs, repeats=2))
    least_cosine = float(torch.cosine_similarity(vectors["int8"], vectors["float32"]).min())
    name = "sentence-transformers in float32"
    return [
        Row(f"`embed`, {len(texts):,} questions", our_rate, name, peer_rate, "texts/s"),
        Row(
            "The least cosine of a question's vector to that in float32", 100 * least_cosine, "equal vectors", 100, "%"
        ),
    ]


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
