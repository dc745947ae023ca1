"""Shows rows as an HTML table, for a notebook."""

from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from .figures import quantity

_MOST_ROWS = 50
_MOST_COLUMNS = 24


def html_table(rows: Sequence[Mapping[str, object]], note: str = "") -> str:
    """Returns a table with a column for each key of the rows, and a note under it. A large one is cut, and says so."""
    shown_rows = rows[:_MOST_ROWS]
    keys = list(dict.fromkeys(key for row in shown_rows for key in row))
    shown_keys = keys[:_MOST_COLUMNS]
    if len(rows) > _MOST_ROWS or len(keys) > _MOST_COLUMNS:
        note = f"Part of {len(rows):,} rows and {len(keys):,} columns. {note}"

    lines = [_table_row("th", shown_keys)]
    for row in shown_rows:
        lines.append(_table_row("td", map(row.get, shown_keys)))
    # The classes keep a notebook from typesetting what stands between two dollar signs.
    return f'<div class="mathjax_ignore tex2jax_ignore"><table>{"".join(lines)}</table>{_element("p", note)}</div>'


def _table_row(tag: str, values: Iterable[object]) -> str:
    cells = "".join(_element(tag, value) for value in values)
    return f"<tr>{cells}</tr>"


def _element(tag: str, value: object) -> Markup:
    """Returns an element that shows the value as escaped text."""
    if value is None:
        value = ""
    elif isinstance(value, float):
        value = quantity(value)
    elif isinstance(value, list):
        value = ", ".join(quantity(item) if isinstance(item, float) else str(item) for item in value)
    return Markup("<{0}>{1}</{0}>").format(tag, value)
