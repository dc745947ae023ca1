"""Scoring a trained model on labelled data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..data.labelled_data import LabelledData
from ..task import REGRESSION, decide
from .metrics import compute_metric, compute_metrics, for_json, widen
from .review import confidences


@dataclass
class Evaluation:
    data: LabelledData
    predictions: NDArray[Any]  # as `references`, but with only the model's labels
    references: NDArray[Any]  # class numbers or targets [texts], or marks [texts, labels]
    logits: Tensor  # [texts, labels]
    split: str  # of `data`
    positions: NDArray[Any]  # [texts]: which of its rows, ascending

    def rows(self) -> Iterator[dict[str, Any]]:
        return self.data.rows(self.split, self.positions)

    def is_right(self) -> NDArray[np.bool_]:
        """[texts]. A multi-label answer is right when every label is."""
        return (widen(self.predictions, self.references) == self.references).reshape(len(self.logits), -1).all(axis=1)

    def confidences(self) -> NDArray[np.float64]:
        return confidences(self.logits, self.predictions, self.data.task.problem_type)

    def named(self, answer: NDArray[Any]) -> Any:
        """One of the predictions or references as a result shows it."""
        if self.data.task.problem_type is REGRESSION:
            return float(answer)
        names = self.data.label_names
        return [names[index] for index in np.flatnonzero(answer)] if answer.ndim else names[answer]

    def scores(self) -> dict[str, float | None]:
        task = self.data.task
        return for_json(compute_metrics(task.problem_type, len(task.labels), self.predictions, self.references))

    def main_score(self) -> float | None:
        metric = self.data.task.problem_type.main_metric
        return for_json({metric: compute_metric(metric, self.predictions, self.references)})[metric]


def evaluate_logits(logits: Tensor, config: PreTrainedConfig, data: LabelledData, split: str) -> Evaluation:
    """Compare logits [texts, labels] with a split's labels."""
    return Evaluation(
        data, decide(logits, config).numpy(), data.references(split), logits, split, np.arange(len(logits))
    )
