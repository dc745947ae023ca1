"""How the memory of predicting grows with the file."""

import csv
import os
import tempfile
from pathlib import Path
from typing import Any

from graphpool import HiPoolForSequenceClassification, Predictor, load_data, load_tokenizer

from .measuring import TWO_LAYER_BERT, Row, Setup, in_new_process, peak_megabytes


def _write_copies(setup: Setup, path: Path, copies: int) -> Path:
    splits = load_data(setup.data / "20newsgroups").values()
    rows = [{"text": row["text"], "label": f"group {row['label']}"} for split in splits for row in split] * copies
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *(row.values() for row in rows)])
    return path


def _predict(setup: Setup, path: Path) -> float:
    # An encoder without layers and one chunk a text keep this quick; all that could grow with the file still runs.
    options: dict[str, Any] = {"text_config": {"num_hidden_layers": 0}, "max_chunks": 1}
    model = HiPoolForSequenceClassification.from_encoder_pretrained(TWO_LAYER_BERT, **options).to(setup.device)
    Predictor(model, load_tokenizer(TWO_LAYER_BERT, model.config)).predict(path, output=os.devnull)
    return peak_megabytes()


def streaming(setup: Setup) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        large, small = (
            in_new_process(_predict, setup, _write_copies(setup, Path(folder) / "data.csv", n)) for n in (4, 1)
        )
    return [Row("Peak memory of `predict`, four copies of 20 Newsgroups", large, "one copy", small, "MB")]
