"""The problem type in which each text has any number of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig

from .problem_type import Answers, ProblemType
from .row_weights import weighted_count, weighted_sum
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
    has_thresholds = True

    main_metric = "f1_micro"
    balanced_metric = "f1_micro"
    small_sample_metric = "f1_micro"

    def scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return (logits.sigmoid() >= torch.tensor(label_thresholds(config))).long()

    def margins(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return (logits - torch.tensor(label_thresholds(config)).logit()).abs().amin(dim=1)

    def record(self, labels: Sequence[str], scores: list[float], decision: list[int]) -> dict[str, Any]:
        marked = [label for label, mark in zip(labels, decision, strict=True) if mark]
        return {"labels": marked, "scores": dict(zip(labels, scores, strict=True))}

    def prediction_schema(self, labels: Sequence[str]) -> dict[str, Any]:
        return {"labels": None, "scores": dict.fromkeys(labels)}

    def named(self, answer: Any, labels: Sequence[str]) -> list[str]:
        return [labels[index] for index in np.flatnonzero(answer).tolist()]

    def confidences(self, logits: Tensor, decisions: Tensor | Answers) -> NDArray[np.float64]:
        scores = self.scores(logits.double())
        is_marked = torch.as_tensor(decisions).bool()
        return torch.where(is_marked, scores, 1 - scores).prod(dim=1).numpy()

    def outputs_over_threshold(self, logits: Tensor, config: PreTrainedConfig) -> list[int]:
        return self.decide(logits, config)[0].nonzero().flatten().tolist()

    def loss_targets(self, labels: Tensor, outputs: int, scale: TargetScale) -> Tensor:
        return labels[:, :outputs].float()

    def total_loss(
        self,
        logits: Tensor,
        targets: Tensor,
        weights: Tensor | None = None,
        smoothing: float = 0,
        row_weights: Tensor | None = None,
    ) -> Tensor:
        if row_weights is not None:
            losses = F.binary_cross_entropy_with_logits(logits, targets, pos_weight=weights, reduction="none")
            return weighted_sum(losses, row_weights).sum()
        return F.binary_cross_entropy_with_logits(logits, targets, pos_weight=weights, reduction="sum")

    def balanced_weights(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        present = weighted_sum(targets, row_weights)
        return (weighted_count(len(targets), row_weights) - present).clamp(min=1) / present.clamp(min=1)

    def prior_logits(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        return ((weighted_sum(targets, row_weights) + 0.5) / (weighted_count(len(targets), row_weights) + 1)).logit()

    def initial_bias(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        # From zero, a rare label's bias would take all the steps to arrive.
        return ((weighted_sum(targets, row_weights) + 1) / (weighted_count(len(targets), row_weights) + 2)).logit()

    def metric_names(self, num_labels: int) -> list[str]:
        return ["accuracy", "f1_macro", "f1_micro"]

    def count_outputs(self, answers: Answers) -> int:
        return answers.shape[1]

    def label_counts(self, answers: Answers, num_labels: int) -> NDArray[np.int64]:
        return answers[:, :num_labels].sum(axis=0)

    def has_label(self, answers: Answers, label: int) -> NDArray[np.bool_]:
        return answers[:, label] == 1

    def renumbered(self, answers: Answers, numbers: NDArray[np.int64], num_labels: int) -> Answers:
        marks = np.zeros((len(answers), num_labels), answers.dtype)
        marks[:, numbers] = answers
        return marks

    def doubts(self, logits: Tensor, references: Answers) -> NDArray[Any]:
        # The doubt is 1 - P(mark) of the least likely mark, and a label that the model lacks has a probability of 0.
        unseen = references.shape[1] - logits.shape[1]
        scores = F.pad(self.scores(logits.double()), (0, unseen)).numpy()
        return abs(references - scores).max(axis=1)

    def calibration_pairs(
        self, logits: Tensor, predictions: Answers, references: Answers
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        # Every label of every text is a claim of its own.
        return self.scores(logits).numpy().ravel(), references[:, : logits.shape[1]].ravel()

    def baseline_answers(self, training: Answers) -> list[Any]:
        label_sets, counts = np.unique(training, axis=0, return_counts=True)
        # The commonest set may be the empty one, which scores 0, so the commonest label alone is tried too.
        commonest_label = np.zeros(training.shape[1], dtype=int)
        commonest_label[training.sum(axis=0).argmax()] = 1
        return [label_sets[counts.argmax()], commonest_label]
