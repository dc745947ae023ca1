"""Measures learning from few labels: a further `suggest`, many unlabelled texts, and the fit on few examples."""

import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import graphpool

from .measuring import (
    GRAPHPOOL,
    TWO_LAYER_BERT,
    Row,
    Setup,
    WatchedCommand,
    median_seconds,
    seconds,
    watch,
    write_lines,
)
from .scale import snippets, time_and_memory

_SUGGESTED_FROM = 5000
_LABELLED = 200


def suggesting(setup: Setup) -> list[Row]:
    """Times `suggest` on questions that are in the cache, beside the part of its first call that encodes them."""
    data = graphpool.load_data(setup.data / "banking77")["train"]
    names = data.features["label"].names
    rows = [
        {"text": row["text"], "label": names[row["label"]] if number < _LABELLED else None}
        for number, row in enumerate(data.to_list()[:_SUGGESTED_FROM])
    ]
    with tempfile.TemporaryDirectory() as cache:
        # This converts the encoder, which is no part of encoding.
        graphpool.suggest(rows[_LABELLED - 10 : _LABELLED + 10], count=1, cache=cache)
        suggest = partial(graphpool.suggest, rows, labels=names, cache=cache)
        first = seconds(suggest)
        # Another seed is another request, so this loads the encoder again and encodes nothing.
        loading = seconds(partial(suggest, seed=1))
        (further,) = median_seconds(suggest, repeats=3)
    return [
        Row("A further `suggest`, 5,000 questions", further, "encoding them", first - loading),
        Row("The same, loading the encoder again", loading, "encoding them", first - loading),
    ]


def _train_from_cache(setup: Setup, folder: Path, count: int) -> WatchedCommand:
    rows = (row if number < _LABELLED else {"text": row["text"]} for number, row in enumerate(snippets(setup, count)))
    data = write_lines(folder / "data.jsonl", rows)
    command = [*GRAPHPOOL, "train", data, "--encoder", TWO_LAYER_BERT, "--cache", folder, "-o", folder / "model"]
    for _ in ("encoding", "measured"):
        training = watch(*command, "--overwrite")
        assert training.status == 0, training.messages
    return training


def unlabelled(setup: Setup) -> list[Row]:
    """Measures `train` with 100,000 unlabelled texts beside a tenth as many, once their vectors are in the cache."""
    with tempfile.TemporaryDirectory() as name:
        large, small = (_train_from_cache(setup, Path(name), _LABELLED + count) for count in (100_000, 10_000))
    return time_and_memory("`train`, two-layer BERT, 100,000 unlabelled texts", large, "10,000", small)


def few_examples(setup: Setup) -> list[Row]:
    """Times `train` on cached texts with the graph's short schedule, beside the schedule of larger sets."""
    sentences = graphpool.load_data(setup.data / "glue-sst2")["train"].select(range(16))
    rows = []
    for title, data in {"16 sentences": sentences, "`banking77-5`": setup.data / "banking77-5"}.items():
        train = partial(graphpool.train, data)
        unshortened = mock.patch("graphpool.blending.terms.node_term._FEW_TEXTS_PER_OUTPUT", 0)(train)
        short, full = median_seconds(train, unshortened, repeats=1)
        rows.append(Row(f"`train`, {title}", short, "with the graph's full schedule", full))
    return rows
