"""An evaluation as one page that needs no network and no script."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..evaluation import breakdowns
from ..evaluation.intervals import score_intervals
from ..evaluation.mistakes import mistakes
from ..evaluation.review import coverage_curve
from ..evaluation.scoring import Evaluation
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from .plots import Axis, Plot
from .rendering import render

_WIDEST_MATRIX, _MOST_MISTAKES, _MOST_POINTS, _ERROR_BINS = 30, 25, 1000, 20


def render_report(evaluation: Evaluation, training: dict[str, Any], subject: str) -> str:
    """`training` is the model's record, and `subject` what the texts are called."""
    problem_type, names = evaluation.data.task.problem_type, evaluation.data.label_names
    labels = [] if problem_type is REGRESSION else breakdowns.label_scores(evaluation)
    is_narrow = problem_type is SINGLE_LABEL and len(names) <= _WIDEST_MATRIX
    plots = _regression_plots(evaluation) if problem_type is REGRESSION else _class_plots(evaluation, labels)
    return render(
        "report.html",
        kind=problem_type.short_name,
        subject=f"{len(evaluation.references):,} {subject}",
        metric=problem_type.main_metric,
        scores=evaluation.scores(),
        intervals=score_intervals(evaluation),
        plots=[*plots, _length_plot(evaluation)],
        labels=labels,
        matrix=breakdowns.confusion_matrix(evaluation).toarray().tolist() if is_narrow else None,
        confusions=breakdowns.commonest_confusions(evaluation) if problem_type is SINGLE_LABEL else None,
        mistakes=mistakes(evaluation, _MOST_MISTAKES),
        terms=training.get("terms"),
        warnings=training.get("warnings", ()),
    )


def _class_plots(evaluation: Evaluation, labels: list[breakdowns.LabelScores]) -> Iterator[Plot]:
    is_multi_label = evaluation.data.task.problem_type is MULTI_LABEL
    bins, error = breakdowns.calibration(evaluation)
    yield Plot(
        "Calibration",
        f"On the diagonal, the probabilities mean what they say. The mean gap is {error:.3f}.",
        Axis.around("Probability of a label" if is_multi_label else "Probability of the answer", [0, 1], percent=True),
        Axis.around("Came true", [0, 1], percent=True),
        [(said, true, f"{size:,} at {said:.0%}: {true:.0%} true") for said, true, size in bins],
        diagonal=True,
    )
    curve, total = coverage_curve(evaluation.confidences(), evaluation.is_right()), len(evaluation.references)
    points = [
        (count / total, right / count, f"From a confidence of {cut:.3f}: {count:,} texts, {right / count:.1%} right")
        for cut, count, right in curve
    ]
    yield Plot(
        "Accuracy by the share that the model decides",
        "It decides the texts that it is surest of." + " Right means right in every label." * is_multi_label,
        Axis.around("Texts decided", [0, 1], percent=True),
        Axis.around("Accuracy", [1, *(y for _, y, _ in points)], percent=True),
        points,
    )
    if is_multi_label:
        yield Plot(
            "Each label's precision and recall",
            "A point is a label that occurs in these texts.",
            Axis.around("Recall", [0, 1], percent=True),
            Axis.around("Precision", [0, 1], percent=True),
            [(one.recall, one.precision, f"{one.name}: {one.texts:,} texts") for one in labels if one.texts],
            joined=False,
        )


def _regression_plots(evaluation: Evaluation) -> Iterator[Plot]:
    true, said = evaluation.references, evaluation.predictions
    step, span = -(-len(true) // _MOST_POINTS), [min(true.min(), said.min()), max(true.max(), said.max())]
    yield Plot(
        "Prediction against target",
        "On the diagonal, they are equal." + f" One text in {step} is shown." * (step > 1),
        Axis.around("Target", span),
        Axis.around("Prediction", span),
        [(x, y, f"{y:.4g} for {x:.4g}") for x, y in zip(true[::step], said[::step], strict=True)],
        joined=False,
        diagonal=True,
    )
    counts, edges = np.histogram(said - true, _ERROR_BINS)
    middles = (edges[:-1] + edges[1:]) / 2
    yield Plot(
        "Errors",
        f"Half of them are under {np.median(abs(said - true)):.3g}.",
        Axis.around("Prediction less target", edges.tolist()),
        Axis.around("Texts", [0, counts.max()]),
        [(x, y, f"{y:,} near {x:.3g}") for x, y in zip(middles, counts, strict=True)],
    )


def _length_plot(evaluation: Evaluation) -> Plot:
    problem_type = evaluation.data.task.problem_type
    metric = "mae" if problem_type is REGRESSION else problem_type.main_metric
    name = {"mae": "Mean error", "accuracy": "Accuracy", "f1_micro": "Micro-F1"}[metric]
    groups = breakdowns.by_length(evaluation, metric)
    return Plot(
        f"{name} by length",
        f"Each point has about {len(evaluation.references) // len(groups):,} texts.",
        Axis("Words, up to", -0.5, len(groups) - 0.5, {index: f"{one[1]:,}" for index, one in enumerate(groups)}),
        Axis.around(name, [0 if metric == "mae" else 1, *(one[3] for one in groups)], percent=metric != "mae"),
        [
            (n, score, f"{low:,} to {high:,} words, {size:,} texts: {score:.3g}")
            for n, (low, high, size, score) in enumerate(groups)
        ],
    )
