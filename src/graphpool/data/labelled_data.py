"""Checked data, as training and evaluation take it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..runtime.spool import filtered
from ..task import MULTI_LABEL, Task
from .columns import Columns
from .texts import Example


@dataclass
class LabelledData:
    """Each split has `text`, `label`, where the data has them `text_pair` and `id`, and each row's source."""

    splits: dict[str, pa.Table]
    task: Task
    columns: Columns
    label_names: list[str]  # the model's labels, then those unseen in training
    hub_dataset: str | None = None  # the id of the Hub dataset that it was loaded from

    @property
    def evaluation_splits(self) -> list[str]:
        return sorted((split for split in self.splits if split != "train"), key=lambda split: split != "validation")

    def only(self, *splits: str) -> Self:
        return replace(self, splits={name: rows for name, rows in self.splits.items() if name in splits})

    def rows(self, split: str, positions: Any = slice(None)) -> Iterator[dict[str, Any]]:
        """All rows, or those at a slice or at ascending positions, read as they are needed."""
        wanted, start = np.arange(len(self.splits[split]))[positions], 0
        for batch in self.splits[split].to_batches():
            low, high = wanted.searchsorted([start, start + len(batch)])
            for row in batch.take(wanted[low:high] - start).to_pylist():
                yield row | ({"id": int(row["id"])} if row["id_is_number"] else {})
            start += len(batch)

    def examples(self, split: str, step: int = 1, first: int = 0) -> Iterator[Example]:
        rows = self.rows(split, slice(first, None, step))
        return (Example(row["place"], row["text"], row.get("text_pair")) for row in rows)

    def with_held_out(self, split: str, held: NDArray[np.bool_]) -> Self:
        """The training rows that held [rows] marks become a split of their own."""
        parts = {"train": ~held, split: held}
        return replace(
            self, splits=self.splits | {key: filtered(self.splits["train"], one) for key, one in parts.items()}
        )

    def references(self, split: str) -> NDArray[Any]:
        """Class numbers or targets [texts], or marks [texts, labels] that include the labels unseen in training."""
        labels = self.splits[split]["label"].combine_chunks()
        if self.task.problem_type is not MULTI_LABEL:
            return labels.to_numpy().copy()
        marks = np.zeros((len(labels), len(self.label_names)), dtype=np.int8)
        marks[labels.value_parent_indices().to_numpy(), labels.flatten().to_numpy()] = 1
        return marks
