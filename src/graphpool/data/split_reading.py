"""Reading the texts of each split, and collecting its label cells. What those mean is decided later."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..readers.table import ReadOptions, Row, Table, check_saved, check_unicode, is_empty, listing
from ..runtime.spool import filtered, mapped_table
from .cells import as_text, as_whole
from .columns import Columns, choose_columns
from .texts import Example, to_example, windows, without_unreadable
from .times import TimeColumn
from .weights import weight_in, without_weightless_rows

logger = logging.getLogger(__name__)

_USUAL_SPLITS = ["train", "validation", "test"]
# The values other than "accept" that annotation tools write in a column called answer.
_NOT_ACCEPTED = {"reject", "ignore", "unlabelled", "disputed"}


class LabelRow(NamedTuple):
    """The label cells that some rows have in common. Each distinct set of cells is read only once."""

    place: str  # of the first of those rows
    cells: dict[str, Any]  # by column key
    copies: int  # how many rows have them


@dataclass
class Split:
    """One split whose texts are read, and whose label cells are still as they were typed."""

    table: Table
    columns: Columns
    texts: pa.Table  # as in `LabelledData`, but without the labels
    label_rows: list[LabelRow]
    label_row_of_text: NDArray[Any]  # [texts]: a position in `label_rows`

    def label_cells(self, column: str | None = None) -> list[Any]:
        """Returns one column's cell in each of the label rows. The default is the first label column."""
        key = self.columns.labels[0] if column is None else column
        return [row.cells.get(key) for row in self.label_rows]

    def with_label_rows(self, is_kept: NDArray[np.bool_]) -> Self:
        """Returns the split with only the texts of the label rows that is_kept [label rows] marks."""
        is_text_kept = is_kept[self.label_row_of_text]
        new_positions = is_kept.cumsum() - 1
        return replace(
            self,
            texts=filtered(self.texts, is_text_kept),
            label_rows=list(compress(self.label_rows, is_kept)),
            label_row_of_text=new_positions[self.label_row_of_text[is_text_kept]],
        )


def first_split(splits: dict[str, Split]) -> Split:
    """Returns the split that the others follow, which is the training split if there is one."""
    return next(iter(splits.values()))


def read_splits(tables: dict[str, Table], options: ReadOptions) -> dict[str, Split]:
    """Returns every split, with train first. The other splits take the columns that were chosen for the first."""
    usual = [name for name in _USUAL_SPLITS if name in tables]
    unusual = [name for name in tables if name not in _USUAL_SPLITS]
    first, *others = usual + unusual
    splits = {first: read_split(tables[first], options)}
    for name in others:
        splits[name] = _read_like(splits[first], tables[name], options)
    return splits


def _read_like(first: Split, table: Table, options: ReadOptions) -> Split:
    """Returns a further split, read with the first split's columns wherever it has them."""
    has_same_labels = set(first.columns.labels) <= table.columns.keys()
    like_first = replace(
        options,
        trained_on=vars(first.columns),
        label_column=options.label_column if has_same_labels else None,
        id_column=options.id_column if first.columns.id in table.columns else None,
        group_column=first.columns.group if first.columns.group in table.columns else None,
        time_column=first.columns.time if first.columns.time in table.columns else None,
        # Only training rows are weighed.
        weight_column=None,
    )
    split = read_split(table, like_first)
    if (split.columns.pair is None) != (first.columns.pair is None):
        raise GraphpoolError(f"Only one of {first.table.name} and {table.name} holds pairs. Give both the same.")
    # Without the first split's label columns, only a column that is plainly called so holds labels.
    if not has_same_labels and not {"label", "labels"} & set(split.columns.labels):
        split.columns = replace(split.columns, labels=())
    return split


def read_split(table: Table, options: ReadOptions, labelled: bool = True) -> Split:
    """Returns a table's texts and label cells, without its blank rows and those that an annotator rejected.

    Unless it is `labelled`, no label column is looked for.
    """
    usable = replace(table, rows=lambda: (row for row in table.rows() if not all(map(is_empty, row.cells.values()))))
    if next(usable.rows(), None) is None:
        raise GraphpoolError(f"{table.name} has no rows below its header {listing(table.columns.values())}.")
    usable, columns = choose_columns(usable, options, labelled)
    usable = _accepted_rows(usable, columns)
    usable = without_weightless_rows(usable, columns.weight)
    usable = without_unreadable(usable, options, needs_text=True)

    label_rows: list[LabelRow] = []
    position_of_cells: dict[str, int] = {}
    label_row_of_text = array("i")

    def examples() -> Iterator[Example]:
        for row in usable.rows():
            for key in columns.labels:
                check_saved(row, key)
            cells = {key: row.cells.get(key) for key in columns.labels}
            # A cell may be a list, which cannot be hashed.
            position = position_of_cells.setdefault(repr(list(cells.values())), len(label_rows))
            if position == len(label_rows):
                label_rows.append(LabelRow(row.place, cells, copies=0))
            label_row_of_text.append(position)
            yield to_example(row, columns)

    texts = mapped_table(_to_batch(window, columns) for window in windows(examples()))
    copies = np.bincount(label_row_of_text).tolist()
    counted = [row._replace(copies=count) for row, count in zip(label_rows, copies, strict=True)]
    return Split(table, columns, texts, counted, np.array(label_row_of_text))


def _to_batch(examples: list[Example], columns: Columns) -> pa.RecordBatch:
    strings: dict[str, list[Any]] = {
        "place": [example.place for example in examples],
        "text": [example.text for example in examples],
    }
    if columns.pair:
        strings["text_pair"] = [example.pair for example in examples]
    if columns.id:
        strings["id"] = [as_text(example.id) for example in examples]
    rows = [example.row for example in examples if example.row]
    if columns.group:
        strings["group"] = [_group(row, columns.group) for row in rows]
    if columns.time:
        # `with_times` turns these into numbers, once it can see the whole column.
        strings["time"] = [_filled_cell(row, columns.time) for row in rows]
    arrays = {name: pa.array(values, pa.large_string()) for name, values in strings.items()}
    if columns.weight:
        arrays["weight"] = pa.array([weight_in(row, columns.weight) for row in rows], pa.float64())
    arrays["row"] = pa.array([row.number for row in rows])
    arrays["id_is_number"] = pa.array([type(example.id) is int for example in examples])
    return pa.record_batch(arrays)


def _filled_cell(row: Row, column: str) -> str | None:
    """Returns a cell as text without the space around it, or None if it is empty."""
    check_saved(row, column)
    text = as_text(row.cells.get(column)).strip()
    check_unicode(text, row.place)
    return text if text else None


def _group(row: Row, column: str) -> str | None:
    """Returns the name of a row's group, if it has one. An export may write the same number as 7 or as 7.0."""
    name = _filled_cell(row, column)
    if name is None:
        return None
    whole_number = as_whole(name)
    return name if whole_number is None else whole_number


def with_times(splits: dict[str, Split]) -> dict[str, Split]:
    """Returns the splits with their times as numbers. A split after the first may leave all of its times empty."""
    reader = TimeColumn()
    timed = {}
    for name, split in splits.items():
        timed[name] = split
        if split.columns.time is None:
            continue
        header = split.table.columns[split.columns.time]
        cells = split.texts["time"]
        texts = split.texts.drop_columns("time")
        if not cells.null_count:
            texts = texts.append_column("time", [reader.read(cells, texts["place"], header)])
        elif cells.null_count < len(cells) or split is first_split(splits):
            places = texts["place"].filter(cells.is_null())[:2].to_pylist()
            fix = "Fill it in, as in 2024-02-01, or remove the row."
            raise missing_values(f"time (column {header!r} is empty)", places, cells.null_count, fix)
        timed[name] = replace(split, texts=texts)
    return timed


def _accepted_rows(table: Table, columns: Columns) -> Table:
    """Returns the rows whose label was found right, if the table has an annotation tool's column called answer."""
    unused_columns = table.columns.keys() - {*columns.text, columns.pair, *columns.labels}
    if not columns.labels or "answer" not in unused_columns:
        return table

    def answer_in(row: Row) -> str:
        return as_text(row.cells.get("answer")).strip().casefold()

    # A column of long answers is not from such a tool, and need not be held in memory to find that out.
    others = Counter(answer_in(row)[:20] for row in table.rows())
    accepted = others.pop("accept", 0)
    verdicts = others.keys() - {""}
    if not verdicts or not verdicts <= _NOT_ACCEPTED:
        return table
    counts = ", ".join(f"{count:,} {answer or 'empty'}" for answer, count in others.items())
    if not accepted:
        raise GraphpoolError(f"{table.name} has no row whose answer is accept ({counts}). Label some rows first.")
    logger.warning(f"{table.name}: leaving out {others.total():,} row(s) whose answer is not accept ({counts}).")
    return replace(table, rows=lambda: (row for row in table.rows() if answer_in(row) == "accept"))


def check_texts(split: Split) -> None:
    """Refuses rows whose text is empty. In data that the user cannot edit, it only warns of them."""
    _check_text_column(split, "text", "text", split.columns.text)
    if split.columns.pair is not None:
        _check_text_column(split, "text_pair", "second text", [split.columns.pair])


def check_weights(split: Split) -> None:
    """Refuses rows that lack a weight, where the rows are weighed."""
    if split.columns.weight is None:
        return
    places = split.texts["place"].filter(split.texts["weight"].is_null()).to_pylist()
    if places:
        what = f"weight (column {split.table.columns[split.columns.weight]!r} is empty)"
        raise missing_values(what, places, len(places), "Fill it in. An ordinary row has 1.")


def _check_text_column(split: Split, name: str, role: str, source_keys: Sequence[str]) -> None:
    places = split.texts["place"].filter(blank_cells(split.texts[name])).to_pylist()
    if not places:
        return
    if split.table.editable:
        headers = listing(split.table.columns[key] for key in source_keys)
        raise missing_values(f"{role} (column {headers})", places, len(places), "Fill it in or remove the row.")
    logger.warning(f"{len(places):,} row(s) have an empty {role} and are kept; the first is {places[0]}.")


def blank_cells(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns whether each text is empty, or nothing but white space."""
    return pc.or_(pc.utf8_is_space(texts), pc.equal(texts, ""))


def missing_values(what: str, places: Sequence[str], count: int, fix: str) -> GraphpoolError:
    """Returns the error for `count` rows that lack something, the first of which are at `places`."""
    message = f"{places[0]} lacks its {what}."
    if count > 1:
        example = f", such as {places[1]}" if len(places) > 1 else ""
        message += f" So do {count - 1:,} more rows{example}."
    return GraphpoolError(f"{message} {fix}")
