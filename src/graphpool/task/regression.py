"""The problem type in which each text has a number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from .problem_type import Answers, ProblemType
from .row_weights import weighted_mean, weighted_sum
from .target_scale import TargetScale


class Regression(ProblemType):
    """Labels are numbers [texts], and the model's one output is the prediction."""

    value = "regression"
    short_name = "regression"
    has_labels = False

    main_metric = "pearson"
    balanced_metric = "pearson"
    small_sample_metric = "mae"
    baseline_name = "the mean target"
    mistake_field = "error"

    def scores(self, logits: Tensor) -> Tensor:
        return logits

    def decide(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return logits.squeeze(-1)

    def margins(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        # Any change is another prediction.
        return logits.new_zeros(len(logits))

    def record(self, labels: Sequence[str], scores: list[float], decision: float) -> dict[str, Any]:
        return {"score": decision}

    def prediction_schema(self, labels: Sequence[str]) -> dict[str, Any]:
        return {"score": None}

    def named(self, answer: Any, labels: Sequence[str]) -> float:
        return float(answer)

    def target_scale(self, labels: Tensor) -> TargetScale:
        labels = labels.double()
        deviation = labels.std(correction=0).item()
        return TargetScale(labels.mean().item(), deviation if deviation != 0 else 1.0)

    def loss_targets(self, labels: Tensor, outputs: int, scale: TargetScale) -> Tensor:
        return scale.standardize(labels).float().reshape(len(labels), 1)

    def total_loss(
        self,
        logits: Tensor,
        targets: Tensor,
        weights: Tensor | None = None,
        smoothing: float = 0,
        row_weights: Tensor | None = None,
    ) -> Tensor:
        if row_weights is not None:
            return weighted_sum(F.mse_loss(logits, targets, reduction="none"), row_weights).sum()
        return F.mse_loss(logits, targets, reduction="sum")

    def balanced_weights(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        raise GraphpoolError("class_weights needs classes, and these labels are regression targets. Leave it out.")

    def prior_logits(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        return weighted_mean(targets, row_weights)

    def metric_names(self, num_labels: int) -> list[str]:
        return ["pearson", "spearman", "mse", "mae"]

    def count_outputs(self, answers: Answers) -> int:
        return 1

    def label_counts(self, answers: Answers, num_labels: int) -> NDArray[np.int64]:
        return np.zeros(0, dtype=np.int64)

    def gains(self, new: Answers, old: Answers, references: Answers) -> NDArray[np.int64]:
        # Nearly every error changes a little, so only a change of more than a usual error counts.
        old_errors = abs(old - references)
        falls = old_errors - abs(new - references)
        return np.where(abs(falls) > old_errors.mean(), np.sign(falls), 0).astype(np.int64)

    def doubts(self, logits: Tensor, references: Answers) -> NDArray[Any]:
        return abs(logits.squeeze(-1).numpy() - references)

    def mistake_sizes(self, logits: Tensor, predictions: Answers, references: Answers) -> NDArray[Any]:
        return abs(predictions - references)

    def baseline_answers(self, training: Answers) -> list[Any]:
        return [training.mean()]

    def baseline_metric(self, is_balanced: bool) -> str:
        # A constant has no correlation with anything.
        return "mse"
