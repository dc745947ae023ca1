"""Checked data, as training and evaluation take it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..task import MULTI_LABEL, Task
from .columns import Columns
from .texts import Example


@dataclass
class LabelledData:
    """Each split has `place` (for messages), `text`, `label` and, where the data has them, `text_pair` and `id`."""

    splits: dict[str, pa.Table]
    task: Task
    columns: Columns
    label_names: list[str]  # the model's labels, then those unseen in training

    @property
    def evaluation_splits(self) -> list[str]:
        return sorted((split for split in self.splits if split != "train"), key=lambda split: split != "validation")

    def only(self, *splits: str) -> Self:
        return replace(self, splits={name: rows for name, rows in self.splits.items() if name in splits})

    def examples(self, split: str, step: int = 1) -> Iterator[Example]:
        """Every `step`-th row, read as it is needed."""
        rows = self.splits[split]
        rows = rows if step == 1 else rows.take(np.arange(0, len(rows), step))
        for batch in rows.to_batches(max_chunksize=256):
            yield from (Example(row["place"], row["text"], row.get("text_pair")) for row in batch.to_pylist())

    def references(self, split: str) -> NDArray[Any]:
        """Class numbers or targets [texts], or marks [texts, labels] that include the labels unseen in training."""
        labels = self.splits[split]["label"].combine_chunks()
        if self.task.problem_type is not MULTI_LABEL:
            return labels.to_numpy().copy()
        marks = np.zeros((len(labels), len(self.label_names)), dtype=np.int64)
        marks[labels.value_parent_indices().to_numpy(), labels.flatten().to_numpy()] = 1
        return marks
