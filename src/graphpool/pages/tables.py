"""Results that are plain lists and dicts to a program, and tables in a notebook."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from ..task import flatten_record

if TYPE_CHECKING:
    from ..evaluation.scoring import Evaluation

_MOST_ROWS, _MOST_COLUMNS = 50, 24


def _cell(tag: str, value: Any) -> Markup:
    if isinstance(value, float):
        value = f"{value:.4g}"
    shown = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else value
    return Markup("<{0}>{1}</{0}>").format(tag, shown)


def html_table(rows: Sequence[dict[str, Any]], note: str = "") -> str:
    """The first rows, with a column for each of the first keys."""
    shown = rows[:_MOST_ROWS]
    keys = list(dict.fromkeys(key for row in shown for key in row))
    if len(rows) > _MOST_ROWS or len(keys) > _MOST_COLUMNS:
        note = f"Part of {len(rows):,} rows and {len(keys):,} columns. {note}"
    lines = [[_cell("th", key) for key in keys[:_MOST_COLUMNS]]]
    lines += [[_cell("td", row.get(key)) for key in keys[:_MOST_COLUMNS]] for row in shown]
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return f'<div class="mathjax_ignore tex2jax_ignore"><table>{body}</table>{_cell("p", note)}</div>'


class Records(list[dict[str, Any]]):
    """One result for each text."""

    def __init__(self, records: Sequence[dict[str, Any]] = (), unreadable: int = 0) -> None:
        super().__init__(records)
        self.unreadable = unreadable  # the documents whose records hold an error

    def _repr_html_(self) -> str:
        return html_table([flatten_record(record) for record in self])


class Scores(dict[str, Any]):
    """The metrics by name. `evaluation` has the predictions and the references behind them."""

    evaluation: "Evaluation"

    def _repr_html_(self) -> str:
        return html_table([self])


class Search(dict[str, Any]):
    """The best trial: its `settings`, its `validation` score, and the `recipe` that repeats it."""

    def _repr_html_(self) -> str:
        return html_table(
            [{f"validation {name}": score for name, score in self["validation"].items()} | self["settings"]]
        )
