"""Where a model and the labels disagree: its mistakes, and the labels that may be wrong."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..data.labelled_data import LabelledData
from ..task import MULTI_LABEL, REGRESSION
from .scoring import Evaluation

logger = logging.getLogger(__name__)

_MOST_NAMED = 10


def mistakes(evaluation: Evaluation, most: int | None = None) -> list[dict[str, Any]]:
    """The most confident first; for regression, the largest."""
    is_regression = evaluation.data.task.problem_type is REGRESSION
    sizes = abs(evaluation.predictions - evaluation.references) if is_regression else evaluation.confidences()
    wrong = np.flatnonzero(~evaluation.is_right())
    chosen = np.sort(wrong[np.argsort(-sizes[wrong], kind="stable")[:most]])
    found = [
        {key: row[key] for key in ("id", "row") if key in row}
        | {"label": evaluation.named(evaluation.references[index])}
        | {"predicted": evaluation.named(evaluation.predictions[index])}
        | {"error" if is_regression else "score": float(sizes[index])}
        | {key: row[key] for key in ("text", "text_pair") if key in row}
        for index, row in zip(chosen, evaluation.data.rows(evaluation.split, evaluation.positions[chosen]), strict=True)
    ]
    return [found[index] for index in np.argsort(-sizes[chosen], kind="stable")]


def doubts(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    """A record for every row, with a score that is higher the less its label fits the held-out logits."""
    for row, score, label, suggested in zip(
        evaluation.rows(), _doubt(evaluation).tolist(), evaluation.references, evaluation.predictions, strict=True
    ):
        answers = {"label": evaluation.named(label), "suggested": evaluation.named(suggested), "score": score}
        yield {"id": row.get("id", row["row"]), **answers, "row": row["row"], "split": evaluation.split}


def _doubt(evaluation: Evaluation) -> NDArray[Any]:
    """[texts]: 1 less the probability of the label, or of the least likely mark; for regression, the error."""
    problem_type, references = evaluation.data.task.problem_type, evaluation.references
    if problem_type is REGRESSION:
        return abs(evaluation.predictions - references)
    unseen = len(evaluation.data.label_names) - evaluation.logits.shape[1]
    scores = torch.nn.functional.pad(problem_type.scores(evaluation.logits.double()), (0, unseen)).numpy()
    if problem_type is MULTI_LABEL:
        return abs(references - scores).max(axis=1)
    return 1 - scores[np.arange(len(scores)), references]


def report_conflicts(data: LabelledData) -> None:
    """Warn of copies of a text that have different labels, whatever their case and spacing."""

    def keyed() -> Iterator[tuple[int, dict[str, Any]]]:
        for row in (row for split in data.splits for row in data.rows(split)):
            yield hash(tuple(" ".join(row.get(key, "").casefold().split()) for key in ("text", "text_pair"))), row

    first: dict[int, Any] = {}
    conflicts = {key for key, row in keyed() if first.setdefault(key, row["label"]) != row["label"]}
    places = defaultdict(list)
    for key, row in keyed() if conflicts else ():
        if key in conflicts:
            label, names = row["label"], data.label_names
            named = [names[one] for one in label] if isinstance(label, list) else names[label] if names else label
            places[key].append(f"{row['place']} has {named!r}")
    if places:
        lines = "".join(f"\n  {'; '.join(one[:_MOST_NAMED])}" for one in list(places.values())[:_MOST_NAMED])
        logger.warning(f"{len(places):,} text(s) have duplicates with different labels, among them:{lines}")
    else:
        logger.info("No text has a duplicate with a different label.")
