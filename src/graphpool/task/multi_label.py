"""The problem type in which each text has any number of labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig

from .problem_type import ProblemType
from .target_scale import TargetScale


def label_thresholds(config: PreTrainedConfig) -> list[float]:
    """Returns the probability from which each label applies."""
    stored = getattr(config, "label_thresholds", None) or []
    # transformers' own classes keep the stored thresholds when a script changes the labels.
    return stored if len(stored) == config.num_labels else [0.5] * config.num_labels


class MultiLabel(ProblemType):
    """Labels are 0/1 marks [texts, labels], and each label has a sigmoid and a threshold of its own."""

    value = "multi_label_classification"
    short_name = "multi-label"
    main_metric = "f1_micro"
    has_thresholds = True

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return (logits.sigmoid() >= torch.tensor(label_thresholds(config))).long()

    def margins(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return (logits - torch.tensor(label_thresholds(config)).logit()).abs().amin(dim=1)

    def record(self, labels: Sequence[str], scores: list[float], decision: list[int]) -> dict[str, Any]:
        marked = [label for label, mark in zip(labels, decision, strict=True) if mark]
        return {"labels": marked, "scores": dict(zip(labels, scores, strict=True))}

    def loss_targets(self, labels: Tensor, outputs: int, scale: TargetScale) -> Tensor:
        return labels[:, :outputs].float()

    def total_loss(
        self, logits: Tensor, targets: Tensor, weights: Tensor | None = None, smoothing: float = 0
    ) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, targets, pos_weight=weights, reduction="sum")

    def balanced_weights(self, targets: Tensor, outputs: int) -> Tensor:
        present = targets.sum(dim=0)
        return (len(targets) - present).clamp(min=1) / present.clamp(min=1)

    def prior_logits(self, targets: Tensor, outputs: int) -> Tensor:
        return ((targets.sum(dim=0) + 0.5) / (len(targets) + 1)).logit()

    def initial_bias(self, targets: Tensor, outputs: int) -> Tensor:
        # From zero, a rare label's bias would take all the steps to arrive.
        return ((targets.sum(dim=0) + 1) / (len(targets) + 2)).logit()
