"""Scoring a trained model on labelled data."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..data.labelled_data import LabelledData
from ..task import decide
from .metrics import MAIN_METRIC, compute_metric, compute_metrics, for_json


@dataclass
class Evaluation:
    data: LabelledData
    predictions: NDArray[Any]  # as `references`, but with only the model's labels
    references: NDArray[Any]  # class numbers or targets [texts], or marks [texts, labels]
    logits: Tensor  # [texts, labels]

    def scores(self) -> dict[str, float | None]:
        task = self.data.task
        return for_json(compute_metrics(task.problem_type, len(task.labels), self.predictions, self.references))

    def main_score(self) -> float | None:
        metric = MAIN_METRIC[self.data.task.problem_type]
        return for_json({metric: compute_metric(metric, self.predictions, self.references)})[metric]


def evaluate_logits(logits: Tensor, config: PreTrainedConfig, data: LabelledData, split: str) -> Evaluation:
    """Compare logits [texts, labels] with a split's labels."""
    return Evaluation(data, decide(logits, config).numpy(), data.references(split), logits)
