"""What a model predicts, and all that differs by problem type: the loss, the scores and the decisions."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig

from .configuration.errors import GraphpoolError


class ProblemType(StrEnum):
    """The values are those of transformers."""

    SINGLE_LABEL = "single_label_classification"
    MULTI_LABEL = "multi_label_classification"
    REGRESSION = "regression"

    @property
    def short_name(self) -> str:
        return self.name.lower().replace("_", "-")

    @classmethod
    def parse(cls, name: str) -> Self:
        for kind in cls:
            short = kind.short_name
            if name.casefold().replace("_", "-") in (short, f"{short}-classification", short.removesuffix("-label")):
                return kind
        choices = ", ".join(kind.short_name for kind in cls)
        raise GraphpoolError(f"There is no problem type {name!r}. Choose from: {choices}.")

    def scores(self, logits: Tensor) -> Tensor:
        """Probabilities, or regression values, for logits [texts, labels]."""
        if self is REGRESSION:
            return logits
        return logits.softmax(dim=-1) if self is SINGLE_LABEL else logits.sigmoid()

    def total_loss(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None, smoothing: float = 0) -> Tensor:
        """Summed over logits [texts, labels]. labels are [texts] or [texts, labels], and weights [labels]."""
        if self is SINGLE_LABEL:
            return F.cross_entropy(logits, labels, weights, reduction="sum", label_smoothing=smoothing)
        if self is MULTI_LABEL:
            return F.binary_cross_entropy_with_logits(logits, labels, pos_weight=weights, reduction="sum")
        return F.mse_loss(logits, labels.view_as(logits), reduction="sum")

    def balanced_weights(self, labels: Tensor, num_labels: int) -> Tensor:
        """Weights [labels] under which each class, or each label's presence and absence, counts as much in all."""
        if self is REGRESSION:
            raise GraphpoolError("class_weights needs classes, and these labels are regression targets. Leave it out.")
        if self is MULTI_LABEL:
            present = labels.sum(dim=0)
            return (len(labels) - present).clamp(min=1) / present.clamp(min=1)
        counts = torch.bincount(labels, minlength=num_labels)
        return len(labels) / (counts.count_nonzero() * counts.clamp(min=1))


SINGLE_LABEL, MULTI_LABEL, REGRESSION = ProblemType.SINGLE_LABEL, ProblemType.MULTI_LABEL, ProblemType.REGRESSION
MAIN_METRIC = {SINGLE_LABEL: "accuracy", MULTI_LABEL: "f1_micro", REGRESSION: "pearson"}


@dataclass(frozen=True)
class Task:
    """`labels` are a model's outputs, in order; regression has none."""

    problem_type: ProblemType
    labels: tuple[str, ...]
    pairs: bool

    @classmethod
    def of(cls, config: PreTrainedConfig) -> Self:
        problem_type = ProblemType(config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE_LABEL))
        labels = () if problem_type is REGRESSION else tuple(str(config.id2label[i]) for i in range(config.num_labels))
        return cls(problem_type, labels, pairs=bool(trained_columns(config).get("pair")))


def trained_columns(config: PreTrainedConfig) -> dict[str, Any]:
    """The columns of the training data by role; empty for a model that a script trained."""
    return getattr(config, "data_columns", None) or {}


def label_thresholds(config: PreTrainedConfig) -> list[float]:
    """For multi-label. transformers' own classes keep the stored ones when a script changes the labels."""
    stored = getattr(config, "label_thresholds", None) or []
    return stored if len(stored) == config.num_labels else [0.5] * config.num_labels


def decide(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """Class numbers or values [texts], or for multi-label 0/1 marks [texts, labels], from logits [texts, labels]."""
    problem_type = Task.of(config).problem_type
    if problem_type is MULTI_LABEL:
        return (logits.sigmoid() >= torch.tensor(label_thresholds(config))).long()
    return logits.argmax(dim=-1) if problem_type is SINGLE_LABEL else logits.squeeze(-1)


def to_records(logits: Tensor, config: PreTrainedConfig) -> Iterator[dict[str, Any]]:
    """One record for each row of logits [texts, labels]."""
    task = Task.of(config)
    for row, decision in zip(task.problem_type.scores(logits).tolist(), decide(logits, config).tolist(), strict=True):
        if task.problem_type is REGRESSION:
            yield {"score": decision}
            continue
        scores = dict(zip(task.labels, row, strict=True))
        if task.problem_type is SINGLE_LABEL:
            yield {"label": task.labels[decision], "score": row[decision], "scores": scores}
        else:
            yield {"labels": [name for name, mark in zip(task.labels, decision, strict=True) if mark], "scores": scores}


def flatten_record(record: dict[str, Any], ranked: bool = False, keep_lists: bool = False) -> dict[str, Any]:
    """A record as a row of a table: a column for each label's score or, if `ranked`, two for each place."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if key == "scores" and ranked:
            for place, (label, score) in enumerate(value.items(), start=1):
                cells |= {f"label:{place}": label, f"score:{place}": score}
        elif key == "scores":
            cells |= {f"score:{label}": score for label, score in value.items()}
        elif key == "evidence" and isinstance(value, list):
            cells[key] = "\n".join(map(_quoted, value))
        elif keep_lists or not isinstance(value, list):
            cells[key] = value
        elif key == "embedding":
            cells |= {f"embedding:{number}": one for number, one in enumerate(value)}
        else:
            cells[key] = "|".join(map(str, value))
    return cells


def _quoted(quotation: dict[str, Any]) -> str:
    label = f"{quotation['label']}: " if "label" in quotation else ""
    return label + " ".join(quotation["text"].split()) + (f" (page {quotation['page']})" if "page" in quotation else "")
