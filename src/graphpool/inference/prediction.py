"""From logits to scores, decisions and the records that `graphpool predict` writes."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from ..data.problem_type import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ..data.texts import Example
from .batching import stream_logits
from .checkpoint import Classifier, task_of

_RESULT_KEYS = ("label", "labels", "score", "scores", "spans", "explained_label")


def to_scores(logits: Tensor, problem_type: str) -> Tensor:
    """Probabilities, or regression values, for logits [texts, labels]."""
    if problem_type == REGRESSION:
        return logits
    return logits.softmax(dim=-1) if problem_type == SINGLE_LABEL else logits.sigmoid()


def decide(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """Class numbers or values [texts], or for multi-label 0/1 marks [texts, labels], from logits [texts, labels]."""
    problem_type = task_of(config).problem_type
    if problem_type == MULTI_LABEL:
        return (logits.sigmoid() >= torch.tensor(getattr(config, "label_thresholds", None) or 0.5)).long()
    return logits.argmax(dim=-1) if problem_type == SINGLE_LABEL else logits.squeeze(-1)


def to_records(logits: Tensor, config: PreTrainedConfig) -> Iterator[dict[str, Any]]:
    """One record for each row of logits [texts, labels]."""
    task = task_of(config)
    for row, decision in zip(
        to_scores(logits, task.problem_type).tolist(), decide(logits, config).tolist(), strict=True
    ):
        if task.problem_type == REGRESSION:
            yield {"score": decision}
            continue
        scores = dict(zip(task.labels, row, strict=True))
        if task.problem_type == SINGLE_LABEL:
            yield {"label": task.labels[decision], "score": row[decision], "scores": scores}
        else:
            yield {"labels": [name for name, mark in zip(task.labels, decision, strict=True) if mark], "scores": scores}


def with_id(record: dict[str, Any], example: Example, id_column: str | None) -> dict[str, Any]:
    if id_column is None:
        return record
    return {"id" if id_column in _RESULT_KEYS else id_column: example.id, **record}


def predict(classifier: Classifier, examples: Iterable[Example], id_column: str | None) -> Iterator[dict[str, Any]]:
    """One record for each example, in order, without holding more than a window of them."""
    for window, logits in stream_logits(classifier, examples):
        for example, record in zip(window, to_records(logits, classifier.model.config), strict=True):
            yield with_id(record, example, id_column)
