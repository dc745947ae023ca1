"""One split's rows and columns, before its labels are read."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import datasets

from ..configuration.errors import GraphpoolError
from .columns import Columns, choose_columns
from .label_values import as_number, as_text
from .labels import (
    missing_values,
)
from .problem_type import MULTI_LABEL
from .table import ReadOptions, Row, Table, is_empty, listing
from .texts import to_example

logger = logging.getLogger(__name__)


@dataclass
class Split:
    table: Table
    columns: Columns
    rows: list[Row]

    def label_cells(self) -> list[Any]:
        return [row.cells.get(self.columns.labels[0]) for row in self.rows]


def first_split(splits: dict[str, Split]) -> Split:
    return next(iter(splits.values()))


def read_split(table: Table, options: ReadOptions) -> Split:
    rows = [row for row in table.rows() if not all(map(is_empty, row.cells.values()))]
    if not rows:
        raise GraphpoolError(f"{table.name} has no rows below its header {listing(table.columns.values())}.")
    return Split(table, choose_columns(replace(table, rows=lambda: iter(rows)), options, labelled=True), rows)


def read_splits(tables: dict[str, Table], options: ReadOptions) -> dict[str, Split]:
    """Train comes first, and the other splits follow its columns."""
    usual = ["train", "validation", "test"]
    first, *others = sorted(tables, key=lambda name: usual.index(name) if name in usual else len(usual))
    splits = {first: read_split(tables[first], options)}
    columns = splits[first].columns
    for name in others:
        table = tables[name]
        same_labels = set(columns.labels) <= table.columns.keys()
        like_first = replace(
            options,
            trained_on=vars(columns),
            label_column=options.label_column if same_labels else None,
            id_column=options.id_column if columns.id in table.columns else None,
        )
        split = splits[name] = read_split(table, like_first)
        if (split.columns.pair is None) != (columns.pair is None):
            raise GraphpoolError(f"Only one of {tables[first].name} and {table.name} holds pairs. Give both the same.")
        if not same_labels and not {"label", "labels"} & set(split.columns.labels):
            split.columns = replace(split.columns, labels=())
    return splits


def has_labels(split: Split, problem_type: str, classes: tuple[str, ...]) -> bool:
    """False for a split without a label column, or with GLUE's -1 or nothing in all of it."""
    if len(split.columns.labels) != 1:
        return bool(split.columns.labels)
    cells = split.label_cells()
    if all(as_number(cell) == -1 for cell in cells):
        return "-1" in classes
    return problem_type == MULTI_LABEL or not all(map(is_empty, cells))


def without_unlabelled(split: Split) -> Split:
    if len(split.columns.labels) > 1:
        return split
    rows = [row for row, cell in zip(split.rows, split.label_cells(), strict=True) if as_number(cell) != -1]
    if len(rows) < len(split.rows):
        left_out = len(split.rows) - len(rows)
        logger.warning(f"{split.table.name}: leaving out {left_out:,} row(s) with the label -1, which means no label.")
    return replace(split, rows=rows)


def check_texts(split: Split) -> None:
    for what, column in (("text", split.columns.text), ("second text", split.columns.pair)):
        places = [row.place for row in split.rows if column and is_empty(row.cells.get(column))]
        if places and split.table.editable:
            raise missing_values(
                f"{what} (column {split.table.columns[column or '']!r})", places, "Fill it in or remove the row."
            )
        if places:
            logger.warning(f"{len(places):,} row(s) have an empty {what} and are kept; the first is {places[0]}.")


def to_dataset(split: Split, labels: list[Any] | None = None, feature: Any = None) -> datasets.Dataset:
    examples = [to_example(row, split.columns) for row in split.rows]
    columns: dict[str, list[Any]] = {"text": [example.text for example in examples]}
    if split.columns.pair:
        columns["text_pair"] = [example.pair for example in examples]
    if split.columns.id:
        columns["id"] = [as_text(example.id) for example in examples]
    features = {name: datasets.Value("string") for name in columns}
    if labels is not None:
        columns["label"], features["label"] = labels, feature
    return datasets.Dataset.from_dict(columns, features=datasets.Features(features))
