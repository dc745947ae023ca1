"""The labels of multi-label data: any number of names for each text."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...task.problem_type import Answers
from ..cells import as_mark
from ..split_reading import Split
from .classes import Classes, names_of_items, not_a_label
from .lists import as_lists, find_separator, split_names


class LabelSets(Classes):
    """Each cell is a list, names with a separator between them, or a row of 0/1 marks. Its class numbers are stored."""

    arrow_type = pa.list_(pa.int64())

    def is_answer(self, cell: Any) -> bool:
        # An empty cell says that no label applies.
        return True

    def read_column(self, split: Split, column: str) -> list[list[str]]:
        cells = split.label_cells(column)
        class_names = split.table.class_names.get(column)
        lists = as_lists(cells)
        if class_names is None and _are_rows_of_marks(lists):
            return [_marked_positions(marks) for marks in lists if marks is not None]

        separator = find_separator(cells)
        names = []
        for row, cell, items in zip(split.label_rows, cells, lists, strict=True):
            if items is None:
                items = split_names(cell, separator) if isinstance(cell, str) else [cell]
            for item in items:
                # A fraction in a list is a score or a weight.
                if isinstance(item, float) and not np.isnan(item) and not item.is_integer():
                    raise not_a_label(row.place, item)
            names.append(names_of_items(items, class_names, row.place))
        return names

    def stored_value(self, numbers: list[int]) -> list[int]:
        return sorted(set(numbers))

    def to_array(self, column: pa.Array, num_labels: int) -> Answers:
        marks = np.zeros((len(column), num_labels), dtype=np.int8)
        marks[column.value_parent_indices().to_numpy(), column.flatten().to_numpy()] = 1
        return marks

    def dataset_feature(self, names: list[str]) -> Any:
        import datasets

        return datasets.List(datasets.ClassLabel(names=names))


def _are_rows_of_marks(lists: list[list[Any] | None]) -> bool:
    """Returns whether all the lists are equally long rows of 0/1 marks.

    Read as the labels "0" and "1", such lists would name one label twice, or both labels always.
    """
    if not lists or lists[0] is None or len(lists[0]) < 2:
        return False
    width = len(lists[0])
    for items in lists:
        if items is None or len(items) != width or any(as_mark(item) is None for item in items):
            return False
    return True


def _marked_positions(marks: list[Any]) -> list[str]:
    return [str(position) for position, mark in enumerate(marks) if as_mark(mark)]
