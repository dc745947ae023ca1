"""Shows an evaluation as one page that needs no network and no script."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from ..evaluation import breakdowns
from ..evaluation.breakdowns import LabelScores
from ..evaluation.intervals import score_intervals
from ..evaluation.mistakes import mistakes
from ..evaluation.model_pair import ModelPair
from ..evaluation.ranking_intervals import ranking_intervals
from ..evaluation.scoring import Evaluation
from ..runtime.messages import option
from .figures import metric_value
from .naming import data_name, model_description, text_name, without_folders
from .rendering import render
from .report_plots import label_plots, regression_plots

# With more labels than this, a list of the commonest confusions takes the place of the matrix.
_WIDEST_MATRIX = 30
# A list shows this many texts at once. The others are folded away, as far as the next two limits allow.
_TEXTS_IN_VIEW = 25
_MOST_TEXTS = 1000
_MOST_CHARACTERS = 5_000_000


class ReportSubject(NamedTuple):
    """What a report says of the run that it is about."""

    texts: str = "texts"  # what the page calls them, such as "test texts"
    model: str | None = None  # the name of its folder, or its Hub id
    old_model: str | None = None  # likewise, of the model that it is compared with


class _Matrix(NamedTuple):
    """A confusion matrix of the labels that are true or predicted for some text."""

    names: list[str]
    rows: list[list[int]]

    @property
    def width(self) -> int:
        """About how many digits wide its columns are together, each with the space around it."""
        return sum(max(len(str(max(column))), 2) + 1 for column in zip(*self.rows, strict=True))


def render_report(
    evaluation: Evaluation,
    training: dict[str, Any],
    subject: ReportSubject,
    warnings: Sequence[str] = (),
    pair: ModelPair | None = None,
) -> str:
    """Returns the page.

    Args:
        evaluation: The model's answers, and the true ones.
        training: The record of the model's training, which gives the blend's terms and the warnings of that time.
        subject: What the page calls the texts and the models.
        warnings: Those that the terminal has shown in this run.
        pair: The same answers beside those of an older model, if the page is to compare the two.
    """
    problem_type = evaluation.problem_type
    groups = evaluation.groups()
    intervals = score_intervals(evaluation, groups)
    if problem_type.has_labels:
        ranking = evaluation.ranking()
        intervals |= ranking_intervals(ranking, groups)
        ranked_labels = [evaluation.data.label_names[label] for label in ranking.labels]
        labels = breakdowns.label_scores(evaluation)
        substitutes = breakdowns.given_instead(evaluation)
        plots = label_plots(evaluation, training, ranking, labels)
    else:
        ranked_labels = []
        labels = []
        substitutes = {}
        plots = regression_plots(evaluation)

    matrix = None
    confusions = None
    if problem_type.has_exclusive_labels:
        confusions = breakdowns.commonest_confusions(evaluation)
        matrix = _matrix(evaluation, labels)

    training_warnings = training.get("warnings", ())
    return render(
        "report.html",
        problem_type=problem_type,
        subject=subject,
        model=model_description(subject.model, training),
        data=data_name(evaluation),
        date=date.today().isoformat(),
        warnings=[without_folders(warning) for warning in warnings if warning not in training_warnings],
        training_warnings=training_warnings,
        scores=evaluation.scores(),
        intervals=intervals,
        ranked_labels=ranked_labels,
        group_count=len(np.unique(groups)),
        text_count=len(groups),
        change=pair.change if pair else None,
        fixed=_as_many_as_fit(list(pair.quote(pair.fixed[:_MOST_TEXTS]))) if pair else [],
        broken=_as_many_as_fit(list(pair.quote(pair.broken[:_MOST_TEXTS]))) if pair else [],
        plots=plots,
        labels=breakdowns.weakest_first(labels),
        absent_labels=[label.name for label in labels if not label.occurs],
        substitutes=substitutes,
        matrix=matrix,
        confusions=confusions,
        mistakes=_as_many_as_fit(mistakes(evaluation, _MOST_TEXTS)),
        mistake_count=int((~evaluation.is_right()).sum()),
        errors_option=option("errors", "mistakes.csv"),
        texts_in_view=_TEXTS_IN_VIEW,
        terms=training.get("terms"),
        metric_value=metric_value,
        text_name=text_name,
    )


def _matrix(evaluation: Evaluation, labels: list[LabelScores]) -> _Matrix | None:
    """Returns the confusion matrix, or None if it would be too wide."""
    shown = [number for number, label in enumerate(labels) if label.occurs]
    if len(shown) > _WIDEST_MATRIX:
        return None
    counts = breakdowns.confusion_matrix(evaluation)[shown][:, shown]
    return _Matrix([labels[number].name for number in shown], counts.toarray().tolist())


def _as_many_as_fit(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the first rows: those that are in view, and then as many as keep the page quick to open."""
    characters = np.cumsum([len(row["text"]) + len(row.get("text_pair", "")) for row in rows])
    return rows[: max(int(characters.searchsorted(_MOST_CHARACTERS)), _TEXTS_IN_VIEW)]
