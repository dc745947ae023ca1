"""What was understood of the training data, for a user to check before the work starts."""

import logging
import statistics
from typing import Any

import numpy as np

from ..readers.table import shorten
from ..task import MULTI_LABEL, REGRESSION
from .cell_kinds import word_count
from .labelled_data import LabelledData

logger = logging.getLogger(__name__)

_LENGTH_SAMPLE, _MOST_LABELS, _START_CHARACTERS = 2000, 20, 200


def summarize(data: LabelledData) -> dict[str, Any]:
    """Say it, and return it."""
    task, references = data.task, data.references("train")
    step = max(1, len(references) // _LENGTH_SAMPLE)
    words = [round(word_count(f"{one.text} {one.pair or ''}")) for one in data.examples("train", step)]
    summary: dict[str, Any] = {
        "rows": {split: len(rows) for split, rows in data.splits.items()},
        "columns": data.columns.as_record(),
        "problem_type": task.problem_type.short_name,
        "words": {"least": min(words), "median": statistics.median_low(words), "most": max(words)},
        "first_text": next(data.examples("train")).text[:_START_CHARACTERS],
    }
    if task.problem_type is REGRESSION:
        summary["targets"] = {
            name: float(of(references)) for name, of in (("least", min), ("median", np.median), ("most", max))
        }
        labels = "Targets: from {least:g} to {most:g}, with a median of {median:g}.".format(**summary["targets"])
    else:
        counts = (
            references.sum(axis=0)
            if task.problem_type is MULTI_LABEL
            else np.bincount(references, minlength=len(task.labels))
        )
        summary["labels"] = dict(zip(task.labels, counts.tolist(), strict=False))
        shown = [
            f"{shorten(name)} {count:,}" for name, count in sorted(summary["labels"].items(), key=lambda one: -one[1])
        ]
        half, hidden = _MOST_LABELS // 2, len(shown) - _MOST_LABELS
        labels = (
            "Label counts: "
            + ", ".join([*shown[:half], f"{hidden:,} more", *shown[-half:]] if hidden > 0 else shown)
            + "."
        )
    lines = [
        "Rows: " + ", ".join(f"{count:,} {split}" for split, count in summary["rows"].items()) + ".",
        labels,
        "Lengths: from {least:,} to {most:,} words, with a median of {median:,}".format(**summary["words"])
        + f", in {len(words):,} sampled texts" * (step > 1)
        + ".",
        f"The first text begins {summary['first_text']!r}.",
    ]
    logger.info("\n".join(lines))
    return summary
