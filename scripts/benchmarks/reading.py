"""Measures how the memory of `predict` grows with the size of its input file."""

import csv
import os
import tempfile
from pathlib import Path
from typing import Any

from graphpool import HiPoolForSequenceClassification, Predictor, load_data, load_tokenizer

from .measuring import TWO_LAYER_BERT, Row, Setup, in_new_process, peak_megabytes


def _write_copies(setup: Setup, path: Path, copies: int) -> Path:
    """Writes a CSV file that holds all of 20 Newsgroups so many times, and returns its path."""
    splits = load_data(setup.data / "20newsgroups").values()
    rows = [[row["text"], f"group {row['label']}"] for split in splits for row in split]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for _ in range(copies):
            writer.writerows(rows)
    return path


def _predicting_peak(setup: Setup, path: Path) -> float:
    # An encoder without layers and one chunk a text keep this quick; all that could grow with the file still runs.
    options: dict[str, Any] = {"text_config": {"num_hidden_layers": 0}, "max_chunks": 1}
    model = HiPoolForSequenceClassification.from_encoder_pretrained(TWO_LAYER_BERT, **options).to(setup.device)
    Predictor(model, load_tokenizer(TWO_LAYER_BERT, model.config)).predict(path, output=os.devnull)
    return peak_megabytes()


def streaming(setup: Setup) -> list[Row]:
    """Measures the peak memory of `predict` on four copies of a dataset, beside that on one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        large = in_new_process(_predicting_peak, setup, _write_copies(setup, path, 4))
        small = in_new_process(_predicting_peak, setup, _write_copies(setup, path, 1))
    return [Row("Peak memory of `predict`, four copies of 20 Newsgroups", large, "one copy", small, "MB")]
