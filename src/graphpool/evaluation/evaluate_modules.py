"""graphpool's metrics as modules of the `evaluate` library, which need no download."""

from collections.abc import Iterable
from typing import Any

import datasets
import evaluate
import numpy as np
import pyarrow as pa

from ..data.labels import label_kind
from ..task import parse_problem_type
from .metrics import compute_metrics


class GraphpoolMetrics(evaluate.Metric):
    """The scores that `graphpool evaluate` prints for decisions, for one problem type."""

    def __init__(self, problem_type: str, num_labels: int | None = None) -> None:
        self.problem_type = parse_problem_type(problem_type)
        self.num_labels = num_labels
        super().__init__(config_name=self.problem_type.value, keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        answer = label_kind(self.problem_type).arrow_type
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description="Class numbers, rows of 0/1 marks for multi-label, or values for regression.",
            features=datasets.Features.from_arrow_schema(pa.schema({"predictions": answer, "references": answer})),
        )

    def _compute(self, predictions: Iterable[Any], references: Iterable[Any]) -> dict[str, float]:
        predicted = np.asarray(list(predictions))
        true = np.asarray(list(references))
        num_labels = self.num_labels
        if not num_labels:
            num_labels = max(self.problem_type.count_outputs(predicted), self.problem_type.count_outputs(true))
        return compute_metrics(self.problem_type, num_labels, predicted, true)


def load_metric(problem_type: str = "single-label", num_labels: int | None = None) -> GraphpoolMetrics:
    """Returns the metrics that `Predictor.evaluate` gives, as an `evaluate.Metric` for your own training script.

    It is given decisions and no probabilities, so it leaves out `roc_auc` and `average_precision`.

    Args:
        problem_type: "single-label", "multi-label" or "regression". The names that transformers uses work too.
        num_labels: The number of labels. Single-label data with two labels also gets the binary `f1`. If it is not
            given, the highest class number among the predictions and the references decides.

    Returns:
        A metric whose `compute(predictions=..., references=...)` returns the scores by name. Both arguments are class
        numbers for single-label, rows of 0/1 marks for multi-label, and numbers for regression.

    Raises:
        GraphpoolError: If there is no such problem type.

    Example:
        metric = graphpool.load_metric("single-label", num_labels=3)
        print(metric.compute(predictions=[0, 1, 2, 2], references=[0, 1, 2, 1])["accuracy"])  # 0.75
    """
    return GraphpoolMetrics(problem_type, num_labels)
