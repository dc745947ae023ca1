"""What every problem type has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from .target_scale import TargetScale


class ProblemType(ABC):
    """A kind of answer that a model gives: one label, several labels or a number.

    Labels come as class numbers [texts], as 0/1 marks [texts, labels] or as numbers [texts]. Decisions have the same
    form. Logits are always [texts, outputs].
    """

    value: str  # the name that transformers uses in a config
    short_name: str  # the name that users type and read
    main_metric: str
    has_labels: bool = True  # false where the answer is a number
    has_thresholds: bool = False  # true where each label is decided on its own, by a threshold
    takes_label_smoothing: bool = False
    label_dtype: torch.dtype = torch.float32

    def __repr__(self) -> str:
        return self.short_name

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.value)

    # Predicting

    @abstractmethod
    def scores(self, logits: Tensor) -> Tensor:
        """Returns the probabilities, or the predicted numbers, of logits [texts, outputs] in the same shape."""

    @abstractmethod
    def decide(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        """Returns the decisions for logits [texts, outputs]."""

    @abstractmethod
    def margins(self, logits: Tensor, config: PreTrainedConfig) -> Tensor:
        """Returns how far [texts] each row of logits [texts, outputs] is from giving another decision."""

    @abstractmethod
    def record(self, labels: Sequence[str], scores: list[float], decision: Any) -> dict[str, Any]:
        """Returns the fields that `predict` gives one text, from its row of scores and its decision."""

    def evidence(self, logits: Tensor, output: int) -> Tensor:
        """Returns what an explanation divides up [texts]: the log-odds of one output, or the predicted number."""
        return logits[:, output]

    # Training

    def target_scale(self, labels: Tensor) -> TargetScale:
        """Returns the units in which a model is trained on these training labels [texts, ...]."""
        return TargetScale()

    @abstractmethod
    def loss_targets(self, labels: Tensor, outputs: int, scale: TargetScale) -> Tensor:
        """Returns labels [texts, ...] as `total_loss` takes them, without any label that the model lacks."""

    @abstractmethod
    def total_loss(
        self, logits: Tensor, targets: Tensor, weights: Tensor | None = None, smoothing: float = 0
    ) -> Tensor:
        """Returns the loss of logits [texts, outputs], summed over the texts. Any class weights are [outputs]."""

    @abstractmethod
    def balanced_weights(self, targets: Tensor, outputs: int) -> Tensor:
        """Returns class weights [outputs] under which rare and common answers in targets [texts, ...] count alike."""

    @abstractmethod
    def prior_logits(self, targets: Tensor, outputs: int) -> Tensor:
        """Returns the logits [outputs] that suit targets [texts, ...] best when nothing is known of a text."""

    def initial_bias(self, targets: Tensor, outputs: int) -> Tensor:
        """Returns the bias [outputs] from which a head starts its gradient steps on targets [texts, ...]."""
        return torch.zeros(outputs)

    def without_free_shift(self, logits: Tensor) -> Tensor:
        """Returns logits [..., outputs] without any part that changes no score, so that spreads can be compared."""
        return logits
