"""Checked data, as training and evaluation take it."""

from dataclasses import dataclass, field

import datasets

from .columns import Columns
from .labels import Task
from .texts import Example


@dataclass
class LabelledData:
    """Splits with the columns of `load_data`, all labelled. A `label` feature lists `task.labels`, then unseen ones."""

    splits: datasets.DatasetDict
    task: Task
    columns: Columns
    # Where each row came from, by split, for messages.
    places: dict[str, list[str]] = field(repr=False)

    @property
    def evaluation_splits(self) -> list[str]:
        return sorted((split for split in self.splits if split != "train"), key=lambda split: split != "validation")

    @property
    def label_names(self) -> list[str]:
        """The model's labels, then those unseen in training."""
        feature = next(iter(self.splits.values())).features["label"]
        return getattr(getattr(feature, "feature", feature), "names", [])

    def examples(self, split: str) -> list[Example]:
        rows = self.splits[split]
        columns = [rows[name][:] for name in ("text", "text_pair") if name in rows.column_names]
        return [Example(*values) for values in zip(self.places[split], *columns, strict=True)]
