"""Where a model and the labels disagree: the model's mistakes, and the labels that may be wrong."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.labelled_data import LabelledData
from .scoring import Evaluation

logger = logging.getLogger(__name__)

# A warning lists at most this many texts, and this many copies of each.
_MOST_LISTED = 10


def mistakes(evaluation: Evaluation, most: int | None = None) -> list[dict[str, Any]]:
    """Returns a record of each wrong answer, the most confident first. For regression, the largest error is first."""
    problem_type = evaluation.problem_type
    sizes = problem_type.mistake_sizes(evaluation.logits, evaluation.predictions, evaluation.references)
    wrong = np.flatnonzero(~evaluation.is_right())
    worst_first = wrong[np.argsort(-sizes[wrong], kind="stable")[:most]]

    # The rows can be read only in ascending order.
    ascending = np.sort(worst_first)
    rows = evaluation.data.rows(evaluation.split, evaluation.positions[ascending])
    records = {}
    for index, row in zip(ascending, rows, strict=True):
        record: dict[str, Any] = {key: row[key] for key in ("id", "row") if key in row}
        record["label"] = evaluation.named(evaluation.references[index])
        record["predicted"] = evaluation.named(evaluation.predictions[index])
        record[problem_type.mistake_field] = float(sizes[index])
        record |= {key: row[key] for key in ("text", "text_pair") if key in row}
        records[index] = record
    return [records[index] for index in worst_first]


def doubts(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """Yields a record for every row, whose score is higher the worse its label fits the held-out logits."""
    scores = evaluation.problem_type.doubts(evaluation.logits, evaluation.references).tolist()
    for index, row in enumerate(evaluation.rows()):
        yield {
            "id": row.get("id", row["row"]),
            "label": evaluation.named(evaluation.references[index]),
            "suggested": evaluation.named(evaluation.predictions[index]),
            "score": scores[index],
            "row": row["row"],
            "split": evaluation.split,
        }


def report_conflicts(data: LabelledData) -> None:
    """Warns of copies of a text that have different labels. Letter case and spacing are ignored."""
    conflicts = _conflicting_texts(data)
    if not conflicts:
        logger.info("No text has a duplicate with a different label.")
        return
    copies = defaultdict(list)
    for split in data.splits:
        for row, reference in zip(data.rows(split), data.references(split), strict=True):
            key = _text_key(row)
            if key in conflicts:
                label = data.task.problem_type.named(reference, data.label_names)
                copies[key].append(f"{row['place']} has {label!r}")
    lines = [f"{len(copies):,} text(s) have duplicates with different labels, among them:"]
    for places in list(copies.values())[:_MOST_LISTED]:
        lines.append("  " + "; ".join(places[:_MOST_LISTED]))
    logger.warning("\n".join(lines))


def _conflicting_texts(data: LabelledData) -> set[int]:
    """Returns the keys of the texts that occur with more than one label."""
    first_label: dict[int, object] = {}
    conflicts = set()
    for split in data.splits:
        for row in data.rows(split):
            key = _text_key(row)
            if first_label.setdefault(key, row["label"]) != row["label"]:
                conflicts.add(key)
    return conflicts


def _text_key(row: dict[str, Any]) -> int:
    """Returns a number that the copies of a row's text, or of its pair of texts, have in common."""
    texts = [row["text"], row.get("text_pair", "")]
    return hash(tuple(" ".join(text.casefold().split()) for text in texts))
