"""graphpool's metrics as `evaluate` modules, which need no download."""

from typing import Any

import datasets
import evaluate

from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, parse_problem_type
from .metrics import compute_metrics


class GraphpoolMetrics(evaluate.Metric):
    """The scores that `graphpool evaluate` prints, for one problem type."""

    def __init__(self, problem_type: str, num_labels: int | None = None) -> None:
        self.problem_type = parse_problem_type(problem_type)
        self.num_labels = num_labels
        super().__init__(config_name=self.problem_type.value, keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        value = {
            SINGLE_LABEL: datasets.Value("int64"),
            MULTI_LABEL: datasets.List(datasets.Value("int64")),
            REGRESSION: datasets.Value("float64"),
        }[self.problem_type]
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description="Class numbers, rows of 0/1 marks for multi-label, or values for regression.",
            features=datasets.Features({"predictions": value, "references": value}),
        )

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        predictions, references = list(predictions), list(references)
        num_labels = self.num_labels or 0
        if self.problem_type is SINGLE_LABEL and not num_labels:
            num_labels = max(1, *predictions, *references) + 1
        return compute_metrics(self.problem_type, num_labels, predictions, references)


def load_metric(problem_type: str = "single-label", num_labels: int | None = None) -> GraphpoolMetrics:
    """An `evaluate` module for "single-label", "multi-label" or "regression". Two labels add the binary `f1`."""
    return GraphpoolMetrics(problem_type, num_labels)
