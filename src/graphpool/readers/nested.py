"""Makes nested records into flat rows, with dotted names such as data.text. That includes Label Studio's exports."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from .pieces import pieces_of, with_each_row
from .sharing import share_out
from .table import Row, Table, as_names, check_width, column_key

_SAMPLE_ROWS = 200
_DEEPEST_LEVEL = 8


def flattened(table: Table, is_shared: bool) -> Table:
    """Returns a table in which each field of a column of records is a column of its own.

    If the reading `is_shared`, each process looks for the fields in its own pieces.
    """
    sample = [row.cells for row in islice(table.rows(), _SAMPLE_ROWS)]
    if any(_is_label_studio_task(cells) for cells in sample):
        table = _with_label_studio_labels(table)
    nested_keys = {key for key in table.columns if _holds_only_records(sample, key)}
    if not nested_keys:
        return table
    pieces = pieces_of(table)

    def fields(row: Row) -> Iterator[tuple[str, Any]]:
        for key, header in table.columns.items():
            cell = row.cells.get(key)
            yield from _fields(header, cell) if key in nested_keys else [(header, cell)]

    def find_names(share: range) -> list[str]:
        names: dict[str, str] = {}
        for index in share:
            for row in pieces[index]():
                for name, _ in fields(row):
                    names.setdefault(column_key(name), name)
                check_width(len(names), table.name)
        return list(names.values())

    def flat(row: Row) -> Row:
        return row._replace(cells={column_key(name): value for name, value in fields(row)})

    # Any record may add a field, so the columns are known only after a whole pass.
    columns: dict[str, str] = {}
    for name in share_out(len(pieces), find_names, is_shared and len(pieces) > 1):
        columns.setdefault(column_key(name), name)
    check_width(len(columns), table.name)
    return with_each_row(replace(table, columns=columns), flat)


def _holds_only_records(sample: list[dict[str, Any]], key: str) -> bool:
    # A column that mixes records with other values is left for the checks of its cells.
    types = {type(cells[key]) for cells in sample if cells.get(key) is not None}
    return types == {dict}


def _fields(name: str, cell: Any, level: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields the dotted name and the value of each field in a nested record."""
    if isinstance(cell, dict) and level < _DEEPEST_LEVEL:
        for key, value in cell.items():
            yield from _fields(f"{name}.{key}", value, level + 1)
    elif cell is not None:
        yield name, cell


def _is_label_studio_task(cells: dict[str, Any]) -> bool:
    annotations = cells.get("annotations")
    return isinstance(annotations, list) and any(map(_is_annotation, annotations))


def _is_annotation(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("result"), list)


def _choices(row: Row) -> list[dict[str, list[Any]]]:
    """Returns, for each annotation of a task, the labels that were chosen for each question."""
    all_choices = []
    for annotation in row.cells.get("annotations") or ():
        if not _is_annotation(annotation) or annotation.get("was_cancelled"):
            continue
        choices = {}
        for result in annotation["result"]:
            value = result.get("value") if isinstance(result, dict) else None
            if isinstance(value, dict) and "choices" in value:
                choices[str(result.get("from_name"))] = sorted(value["choices"], key=str)
            elif isinstance(value, dict) and "taxonomy" in value:
                # Each choice in a taxonomy is the path to it from the top.
                paths = (" / ".join(as_names(path)) for path in value["taxonomy"])
                choices[str(result.get("from_name"))] = sorted(paths)
        all_choices.append(choices)
    return all_choices


def _with_label_studio_labels(table: Table) -> Table:
    """Returns the table with a column for each question. As in Prodigy's exports, `answer` says which rows to use."""
    most_labels: dict[str, int] = {}  # that one annotation has chosen, by question
    for row in table.rows():
        for choices in _choices(row):
            for question, labels in choices.items():
                most_labels[question] = max(most_labels.get(question, 0), len(labels))
    if not most_labels:
        return table
    keys = {question: "label" if len(most_labels) == 1 else column_key(question) for question in most_labels}

    def rows() -> Iterator[Row]:
        for row in table.rows():
            all_choices = _choices(row)
            first_choices = all_choices[0] if all_choices else {}
            cells = dict(row.cells)
            for question, labels in first_choices.items():
                is_multi_label = most_labels[question] > 1
                cells[keys[question]] = labels if is_multi_label else next(iter(labels), None)
            if not first_choices:
                cells["answer"] = "unlabelled"
            elif any(choices != first_choices for choices in all_choices):
                cells["answer"] = "disputed"
            else:
                cells["answer"] = "accept"
            yield row._replace(cells=cells)

    columns = {key: header for key, header in table.columns.items() if key != "annotations"}
    columns |= {key: key for key in (*keys.values(), "answer")}
    return replace(table, columns=columns, rows=rows)
