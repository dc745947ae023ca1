"""The scores of each label and the confusion matrix, for the terminal."""

from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from sklearn import metrics

from graphpool.evaluation.metrics import widen
from graphpool.evaluation.scoring import Evaluation
from graphpool.runtime.messages import printable
from graphpool.task import MULTI_LABEL, REGRESSION

_WIDEST_MATRIX = 30
_MOST_CONFUSIONS = 20


def show_score_tables(evaluation: Evaluation) -> None:
    if evaluation.data.task.problem_type is REGRESSION:
        return
    names = evaluation.data.label_names
    truth, found = evaluation.references, widen(evaluation.predictions, evaluation.references)
    labels = np.arange(len(names))
    *scores, support = metrics.precision_recall_fscore_support(truth, found, labels=labels, zero_division=0)
    rows = [[name, *(f"{column[i]:.3f}" for column in scores), int(support[i])] for i, name in enumerate(names)]
    _show("Scores by label", ["Label", "Precision", "Recall", "F1", "Texts"], rows)

    if evaluation.data.task.problem_type is MULTI_LABEL:
        matrices = metrics.multilabel_confusion_matrix(truth, found)
        rows = [[name, *matrix.ravel()[::-1]] for name, matrix in zip(names, matrices, strict=True)]
        _show("Confusion matrix of each label", ["Label", "Found", "Missed", "False alarm", "Rightly absent"], rows)
        return
    matrix = metrics.confusion_matrix(truth, found, labels=labels)
    if len(names) <= _WIDEST_MATRIX:
        short = sum(len(name) + 2 for name in names) <= 50
        rows = [[name if short else f"#{i + 1} {name}", *matrix[i]] for i, name in enumerate(names)]
        header = names if short else [f"#{i + 1}" for i in labels]
        _show("Confusion matrix: rows are true labels, columns predicted", ["", *header], rows)
    else:
        errors = sorted(((matrix[i, j], i, j) for i, j in np.argwhere(matrix) if i != j), reverse=True)
        rows = [[names[i], names[j], count] for count, i, j in errors[:_MOST_CONFUSIONS]]
        _show("Most frequent confusions", ["True", "Predicted", "Texts"], rows)


def _show(title: str, header: list[str], rows: list[list[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
    # As Text, a label such as [red] is not taken for markup.
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # Wider than any table, so that no number is cut to fit.
    Console(stderr=True, width=10_000).print(Text(f"\n{title}", style="bold"), table)
