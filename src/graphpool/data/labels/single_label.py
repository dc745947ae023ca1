"""The labels of single-label data: exactly one name for each text."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...configuration.errors import GraphpoolError
from ...readers.table import listing
from ..cells import as_number
from ..split_reading import Split
from .classes import Classes, names_in_column
from .label_kind import missing_labels
from .names import NamedRow

logger = logging.getLogger(__name__)


class SingleLabels(Classes):
    """Each cell is one name, whatever separators it holds, and is stored as its class number."""

    arrow_type = pa.int64()
    needs_examples = False
    takes_any_name_when_stated = True

    def without_hidden_labels(self, split: Split) -> Split:
        if len(split.columns.labels) > 1:
            return split
        is_label = np.array([as_number(cell) != -1 for cell in split.label_cells()])
        if is_label.all():
            return split
        kept = split.with_label_rows(is_label)
        left_out = len(split.texts) - len(kept.texts)
        logger.warning(f"{split.table.name}: leaving out {left_out:,} row(s) with the label -1, which means no label.")
        return kept

    def read_column(self, split: Split, column: str) -> list[list[str]]:
        return names_in_column(split, column)

    def check_rows(self, rows: list[NamedRow]) -> None:
        empty = [row for row in rows if not row.names]
        if empty:
            raise missing_labels([row.place for row in empty], sum(row.copies for row in empty))
        for row in rows:
            if len(row.names) > 1:
                raise GraphpoolError(
                    f"{row.place} has the labels {listing(row.names)}, but single-label allows only one."
                )

    def stored_value(self, numbers: list[int]) -> int:
        return numbers[0]

    def strata(self, column: pa.ChunkedArray) -> Sequence[Hashable]:
        return column.to_pylist()

    def dataset_feature(self, names: list[str]) -> Any:
        import datasets

        return datasets.ClassLabel(names=names)
