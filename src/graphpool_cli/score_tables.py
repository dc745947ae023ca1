"""Prints the scores of each label, the confusions and any change from an older model, as tables on standard error."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphpool.evaluation.breakdowns import (
    LabelScores,
    commonest_confusions,
    confusion_matrix,
    label_scores,
    weakest_first,
)
from graphpool.evaluation.change_records import MetricChange, ModelChange
from graphpool.evaluation.scoring import Evaluation
from graphpool.pages.figures import metric_value
from graphpool.readers.table import listing
from graphpool.runtime.messages import FEW_LABELS, printable

# With more labels, a list of the commonest confusions takes the place of the matrix.
_MAX_MATRIX_LABELS = 30
# If the labels' names take more characters, the columns of the matrix get numbers instead.
_MAX_HEADER_CHARACTERS = 50
# With more labels, the weakest come first, and those that do not occur are left out.
_MAX_LABELS_IN_ORDER = 10
# This is wider than any table, so that no number is cut to fit.
_CONSOLE_WIDTH = 10_000


def show_score_tables(evaluation: Evaluation) -> None:
    """Prints the tables that suit the problem type. A model without labels has none."""
    problem_type = evaluation.data.task.problem_type
    if not problem_type.has_labels:
        return
    all_scores = label_scores(evaluation)
    scores = all_scores if len(all_scores) <= _MAX_LABELS_IN_ORDER else weakest_first(all_scores)
    _show_label_scores(scores)
    if len(scores) < len(all_scores):
        _show_line(f"No text has or was given any of the other {len(all_scores) - len(scores):,} label(s).")
    ranked_labels = evaluation.ranking().labels
    if len(ranked_labels) == 1:
        _show_line(f"average_precision is for the label {evaluation.data.label_names[ranked_labels[0]]!r}.")
    if not problem_type.has_exclusive_labels:
        _show_counts_by_label(scores, total_texts=len(evaluation.references))
    elif len(evaluation.data.label_names) <= _MAX_MATRIX_LABELS:
        _show_confusion_matrix(evaluation)
    else:
        _show_table("Most frequent confusions", ["True", "Predicted", "Texts"], commonest_confusions(evaluation))


def show_change(change: ModelChange) -> None:
    """Prints how a model differs from an older one."""
    header = ["Metric", "Old", "New", "Difference", "95% interval", "Verdict"]
    rows = [[name, *_metric_cells(name, metric)] for name, metric in change["metrics"].items()]
    _show_table("Against the old model", header, rows)
    _show_line(f"\nTexts fixed: {change['fixed']:,}. Texts broken: {change['broken']:,}.")
    if change["gained_labels"]:
        _show_line(f"Labels gained: {listing(change['gained_labels'], FEW_LABELS)}.")
    if change["lost_labels"]:
        _show_line(f"Labels lost: {listing(change['lost_labels'], FEW_LABELS)}.")
    worse = [
        [label["label"], f"{label['old']:.3f}", f"{label['new']:.3f}", f"{label['difference']:+.3f}", label["texts"]]
        for label in change["worse_labels"]
    ]
    if worse:
        _show_table("Labels that got worse", ["Label", "Old F1", "New F1", "Difference", "Texts"], worse)


def _metric_cells(name: str, metric: MetricChange) -> list[str]:
    def figure(value: float | None, sign: str = "") -> str:
        return "-" if value is None else metric_value(name, value, sign)

    interval = "-"
    if metric["interval"] is not None:
        low, high = metric["interval"]
        interval = f"{figure(low, '+')} to {figure(high, '+')}"
    scores = [figure(metric["old"]), figure(metric["new"]), figure(metric["difference"], "+")]
    return [*scores, interval, metric["verdict"]]


def _show_label_scores(scores: list[LabelScores]) -> None:
    rows = [
        [label.name, f"{label.precision:.3f}", f"{label.recall:.3f}", f"{label.f1:.3f}", label.texts]
        for label in scores
    ]
    _show_table("Scores by label", ["Label", "Precision", "Recall", "F1", "Texts"], rows)


def _show_counts_by_label(scores: list[LabelScores], total_texts: int) -> None:
    rows = []
    for label in scores:
        rightly_absent = total_texts - label.texts - label.false_alarms
        rows.append([label.name, label.found, label.missed, label.false_alarms, rightly_absent])
    _show_table("Confusion matrix of each label", ["Label", "Found", "Missed", "False alarm", "Rightly absent"], rows)


def _show_confusion_matrix(evaluation: Evaluation) -> None:
    names = list(evaluation.data.label_names)
    column_names = names
    row_names = names
    # Two characters lie between one name and the next.
    is_wide = sum(len(name) + 2 for name in names) > _MAX_HEADER_CHARACTERS
    # Other numbers above labels that are numbers themselves would be misread.
    if is_wide and not all(name.isdecimal() for name in names):
        column_names = [f"#{number}" for number in range(1, len(names) + 1)]
        row_names = [f"{number} {name}" for number, name in zip(column_names, names, strict=True)]
    matrix = confusion_matrix(evaluation).toarray()
    rows = [[name, *counts] for name, counts in zip(row_names, matrix, strict=True)]
    _show_table("Confusion matrix: rows are true labels, columns predicted", ["", *column_names], rows)


def _show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
    first_name, *other_names = header
    table.add_column(_as_text(first_name), justify="left")
    for name in other_names:
        table.add_column(_as_text(name), justify="right")
    for row in rows:
        table.add_row(*map(_as_text, row))
    Console(stderr=True, width=_CONSOLE_WIDTH).print(Text(f"\n{title}", style="bold"), table)


def _show_line(line: str) -> None:
    Console(stderr=True, width=_CONSOLE_WIDTH).print(_as_text(line))


def _as_text(cell: object) -> Text:
    """Returns the cell as plain text, so that rich does not take a label such as [red] for markup."""
    return Text(printable(str(cell)))
