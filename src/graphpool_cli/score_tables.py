"""The scores of each label and the confusion matrix, for the terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphpool.evaluation.breakdowns import commonest_confusions, confusion_matrix, label_scores
from graphpool.evaluation.scoring import Evaluation
from graphpool.runtime.messages import printable
from graphpool.task import MULTI_LABEL, REGRESSION

_WIDEST_MATRIX = 30


def show_score_tables(evaluation: Evaluation) -> None:
    if evaluation.data.task.problem_type is REGRESSION:
        return
    names, scores = evaluation.data.label_names, label_scores(evaluation)
    rows: list[Any] = [[one.name, *(f"{score:.3f}" for score in one[1:4]), one.texts] for one in scores]
    _show("Scores by label", ["Label", "Precision", "Recall", "F1", "Texts"], rows)

    if evaluation.data.task.problem_type is MULTI_LABEL:
        rows = [[one.name, one.found, one.texts - one.found, one.false_alarms] for one in scores]
        rows = [[*row, len(evaluation.references) - sum(row[1:])] for row in rows]
        _show("Confusion matrix of each label", ["Label", "Found", "Missed", "False alarm", "Rightly absent"], rows)
    elif len(names) <= _WIDEST_MATRIX:
        matrix, short = confusion_matrix(evaluation).toarray(), sum(len(name) + 2 for name in names) <= 50
        rows = [[name if short else f"#{i + 1} {name}", *matrix[i]] for i, name in enumerate(names)]
        header = names if short else [f"#{i + 1}" for i in range(len(names))]
        _show("Confusion matrix: rows are true labels, columns predicted", ["", *header], rows)
    else:
        _show("Most frequent confusions", ["True", "Predicted", "Texts"], commonest_confusions(evaluation))


def _show(title: str, header: list[str], rows: list[Any]) -> None:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
    # As Text, a label such as [red] is not taken for markup.
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # Wider than any table, so that no number is cut to fit.
    Console(stderr=True, width=10_000).print(Text(f"\n{title}", style="bold"), table)
