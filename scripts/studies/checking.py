"""Measures how well `explain` finds the parts of a text that decide, and how well `audit` finds wrong labels."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

from graphpool import Predictor, train
from graphpool.evaluation.mistakes import doubts

from . import faithfulness
from .runs import read, texts, trained

_EVIDENCE_TEXTS = 60
_EVIDENCE_WORDS = range(300, 1500)
_LIME_TEXTS = 8
_PLANTED_TRAINING_TEXTS = 200
_PLANTED_TEST_TEXTS = 40
_TUNED_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TUNING_TEXTS = 140
# Short texts teach the encoder quickly. The test texts have several chunks.
_TUNING_WORDS = (30, 60, 100, 190)
_TUNED_TEST_WORDS = 380
_FLIPPED_SHARE = 0.05
_INSPECTED_SHARE = 0.07
_DRAWS = 3


def evidence(folder: Path) -> dict[str, Any]:
    """Runs the deletion test on the first test texts that are of medium length."""
    data = read(folder)
    result = trained(data.only("train"))
    chosen = [text for text in texts(data, "test") if len(text.split()) in _EVIDENCE_WORDS][:_EVIDENCE_TEXTS]
    return faithfulness.deletion(Predictor(result.model, result.tokenizer), chosen, _LIME_TEXTS)


def words(folder: Path) -> dict[str, Any]:
    """Runs the deletion test for words on all the test texts."""
    data = read(folder)
    result = trained(data.only("train"), model="vispool")
    return faithfulness.word_deletion(Predictor(result.model, result.tokenizer), texts(data, "test"))


def planted(folder: Path) -> dict[str, Any]:
    """Counts how often each recipe finds a sentence that was inserted to decide the label."""
    data = read(folder)
    rows = faithfulness.planted_rows(texts(data, "train")[:_PLANTED_TRAINING_TEXTS], is_test=False)
    new = faithfulness.planted_rows(texts(data, "test")[:_PLANTED_TEST_TEXTS], is_test=True)
    return {recipe: faithfulness.planted(train(rows, recipe=recipe), new) for recipe in ("blend", "fast")}


def tuned(folder: Path) -> dict[str, Any]:
    """Counts the same for a HiPool that Trainer fine-tuned, and for a blend on the encoder that this leaves."""
    data = read(folder)
    lengths = itertools.cycle(_TUNING_WORDS)
    short = [_first_words(text, next(lengths)) for text in texts(data, "train")[:_TUNING_TEXTS]]
    longer = [_first_words(text, _TUNED_TEST_WORDS) for text in texts(data, "test")[:_PLANTED_TEST_TEXTS]]
    rows = faithfulness.planted_rows(short, is_test=False)
    new = faithfulness.planted_rows(longer, is_test=True)

    shared: dict[str, Any] = {"model": "hipool", "chunk_length": 200, "text_column": "text"}
    paper: dict[str, Any] = {"chunk_overlap": 100, "chunk_pooling": "cls", "num_graph_layers": 2, "readout": "sum"}
    tuning: dict[str, Any] = {
        "freeze_encoder": False,
        "epochs": 4,
        "learning_rate": 1e-4,
        "per_device_train_batch_size": 8,
    }
    fine_tuned = train(rows, encoder=_TUNED_ENCODER, **shared, **paper, **tuning)
    with tempfile.TemporaryDirectory() as encoder:
        fine_tuned.model.get_submodule("model.encoder").save_pretrained(encoder)
        AutoTokenizer.from_pretrained(_TUNED_ENCODER).save_pretrained(encoder)
        blend = train(rows, recipe="blend", encoder=encoder, **shared)
    return {
        "Fine-tuned, with overlap": faithfulness.planted(fine_tuned, new),
        "Blend on that encoder": faithfulness.planted(blend, new),
    }


def _first_words(text: str, count: int) -> str:
    return " ".join(text.split()[:count])


def audit(folder: Path) -> dict[str, Any]:
    """Flips some labels, and returns for each draw the share of them that are among the most doubtful rows."""
    from cleanlab.rank import get_label_quality_scores

    data = read(folder).only("train")
    rows = data.splits["train"]
    classes = len(data.task.labels)
    found: dict[str, list[float]] = {"ours": [], "cleanlab": []}
    for draw in range(_DRAWS):
        generator = np.random.default_rng(draw)
        labels = data.references("train")
        flipped = generator.choice(len(labels), round(_FLIPPED_SHARE * len(labels)), replace=False)
        labels[flipped] = (labels[flipped] + generator.integers(1, classes, len(flipped))) % classes
        noisy = replace(data, splits={"train": rows.drop_columns("label").append_column("label", [labels])})
        held_out = trained(noisy).held_out["full"]
        probabilities = held_out.logits.double().softmax(dim=1).numpy()
        qualities = {
            "ours": -np.array([record["score"] for record in doubts(held_out)]),
            "cleanlab": get_label_quality_scores(labels, probabilities),
        }
        for name, quality in qualities.items():
            inspected = quality.argsort()[: round(_INSPECTED_SHARE * len(labels))]
            found[name].append(float(np.isin(flipped, inspected).mean()))
    return found
