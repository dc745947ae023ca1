"""What the default recipe for documents costs, from the command line."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from graphpool import load_data
from graphpool.data.holdout import hold_out
from graphpool.data.loading import read_training_data
from graphpool.experiments.tfidf import fit_tfidf
from graphpool.readers.table import ReadOptions
from graphpool.settings.request import Request, resolve_settings

from .measuring import Row, Setup, seconds

DOCUMENTS, TOKENS, GROUPS = 1500, 1000, 10


def _documents(tokenizer: Any, posts: list[str]) -> Iterator[str]:
    """The posts end to end, cut every TOKENS tokens."""
    text = "\n".join(posts)
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False).offset_mapping
    for first in range(0, len(spans) - TOKENS, TOKENS):
        yield text[spans[first][0] : spans[first + TOKENS][0]]


def default_recipe(setup: Setup) -> list[Row]:
    settings = resolve_settings(Request(), "hipool")
    tokenizer = AutoTokenizer.from_pretrained(settings.encoder)
    posts = load_data(setup.data / "20newsgroups")["train"].to_list()
    lines = [
        json.dumps({"text": text, "label": f"group {group}"})
        for group in range(GROUPS)
        for text in islice(
            _documents(tokenizer, [post["text"] for post in posts if post["label"] == group]), DOCUMENTS // GROUPS
        )
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "documents.jsonl"
        path.write_text("\n".join(lines), encoding="utf-8")
        command = [sys.executable, "-m", "graphpool_cli", "train", str(path), f"--output={folder}/model"]
        ours = seconds(partial(subprocess.run, [*command, f"--set=use_cpu={setup.device == 'cpu'}"], check=True))
        data = hold_out(read_training_data(path, ReadOptions()), "validation", settings.validation_fraction, 0)
    # The baseline always predicts a test split, outside its training time.
    data.splits["test"] = data.splits["validation"]
    _, peer, _ = fit_tfidf(data, settings, 1.0)
    return [Row(f"`graphpool train`, {len(lines):,} documents of {TOKENS:,} tokens", ours, "TF-IDF + SVM", peer)]
