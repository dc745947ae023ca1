"""How well evidence finds the sentences that decide, and `audit` the labels that are wrong."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphpool import Predictor, train
from graphpool.evaluation.mistakes import doubts

from . import faithfulness
from .runs import read, texts, trained

_EVIDENCE_TEXTS, _EVIDENCE_WORDS, _LIME_TEXTS = 60, range(300, 1500), 8
_PLANTED_TRAINING, _PLANTED_TEST = 200, 40
_FLIPPED, _LOOKED_AT, _DRAWS = 0.05, 0.07, 3


def evidence(folder: Path) -> dict[str, Any]:
    data = read(folder)
    result = trained(data.only("train"))
    chosen = [text for text in texts(data, "test") if len(text.split()) in _EVIDENCE_WORDS][:_EVIDENCE_TEXTS]
    return faithfulness.deletion(Predictor(result.model, result.tokenizer), chosen, _LIME_TEXTS)


def planted(folder: Path) -> dict[str, Any]:
    data = read(folder)
    rows = faithfulness.planted_rows(texts(data, "train")[:_PLANTED_TRAINING], is_test=False)
    new = faithfulness.planted_rows(texts(data, "test")[:_PLANTED_TEST], is_test=True)
    return {recipe: faithfulness.planted(train(rows, recipe=recipe), new) for recipe in ("blend", "fast")}


def audit(folder: Path) -> dict[str, Any]:
    """For each draw, the share of the flipped labels that are among the first rows."""
    from cleanlab.rank import get_label_quality_scores

    data, found = read(folder).only("train"), dict[str, list[float]](ours=[], cleanlab=[])
    rows, classes = data.splits["train"], len(data.task.labels)
    for draw in range(_DRAWS):
        random, labels = np.random.default_rng(draw), data.references("train")
        flipped = random.choice(len(labels), round(_FLIPPED * len(labels)), replace=False)
        labels[flipped] = (labels[flipped] + random.integers(1, classes, len(flipped))) % classes
        noisy = replace(data, splits={"train": rows.drop_columns("label").append_column("label", [labels])})
        held_out = trained(noisy).held_out["full"]
        probabilities = held_out.logits.double().softmax(dim=1).numpy()
        scores = {
            "ours": -np.array([record["score"] for record in doubts(held_out)]),
            "cleanlab": get_label_quality_scores(labels, probabilities),
        }
        for name, quality in scores.items():
            found[name].append(float(np.isin(flipped, quality.argsort()[: round(_LOOKED_AT * len(labels))]).mean()))
    return found
