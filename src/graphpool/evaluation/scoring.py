"""A model's answers on labelled data, beside the true labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..data.labelled_data import LabelledData
from ..task import ProblemType, decide
from ..task.problem_type import Answers, NamedAnswer
from .metrics import compute_metric, compute_metrics, defined_or_none, exact_matches
from .ranking import Ranking, ranking_metrics


@dataclass
class Evaluation:
    """What a model answered for some rows of one split, and what their labels are.

    Attributes:
        data: The data that the rows are in.
        predictions: The model's decisions, in the form of `references` but with only the model's own labels.
        references: The true class numbers [texts], numbers [texts] or marks [texts, labels].
        logits: The model's outputs [texts, outputs].
        split: The name of the split.
        positions: Which rows [texts] of the split were answered, in ascending order.

    Example:
        evaluation = predictor.evaluate("test.csv").evaluation
        sklearn.metrics.confusion_matrix(evaluation.references, evaluation.predictions)
    """

    data: LabelledData
    predictions: Answers
    references: Answers
    logits: Tensor
    split: str
    positions: NDArray[Any]

    @property
    def problem_type(self) -> ProblemType:
        """The problem type of the data."""
        return self.data.task.problem_type

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yields the rows that were answered."""
        return self.data.rows(self.split, self.positions)

    def groups(self) -> NDArray[np.int64]:
        """Returns the group [texts] of each answered row. Rows of one group are not independent evidence."""
        return self.data.groups(self.split)[self.positions]

    def is_right(self) -> NDArray[np.bool_]:
        """Returns whether [texts] each answer is right. A multi-label answer is right when every label is."""
        return exact_matches(self.predictions, self.references)

    def confidences(self) -> NDArray[np.float64]:
        """Returns the probability [texts] that the model gives to each of its answers."""
        return self.problem_type.confidences(self.logits, self.predictions)

    def named(self, answer: Answers) -> NamedAnswer:
        """Returns one row of the predictions or the references as a label, a list of labels or a number."""
        return self.problem_type.named(answer, self.data.label_names)

    def ranking(self) -> Ranking:
        """Returns the texts in the order of each label's probability. A regression has none."""
        return Ranking(self.problem_type, self.logits, self.references)

    def scores(self) -> dict[str, float | None]:
        """Returns every metric by name. One that is undefined is None."""
        scores = compute_metrics(self.problem_type, len(self.data.task.labels), self.predictions, self.references)
        scores |= ranking_metrics(self.problem_type, self.logits, self.references)
        return {name: defined_or_none(score) for name, score in scores.items()}

    def main_score(self) -> float | None:
        """Returns the problem type's main metric, or None if it is undefined."""
        return defined_or_none(compute_metric(self.problem_type.main_metric, self.predictions, self.references))


def evaluate_logits(logits: Tensor, config: PreTrainedConfig, data: LabelledData, split: str) -> Evaluation:
    """Returns the evaluation of a whole split, from the logits [texts, outputs] of the model that has this config."""
    predictions = decide(logits, config).numpy()
    return Evaluation(data, predictions, data.references(split), logits, split, np.arange(len(logits)))
