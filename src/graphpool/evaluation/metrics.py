"""The metrics by name, computed by scikit-learn and SciPy. A problem type says which of them apply to it."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn import metrics

from ..configuration.errors import reject_unknown
from ..settings.run_settings import Settings
from ..task import ProblemType, Task
from ..task.problem_type import Answers
from .ranking import RANKING_METRICS

LOWER_IS_BETTER = ("loss", "mse", "mae")


def _f1_of_second_class(references: Answers, predictions: Answers) -> float:
    return metrics.f1_score(references == 1, predictions == 1, zero_division=0)


def _f1_macro(references: Answers, predictions: Answers) -> float:
    """Returns the mean F1 of the labels that are true or predicted for some text."""
    if references.ndim == 1:
        return metrics.f1_score(references, predictions, average="macro", zero_division=0)
    # Given marks, scikit-learn would also count every other label, with an F1 of 0.
    occurring = np.flatnonzero(references.any(axis=0) | predictions.any(axis=0))
    if not len(occurring):
        return 0.0
    return metrics.f1_score(references, predictions, labels=occurring, average="macro", zero_division=0)


def _correlation(correlate: Callable[..., Any], references: Answers, predictions: Answers) -> float:
    if len(references) < 2:
        return np.nan
    return correlate(references, predictions)[0]


# Each takes the references, and then the predictions.
_METRICS: dict[str, Callable[[Answers, Answers], float]] = {
    "accuracy": metrics.accuracy_score,
    "f1_macro": _f1_macro,
    "f1_micro": partial(metrics.f1_score, average="micro", zero_division=0),
    "f1": _f1_of_second_class,
    "matthews_correlation": metrics.matthews_corrcoef,
    "pearson": partial(_correlation, stats.pearsonr),
    "spearman": partial(_correlation, stats.spearmanr),
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


def pad_unseen_labels(predictions: Answers, references: Answers) -> Answers:
    """Returns the predictions in the shape of the references.

    Marks [texts, labels] get a column of zeros for each label that the references have and the model lacks.
    """
    if references.ndim == 1:
        return predictions
    unseen = references.shape[1] - predictions.shape[1]
    return np.pad(predictions, ((0, 0), (0, unseen)))


def exact_matches(predictions: Answers, references: Answers) -> Answers:
    """Returns whether [texts] each prediction is right. A set of labels is right when every one of its marks is."""
    matches = pad_unseen_labels(predictions, references) == references
    return matches.reshape(len(references), -1).all(axis=1)


def compute_metric(name: str, predictions: ArrayLike, references: ArrayLike) -> float:
    """Returns one metric, or NaN for a correlation that is undefined.

    The predictions and the references are class numbers [texts], numbers [texts] or marks [texts, labels].
    """
    references = np.asarray(references)
    predictions = pad_unseen_labels(np.asarray(predictions), references)
    # The libraries warn about constant inputs and absent classes, which are usual early in training.
    with warnings.catch_warnings(action="ignore"):
        return float(_METRICS[name](references, predictions))


def defined_or_none(score: float) -> float | None:
    """Returns a score as a result shows it. JSON has no NaN."""
    return score if np.isfinite(score) else None


def compute_metrics(
    problem_type: ProblemType, num_labels: int, predictions: ArrayLike, references: ArrayLike
) -> dict[str, float]:
    """Returns every metric of the problem type's decisions, by name."""
    return {name: compute_metric(name, predictions, references) for name in problem_type.metric_names(num_labels)}


def epoch_metric(settings: Settings, task: Task) -> str:
    """Returns the name of the validation metric that picks the best epoch. Refuses one that the task does not have."""
    problem_type = task.problem_type
    default = problem_type.balanced_metric if settings.class_weights == "balanced" else problem_type.main_metric
    name = (settings.training.get("metric_for_best_model") or default).removeprefix("eval_")
    known = ["loss", *problem_type.metric_names(len(task.labels))]
    if problem_type.has_labels:
        known += RANKING_METRICS
    reject_unknown([name], known, "metric_for_best_model")
    return name


def selection_metric(settings: Settings, task: Task) -> str:
    """Returns the `epoch_metric` for choosing among models that may give no probabilities to rank the texts by."""
    name = epoch_metric(settings, task)
    return task.problem_type.balanced_metric if name in RANKING_METRICS else name
