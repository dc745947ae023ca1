"""Nested records as flat rows, with dotted names such as data.text."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from .table import Row, Table, check_width, column_key

_SAMPLE_ROWS, _DEEPEST = 200, 8


def flattened(table: Table) -> Table:
    sample = [row.cells for row in islice(table.rows(), _SAMPLE_ROWS)]
    if any(
        _is_annotation(one)
        for cells in sample
        if isinstance(cells.get("annotations"), list)
        for one in cells["annotations"]
    ):
        table = _with_choices(table)
    # A column that mixes records with other values is left for the checks of its cells.
    kinds = {key: {type(cells.get(key)) for cells in sample} - {type(None)} for key in table.columns}
    nested = {key for key, found in kinds.items() if found == {dict}}
    if not nested:
        return table
    columns: dict[str, str] = {}

    def rows() -> Iterator[Row]:
        for row in table.rows():
            cells = {}
            for key, header in table.columns.items():
                cell = row.cells.get(key)
                for name, leaf in _leaves(header, cell) if key in nested else [(header, cell)]:
                    cells[column_key(name)] = leaf
                    columns.setdefault(column_key(name), name)
            check_width(len(columns), table.name)
            yield row._replace(cells=cells)

    # Any record may add a field.
    for _ in rows():
        pass
    return replace(table, columns=columns, rows=rows)


def _leaves(name: str, cell: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(cell, dict) and depth < _DEEPEST:
        for key, value in cell.items():
            yield from _leaves(f"{name}.{key}", value, depth + 1)
    elif cell is not None:
        yield name, cell


def _is_annotation(one: Any) -> bool:
    return isinstance(one, dict) and isinstance(one.get("result"), list)


def _choices(row: Row) -> list[dict[str, list[Any]]]:
    """For each of a task's annotations, the labels chosen by question."""
    annotations = (
        one for one in row.cells.get("annotations") or () if _is_annotation(one) and not one.get("was_cancelled")
    )
    return [
        {
            str(result.get("from_name")): sorted(result["value"]["choices"], key=str)
            for result in one["result"]
            if isinstance(result, dict) and isinstance(result.get("value"), dict) and "choices" in result["value"]
        }
        for one in annotations
    ]


def _with_choices(table: Table) -> Table:
    """Label Studio's export, with a column for each question. As in Prodigy's, `answer` says which rows have labels."""
    most: dict[str, int] = {}
    for row in table.rows():
        for question, labels in (item for chosen in _choices(row) for item in chosen.items()):
            most[question] = max(most.get(question, 0), len(labels))
    keys = {question: "label" if len(most) == 1 else column_key(question) for question in most}

    def rows() -> Iterator[Row]:
        for row in table.rows():
            first, *others = _choices(row) or [{}]
            answer = "unlabelled" if not first else "disputed" if any(one != first for one in others) else "accept"
            chosen = {
                keys[name]: labels if most[name] > 1 else next(iter(labels), None) for name, labels in first.items()
            }
            yield row._replace(cells=row.cells | chosen | {"answer": answer})

    columns = {key: header for key, header in table.columns.items() if key != "annotations"}
    return (
        replace(table, columns=columns | {key: key for key in (*keys.values(), "answer")}, rows=rows) if most else table
    )
