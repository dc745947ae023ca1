"""The scores of each problem type, from scikit-learn and SciPy."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from sklearn import metrics

from ..configuration.errors import reject_unknown
from ..settings.run_settings import Settings
from ..task import REGRESSION, SINGLE_LABEL, ProblemType, Task

LOWER_IS_BETTER = ("loss", "mse", "mae")


def _f1(average: str) -> Any:
    return lambda references, predictions: metrics.f1_score(references, predictions, average=average, zero_division=0)


def _f1_of_second_class(references: NDArray[Any], predictions: NDArray[Any]) -> float:
    return metrics.f1_score(references == 1, predictions == 1, zero_division=0)


def _correlation(function: Any) -> Any:
    return lambda references, predictions: function(references, predictions)[0] if len(references) > 1 else np.nan


_FUNCTIONS: dict[str, Any] = {
    "accuracy": metrics.accuracy_score,
    "f1_macro": _f1("macro"),
    "f1_micro": _f1("micro"),
    "f1": _f1_of_second_class,
    "matthews_correlation": metrics.matthews_corrcoef,
    "pearson": _correlation(stats.pearsonr),
    "spearman": _correlation(stats.spearmanr),
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


def metric_names(problem_type: ProblemType, num_labels: int) -> list[str]:
    if problem_type is REGRESSION:
        return ["pearson", "spearman", "mse", "mae"]
    names = ["accuracy", "f1_macro", "f1_micro"]
    if problem_type is SINGLE_LABEL:
        names += ["f1"] * (num_labels == 2) + ["matthews_correlation"]
    return names


def widen(predictions: NDArray[Any], references: NDArray[Any]) -> NDArray[Any]:
    """Marks [texts, labels] with zeros for the references' further labels, which the model cannot predict."""
    if references.ndim == 1:
        return predictions
    return np.pad(predictions, ((0, 0), (0, references.shape[1] - predictions.shape[1])))


def compute_metric(name: str, predictions: ArrayLike, references: ArrayLike) -> float:
    """Both are class numbers or values [texts], or marks [texts, labels]. NaN where a correlation is undefined."""
    references = np.asarray(references)
    # The libraries warn about constant inputs and absent classes, which are usual early in training.
    with warnings.catch_warnings(action="ignore"):
        return float(_FUNCTIONS[name](references, widen(np.asarray(predictions), references)))


def compute_metrics(
    problem_type: ProblemType, num_labels: int, predictions: ArrayLike, references: ArrayLike
) -> dict[str, float]:
    return {name: compute_metric(name, predictions, references) for name in metric_names(problem_type, num_labels)}


def for_json(scores: dict[str, float]) -> dict[str, float | None]:
    return {name: score if np.isfinite(score) else None for name, score in scores.items()}


def selection_metric(settings: Settings, task: Task) -> str:
    """The validation score that picks the best epoch."""
    weighted = settings.class_weights == "balanced" and task.problem_type is SINGLE_LABEL
    default = "f1_macro" if weighted else task.problem_type.main_metric
    name = (settings.training.get("metric_for_best_model") or default).removeprefix("eval_")
    reject_unknown([name], ["loss", *metric_names(task.problem_type, len(task.labels))], "metric_for_best_model")
    return name
