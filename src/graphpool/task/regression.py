"""The problem type in which each text has a number."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from .problem_type import ProblemType
from .target_scale import TargetScale


class Regression(ProblemType):
    """Labels are numbers [texts], and the model's one output is the prediction."""

    value = "regression"
    short_name = "regression"
    main_metric = "pearson"
    has_labels = False

    def scores(self, logits: Tensor) -> Tensor:
        return logits

    def decide(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return logits.squeeze(-1)

    def margins(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        # Any change is another prediction.
        return logits.new_zeros(len(logits))

    def record(self, labels: Sequence[str], scores: list[float], decision: float) -> dict[str, Any]:
        return {"score": decision}

    def target_scale(self, labels: Tensor) -> TargetScale:
        labels = labels.double()
        return TargetScale(labels.mean().item(), labels.std(correction=0).item() or 1.0)

    def loss_targets(self, labels: Tensor, outputs: int, scale: TargetScale) -> Tensor:
        return scale.standardize(labels).float().reshape(len(labels), 1)

    def total_loss(
        self, logits: Tensor, targets: Tensor, weights: Tensor | None = None, smoothing: float = 0
    ) -> Tensor:
        return F.mse_loss(logits, targets, reduction="sum")

    def balanced_weights(self, targets: Tensor, outputs: int) -> Tensor:
        raise GraphpoolError("class_weights needs classes, and these labels are regression targets. Leave it out.")

    def prior_logits(self, targets: Tensor, outputs: int) -> Tensor:
        return targets.mean(dim=0)
