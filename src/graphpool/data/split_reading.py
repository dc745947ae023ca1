"""One split's rows and columns, before its labels are read."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..readers.table import ReadOptions, Table, as_names, check_saved, is_empty, listing
from ..runtime.spool import filtered, mapped_table
from ..task import MULTI_LABEL, ProblemType
from .columns import Columns, choose_columns
from .label_values import as_number, as_text
from .labels import LabelCells, missing_values
from .texts import Example, to_example, windows, without_unreadable

logger = logging.getLogger(__name__)

_NOT_ACCEPTED = {"reject", "ignore", "unlabelled", "disputed"}


@dataclass
class Split:
    table: Table
    columns: Columns
    texts: pa.Table  # as `LabelledData` has them, without the labels
    rows: list[LabelCells]
    codes: NDArray[Any]  # [texts]: each one's position in `rows`

    def label_cells(self) -> list[Any]:
        return [row.cells.get(self.columns.labels[0]) for row in self.rows]


def first_split(splits: dict[str, Split]) -> Split:
    return next(iter(splits.values()))


def read_split(table: Table, options: ReadOptions) -> Split:
    filled = replace(table, rows=lambda: (row for row in table.rows() if not all(map(is_empty, row.cells.values()))))
    if next(filled.rows(), None) is None:
        raise GraphpoolError(f"{table.name} has no rows below its header {listing(table.columns.values())}.")
    filled, columns = choose_columns(filled, options, labelled=True)
    filled = without_unreadable(_accepted(filled, columns), options, needs_text=True)
    numbers: dict[str, int] = {}
    distinct: list[LabelCells] = []
    codes = array("i")

    def examples() -> Iterator[Example]:
        for row in filled.rows():
            for key in columns.labels:
                check_saved(row, key)
            cells = {key: row.cells.get(key) for key in columns.labels}
            codes.append(numbers.setdefault(repr(list(cells.values())), len(numbers)))
            if len(numbers) > len(distinct):
                distinct.append(LabelCells(row.place, cells, 0))
            yield to_example(row, columns)

    def to_batch(window: list[Example]) -> pa.RecordBatch:
        places, texts, pairs, ids, rows, _ = zip(*window, strict=True)
        cells = {"place": places, "text": texts, "text_pair": columns.pair and pairs}
        cells["id"] = columns.id and list(map(as_text, ids))
        strings = {name: pa.array(values, pa.large_string()) for name, values in cells.items() if values}
        sources = {"row": [row.number for row in rows], "id_is_number": [type(one) is int for one in ids]}
        return pa.record_batch(strings | sources)

    texts = mapped_table(map(to_batch, windows(examples())))
    counted = [row._replace(copies=count) for row, count in zip(distinct, np.bincount(codes).tolist(), strict=True)]
    return Split(table, columns, texts, counted, np.array(codes))


def _accepted(table: Table, columns: Columns) -> Table:
    """An annotation tool's `answer` says whether a row's label was found right."""
    if not columns.labels or "answer" not in table.columns.keys() - {*columns.text, columns.pair, *columns.labels}:
        return table
    answers = Counter(as_text(row.cells.get("answer"))[:20].strip().casefold() for row in table.rows())
    accepted = answers.pop("accept", 0)
    if not answers.keys() & _NOT_ACCEPTED or answers.keys() - _NOT_ACCEPTED - {""}:
        return table
    counts = ", ".join(f"{count:,} {answer or 'empty'}" for answer, count in answers.items())
    if not accepted:
        raise GraphpoolError(f"{table.name} has no row whose answer is accept ({counts}). Label some rows first.")
    logger.warning(f"{table.name}: leaving out {answers.total():,} row(s) whose answer is not accept ({counts}).")
    return replace(
        table,
        rows=lambda: (row for row in table.rows() if as_text(row.cells.get("answer")).strip().casefold() == "accept"),
    )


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


def has_labels(split: Split, problem_type: ProblemType, classes: tuple[str, ...]) -> bool:
    """False for a split without a label column, or with GLUE's -1 or nothing in all of it."""
    if len(split.columns.labels) != 1:
        return bool(split.columns.labels)
    cells = split.label_cells()
    if all(as_number(cell) == -1 for cell in cells):
        return "-1" in classes
    return problem_type is MULTI_LABEL or not all(map(is_empty, cells))


def without_unlabelled(split: Split) -> Split:
    if len(split.columns.labels) > 1:
        return split
    is_label = np.array([as_number(cell) != -1 for cell in split.label_cells()])
    if (kept := is_label[split.codes]).all():
        return split
    logger.warning(f"{split.table.name}: leaving out {(~kept).sum():,} row(s) with the label -1, which means no label.")
    rows, codes = list(compress(split.rows, is_label)), (is_label.cumsum() - 1)[split.codes[kept]]
    return replace(split, texts=filtered(split.texts, kept), rows=rows, codes=codes)


def check_texts(split: Split) -> None:
    for what, name, keys in (
        ("text", "text", split.columns.text),
        ("second text", "text_pair", as_names(split.columns.pair)),
    ):
        if not keys:
            continue
        empty = pc.or_(pc.utf8_is_space(split.texts[name]), pc.equal(split.texts[name], ""))
        places = split.texts["place"].filter(empty).to_pylist()
        if places and split.table.editable:
            raise missing_values(
                f"{what} (column {listing(split.table.columns[key] for key in keys)})",
                places,
                len(places),
                "Fill it in or remove the row.",
            )
        if places:
            logger.warning(f"{len(places):,} row(s) have an empty {what} and are kept; the first is {places[0]}.")
