"""Trains a small model of each kind, and stores it with its answers. Run it with a release on the path.

The code and the card that come with a checkpoint are left out, as the installed classes load it.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import graphpool
from tests import tiny

ROWS = tiny.labelled_rows(18, words=(2, 24), labels=list(tiny.CUES))
SINGLE_LABEL = ROWS
MULTI_LABEL = [row | {"label": ["a", "b"][: index % 3]} for index, row in enumerate(ROWS)]
REGRESSION = [row | {"label": 0.5 + index % 3} for index, row in enumerate(ROWS)]
PAIRS = [row | {"text_pair": tiny.filler(4, index)} for index, row in enumerate(ROWS)]
HIPOOL = {"model": "hipool", "chunk_length": 12, "graph_hidden_size": 8}
VISPOOL = {"model": "vispool", "graph_hidden_size": 8}
RUNS = {
    "hipool-blend": (SINGLE_LABEL, HIPOOL),
    "hipool-blend-regression": (REGRESSION, HIPOOL | {"chunk_overlap": 3, "max_chunks": 4}),
    "vispool-blend-multi-label": (MULTI_LABEL, VISPOOL),
    "vispool-blend-pairs": (PAIRS, VISPOOL),
    "fast": (SINGLE_LABEL, {"recipe": "fast", "chunk_length": 12}),
    "hipool-frozen-multi-label": (MULTI_LABEL, HIPOOL | {"epochs": 3}),
    "vispool-fine-tuned-regression": (REGRESSION, VISPOOL | {"epochs": 3}),
    "plain": (SINGLE_LABEL, {"model": "plain", "epochs": 3}),
}
KEPT_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "training.json")
TEXTS = ["superb", "The blue river. A stone of awful paper, and a neutral walk. Seven superb windows.", ""]


def answers(folder):
    """Returns what the model in the folder says of the texts, by each call that it supports."""
    predictor = graphpool.Predictor.from_pretrained(folder, device="cpu")
    texts = [(text, "a table") for text in TEXTS] if "pairs" in folder.name else TEXTS
    found = {
        "predict": predictor.predict(texts),
        "embed": predictor.embed(texts[:1]).tolist(),
        "explain": predictor.explain(texts[1:2])[0].to_dict(),
    }
    if predictor.training["terms"]:
        found["fast"] = predictor.predict(texts, fast=True)
    if predictor.labels:
        found["review"] = [record["review"] for record in predictor.predict(texts, min_accuracy=0.5)]
    return found


def store(target, scratch):
    encoder = Path(__file__).parent / "format-1" / "encoder"
    for name, (rows, options) in RUNS.items():
        graphpool.train(rows, output=scratch / name, encoder=encoder, cache=scratch / "cache", **options)
        (target / name).mkdir(parents=True)
        for file in KEPT_FILES:
            shutil.copyfile(scratch / name / file, target / name / file)
        (target / name / "expected.json").write_text(json.dumps(answers(target / name), indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        store(Path(sys.argv[1]), Path(name))
