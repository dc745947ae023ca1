"""The problem type in which each text has exactly one label."""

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

# Cross-entropy skips a text that has this class number.
_IGNORED_CLASS = -100


class SingleLabel(ProblemType):
    """Labels are class numbers [texts], and the probabilities are a softmax."""

    value = "single_label_classification"
    short_name = "single-label"
    has_exclusive_labels = True
    takes_label_smoothing = True
    label_dtype = torch.int64

    main_metric = "accuracy"
    balanced_metric = "f1_macro"
    small_sample_metric = "accuracy"

    def scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=-1)

    def decide(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        return logits.argmax(dim=-1)

    def margins(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        best, second_best = logits.topk(2).values.unbind(dim=1)
        return best - second_best

    def record(self, labels: Sequence[str], scores: list[float], decision: int) -> dict[str, Any]:
        return {"label": labels[decision], "score": scores[decision], "scores": dict(zip(labels, scores, strict=True))}

    def prediction_schema(self, labels: Sequence[str]) -> dict[str, Any]:
        return {"label": None, "score": None, "scores": dict.fromkeys(labels)}

    def named(self, answer: Any, labels: Sequence[str]) -> str:
        return labels[answer]

    def confidences(self, logits: Tensor, decisions: Tensor | Answers) -> NDArray[np.float64]:
        return self.scores(logits.double()).amax(dim=1).numpy()

    def evidence(self, logits: Tensor, output: int) -> Tensor:
        others = torch.cat([logits[:, :output], logits[:, output + 1 :]], dim=1)
        return logits[:, output] - others.logsumexp(dim=1)

    def loss_targets(self, labels: Tensor, outputs: int, scale: TargetScale) -> Tensor:
        return labels.masked_fill(labels >= outputs, _IGNORED_CLASS)

    def total_loss(
        self,
        logits: Tensor,
        targets: Tensor,
        weights: Tensor | None = None,
        smoothing: float = 0,
        row_weights: Tensor | None = None,
    ) -> Tensor:
        if row_weights is not None:
            losses = F.cross_entropy(logits, targets, weights, reduction="none", label_smoothing=smoothing)
            return weighted_sum(losses, row_weights)
        return F.cross_entropy(logits, targets, weights, reduction="sum", label_smoothing=smoothing)

    def balanced_weights(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        counts = torch.bincount(targets, row_weights, minlength=outputs)
        return weighted_count(len(targets), row_weights) / (counts.count_nonzero() * counts.where(counts > 0, 1))

    def prior_logits(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        log_counts = (torch.bincount(targets, row_weights, minlength=outputs) + 0.5).double().log()
        return log_counts - log_counts.mean()

    def without_free_shift(self, logits: Tensor) -> Tensor:
        # A softmax ignores what is added to all of a text's logits.
        return logits - logits.mean(dim=-1, keepdim=True)

    def metric_names(self, num_labels: int) -> list[str]:
        if num_labels == 2:
            return ["accuracy", "f1_macro", "f1_micro", "f1", "matthews_correlation"]
        return ["accuracy", "f1_macro", "f1_micro", "matthews_correlation"]

    def count_outputs(self, answers: Answers) -> int:
        return max(int(answers.max()) + 1, 2)

    def label_counts(self, answers: Answers, num_labels: int) -> NDArray[np.int64]:
        return np.bincount(answers, minlength=num_labels)[:num_labels]

    def has_label(self, answers: Answers, label: int) -> NDArray[np.bool_]:
        return answers == label

    def ranked_labels(self, references: Answers, outputs: int) -> list[int]:
        labels = super().ranked_labels(references, outputs)
        if outputs != 2 or labels != [0, 1]:
            return labels
        # Of two classes, it is the rare one that people look for, whichever way their names sort.
        first, second = self.label_counts(references, 2)
        return [0] if first < second else [1]

    def renumbered(self, answers: Answers, numbers: NDArray[np.int64], num_labels: int) -> Answers:
        return numbers[answers]

    def doubts(self, logits: Tensor, references: Answers) -> NDArray[Any]:
        # The doubt is 1 - P(label), and a label that the model lacks has a probability of 0.
        scores = self.scores(logits.double()).numpy()
        known = np.flatnonzero(references < scores.shape[1])
        doubts = np.ones(len(references))
        doubts[known] -= scores[known, references[known]]
        return doubts

    def baseline_answers(self, training: Answers) -> list[Any]:
        return [np.bincount(training).argmax()]
