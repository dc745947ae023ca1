"""Lays out the plots of a report."""

import math
from typing import Any

import numpy as np

from ..evaluation import breakdowns
from ..evaluation.metrics import LOWER_IS_BETTER
from ..evaluation.ranking import Ranking
from ..evaluation.review import coverage_curve
from ..evaluation.scoring import Evaluation
from ..evaluation.usefulness import NOT_CALIBRATED, has_uncalibrated_scores
from ..readers.table import shorten
from .figures import metric_value, quantity
from .plots import Axis, Plot, Point

_MOST_POINTS = 1000
_ERROR_BINS = 20
_RECALL_STEPS = 100
_METRIC_TITLES = {"mae": "Mean error", "accuracy": "Accuracy", "f1_micro": "Micro-F1"}


def label_plots(
    evaluation: Evaluation, training: dict[str, Any], ranking: Ranking, labels: list[breakdowns.LabelScores]
) -> list[Plot]:
    """Returns the plots for a model that has labels, given the record of its training."""
    problem_type = evaluation.problem_type
    plots = [_calibration_plot(evaluation, training), _coverage_plot(evaluation)]
    if ranking.labels:
        plots.append(_precision_recall_curve(ranking, evaluation))
    if problem_type.has_thresholds:
        plots.append(_precision_recall_plot(labels))
    plots.append(_length_plot(evaluation, problem_type.main_metric))
    return plots


def regression_plots(evaluation: Evaluation) -> list[Plot]:
    """Returns the plots for a model that predicts a number."""
    return [_target_plot(evaluation), _error_plot(evaluation), _length_plot(evaluation, "mae")]


def _percent_axis(name: str) -> Axis:
    return Axis.around(name, [0, 1], percent=True)


def _calibration_plot(evaluation: Evaluation, training: dict[str, Any]) -> Plot:
    """Returns a reliability diagram: how often the model is right, against the probability that it states."""
    bins, mean_gap = breakdowns.calibration(evaluation)
    points = [
        Point(stated, came_true, f"{count:,} at {stated:.0%}: {came_true:.0%} true")
        for stated, came_true, count in bins
    ]
    each_label_counts = evaluation.data.task.problem_type.has_thresholds
    note = f"On the diagonal, the probabilities mean what they say. The mean gap is {mean_gap:.3f}."
    if has_uncalibrated_scores(training):
        note += f" {NOT_CALIBRATED}"
    return Plot(
        "Calibration",
        note,
        _percent_axis("Probability of a label" if each_label_counts else "Probability of the answer"),
        _percent_axis("Came true"),
        points,
        diagonal=True,
    )


def _coverage_plot(evaluation: Evaluation) -> Plot:
    """Returns the accuracy on the texts that the model is surest of, against their share of all the texts."""
    total = len(evaluation.references)
    points = []
    for cut, decided, right in coverage_curve(evaluation.confidences(), evaluation.is_right()):
        accuracy = right / decided
        caption = f"From a confidence of {cut:.3f}: {decided:,} texts, {accuracy:.1%} right"
        points.append(Point(decided / total, accuracy, caption))
    note = "It decides the texts that it is surest of."
    if evaluation.data.task.problem_type.has_thresholds:
        note += " Right means right in every label."
    return Plot(
        "Accuracy by the share that the model decides",
        note,
        _percent_axis("Texts decided"),
        Axis.around("Accuracy", [1, *(point.y for point in points)], percent=True),
        points,
    )


def _precision_recall_curve(ranking: Ranking, evaluation: Evaluation) -> Plot:
    """Returns the precision at each recall as the cut in probability falls, for one label or as a mean of several."""
    curves = []
    shares = []
    for label_ranking in ranking.by_label():
        curves.append(label_ranking.curve())
        shares.append(label_ranking.has_label.mean())

    recalls = np.arange(1, _RECALL_STEPS + 1) / _RECALL_STEPS
    points = []
    if len(curves) == 1:
        (curve,) = curves
        for step in np.unique(curve.recall.searchsorted(recalls)):
            recall = curve.recall[step]
            precision = curve.precision[step]
            caption = f"From a probability of {curve.cuts[step]:.3g}: {recall:.0%} recall, {precision:.0%} precision"
            points.append(Point(recall, precision, caption))
        subject = f"For the label {shorten(evaluation.data.label_names[ranking.labels[0]])}"
    else:
        means = np.mean([curve.precision[curve.recall.searchsorted(recalls)] for curve in curves], axis=0)
        for recall, precision in zip(recalls, means, strict=True):
            points.append(Point(recall, precision, f"{recall:.0%} recall, {precision:.0%} precision"))
        subject = f"The mean of {len(curves):,} labels"
    return Plot(
        "Precision-recall curve",
        f"{subject}, as average_precision is. A random order has a precision of {np.mean(shares):.1%}.",
        _percent_axis("Recall"),
        _percent_axis("Precision"),
        points,
    )


def _precision_recall_plot(labels: list[breakdowns.LabelScores]) -> Plot:
    occurring = [label for label in labels if label.texts]
    return Plot(
        "Each label's precision and recall",
        "A point is a label that occurs in these texts.",
        _percent_axis("Recall"),
        _percent_axis("Precision"),
        [Point(label.recall, label.precision, f"{label.name}: {label.texts:,} texts") for label in occurring],
        joined=False,
    )


def _target_plot(evaluation: Evaluation) -> Plot:
    """Returns a regression's predictions against its targets."""
    targets = evaluation.references
    predictions = evaluation.predictions
    extent = [min(targets.min(), predictions.min()), max(targets.max(), predictions.max())]
    step = math.ceil(len(targets) / _MOST_POINTS)
    shown = zip(targets[::step], predictions[::step], strict=True)
    note = "On the diagonal, they are equal."
    if step > 1:
        note += f" One text in {step} is shown."
    return Plot(
        "Prediction against target",
        note,
        Axis.around("Target", extent),
        Axis.around("Prediction", extent),
        [Point(target, prediction, f"{quantity(prediction)} for {quantity(target)}") for target, prediction in shown],
        joined=False,
        diagonal=True,
    )


def _error_plot(evaluation: Evaluation) -> Plot:
    """Returns a histogram of a regression's errors."""
    errors = evaluation.predictions - evaluation.references
    # Errors that differ only by rounding would leave the bins no width.
    counts, edges = np.histogram(errors.astype(np.float32).astype(float), _ERROR_BINS)
    middles = (edges[:-1] + edges[1:]) / 2
    bins = zip(middles, counts, strict=True)
    return Plot(
        "Errors",
        f"Half of them are under {quantity(float(np.median(abs(errors))))}.",
        Axis.around("Prediction minus target", edges.tolist()),
        Axis.around("Texts", [0, counts.max()]),
        [Point(middle, count, f"{count:,} near {quantity(middle)}") for middle, count in bins],
    )


def _length_plot(evaluation: Evaluation, metric: str) -> Plot:
    """Returns a metric in groups of texts, from the shortest to the longest."""
    points = []
    ticks: dict[float, str] = {}
    for number, (fewest_words, most_words, texts, score) in enumerate(breakdowns.by_length(evaluation, metric)):
        caption = f"{fewest_words:,} to {most_words:,} words, {texts:,} texts: {metric_value(metric, score)}"
        points.append(Point(number, score, caption))
        ticks[number] = f"{most_words:,}"

    title = _METRIC_TITLES[metric]
    is_error = metric in LOWER_IS_BETTER
    perfect_score = 0 if is_error else 1
    return Plot(
        f"{title} by length",
        f"Each point has about {len(evaluation.references) // len(points):,} texts.",
        Axis("Words, up to", -0.5, len(points) - 0.5, ticks),
        Axis.around(title, [perfect_score, *(point.y for point in points)], percent=not is_error),
        points,
    )
