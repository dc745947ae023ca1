"""What every problem type has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from .target_scale import TargetScale

# The decisions or the true labels of some texts, in the form that `ProblemType` describes.
Answers = NDArray[Any]
# One text's answer as a result shows it: a label, a list of labels or a number.
NamedAnswer = str | list[str] | float

_TEXTS_IN_BLOCK = 256


class ProblemType(str, ABC):
    """A kind of answer that a model gives: one label, several labels or a number.

    Labels come as class numbers [texts], as 0/1 marks [texts, labels] or as numbers [texts]. Decisions have the same
    form. Logits are always [texts, outputs]. Evaluation data may have labels that the model lacks, which are numbered
    after its outputs.

    A problem type is also a string: the name that transformers gives it, such as "single_label_classification".
    """

    value: str  # the name that transformers uses in a config
    short_name: str  # the name that users type and read
    has_labels: bool = True  # false where the answer is a number
    has_exclusive_labels: bool = False  # true where exactly one label applies, so that one is confused with another
    has_thresholds: bool = False  # true where each label is decided on its own, by a threshold
    takes_label_smoothing: bool = False
    label_dtype: torch.dtype = torch.float32

    main_metric: str
    balanced_metric: str  # picks the best epoch when the classes are weighted to count alike
    small_sample_metric: str  # still means something for a handful of texts
    baseline_name: str = "the commonest answer"  # what `baseline_answers` are called in a message
    mistake_field: str = "score"  # what a record of a mistake calls its size

    def __new__(cls) -> Self:
        return super().__new__(cls, cls.value)

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    def __repr__(self) -> str:
        return self.short_name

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

    @abstractmethod
    def prediction_schema(self, labels: Sequence[str]) -> dict[str, Any]:
        """Returns the fields of `record` without their values, from which a table takes its columns."""

    @abstractmethod
    def named(self, answer: Any, labels: Sequence[str]) -> NamedAnswer:
        """Returns one row of an array of decisions or true labels, as a result shows it."""

    def confidences(self, logits: Tensor, decisions: Tensor | Answers) -> NDArray[np.float64]:
        """Returns the probability [texts] that the whole decision for each row of logits [texts, outputs] is right."""
        raise GraphpoolError(f"A {self.short_name} model gives no probabilities.")

    def outputs_over_threshold(self, logits: Tensor, config: PreTrainedConfig) -> list[int]:
        """Returns the outputs of one text's logits [1, outputs] that pass a threshold of their own."""
        return []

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
        self,
        logits: Tensor,
        targets: Tensor,
        weights: Tensor | None = None,
        smoothing: float = 0,
        row_weights: Tensor | None = None,
    ) -> Tensor:
        """Returns the loss of logits [texts, outputs], summed over the texts.

        Any class weights are [outputs]. Here and below, row_weights [texts] say how many times each text counts.
        """

    @abstractmethod
    def balanced_weights(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        """Returns class weights [outputs] under which rare and common answers in targets [texts, ...] count alike."""

    @abstractmethod
    def prior_logits(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        """Returns the logits [outputs] that suit targets [texts, ...] best when nothing is known of a text."""

    def initial_bias(self, targets: Tensor, outputs: int, row_weights: Tensor | None = None) -> Tensor:
        """Returns the bias [outputs] from which a head starts its gradient steps on targets [texts, ...]."""
        return torch.zeros(outputs)

    def without_free_shift(self, logits: Tensor) -> Tensor:
        """Returns logits [..., outputs] without any part that changes no score, so that spreads can be compared."""
        return logits

    # Evaluating

    @abstractmethod
    def metric_names(self, num_labels: int) -> list[str]:
        """Returns the names of the metrics that the decisions of a model with this many labels are scored by."""

    @abstractmethod
    def count_outputs(self, answers: Answers) -> int:
        """Returns the fewest outputs with which a model could give all these answers [texts, ...]."""

    @abstractmethod
    def label_counts(self, answers: Answers, num_labels: int) -> NDArray[np.int64]:
        """Returns how often [num_labels] each of the model's labels occurs in answers [texts, ...]."""

    def has_label(self, answers: Answers, label: int) -> NDArray[np.bool_]:
        """Returns whether [texts] each of the answers [texts, ...] includes the label of this number."""
        raise GraphpoolError(f"A {self.short_name} model has no labels.")

    def ranked_labels(self, references: Answers, outputs: int) -> list[int]:
        """Returns the labels that ROC AUC and average precision are averaged over: those that only some texts have."""
        counts = self.label_counts(references, self.count_outputs(references))
        return np.flatnonzero((counts > 0) & (counts < len(references))).tolist()

    def label_probabilities(self, logits: Tensor, labels: Sequence[int]) -> Iterator[NDArray[np.float64]]:
        """Yields the probabilities [texts] of each of these labels. One that the model lacks has a probability of 0."""
        texts, outputs = logits.shape
        # In float32, the texts that a model is sure of would all tie at 1. Blocks keep the copies in between small.
        probabilities = torch.empty((outputs, texts), dtype=torch.float64)
        for first in range(0, texts, _TEXTS_IN_BLOCK):
            block = slice(first, first + _TEXTS_IN_BLOCK)
            probabilities[:, block] = self.scores(logits[block].double()).T
        for label in labels:
            yield probabilities[label].numpy() if label < outputs else np.zeros(texts)

    def renumbered(self, answers: Answers, numbers: NDArray[np.int64], num_labels: int) -> Answers:
        """Returns the answers [texts, ...] among `num_labels` labels, where each label has its new number [labels]."""
        return answers

    def gains(self, new: Answers, old: Answers, references: Answers) -> NDArray[np.int64]:
        """Returns 1 for each text [texts] that the new answers fix, -1 for each that they break, and otherwise 0."""
        is_right_now = (new == references).reshape(len(references), -1).all(axis=1)
        was_right = (old == references).reshape(len(references), -1).all(axis=1)
        return is_right_now.astype(np.int64) - was_right

    @abstractmethod
    def doubts(self, logits: Tensor, references: Answers) -> NDArray[Any]:
        """Returns how badly [texts] each of the true labels [texts, ...] fits its held-out logits [texts, outputs]."""

    def mistake_sizes(self, logits: Tensor, predictions: Answers, references: Answers) -> NDArray[Any]:
        """Returns how serious [texts] each prediction is if it is wrong. A confident mistake is a serious one."""
        return self.confidences(logits, predictions)

    def calibration_pairs(
        self, logits: Tensor, predictions: Answers, references: Answers
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the probabilities [claims] that the model states, and whether each claim came true [claims]."""
        return self.confidences(logits, predictions), predictions == references

    @abstractmethod
    def baseline_answers(self, training: Answers) -> list[Any]:
        """Returns the best answers to give without reading a text, judged by the training labels [texts, ...]."""

    def baseline_metric(self, is_balanced: bool) -> str:
        """Returns the metric in which a useful model beats `baseline_answers`.

        `is_balanced` says that training gave up accuracy for the rare classes on purpose.
        """
        return "f1_macro" if is_balanced else self.main_metric
