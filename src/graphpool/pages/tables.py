"""Rows as an HTML table, for a notebook."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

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
