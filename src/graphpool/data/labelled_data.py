"""Checked data, in the form that training and evaluation take."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..configuration.errors import GraphpoolError
from ..readers.table import listing
from ..runtime.spool import filtered
from ..task import Task
from ..task.problem_type import Answers
from .columns import Columns
from .groups import Grouping, find_grouping
from .labels import label_kind
from .labels.given import Descriptions
from .texts import Example
from .weights import in_usual_range

# Cross-validation needs a group for each fold.
_FEWEST_TRAINING_GROUPS = 5
_FEWEST_ROWS_TO_CHECK = 10


@dataclass
class LabelledData:
    """The splits of a data set, with one numbering of the labels.

    Each split has the columns `text` and `label`, and also `text_pair`, `id`, `group`, `time` and `weight` if the data
    has them. `place` and `row` say where each row came from. Ids are stored as text, and `id_is_number` says which of
    them were numbers. Where the user listed the labels, the training split may have no rows.
    """

    splits: dict[str, pa.Table]
    task: Task
    columns: Columns
    label_names: list[str]  # the model's labels, and then those that are unseen in training
    hub_dataset: str | None = None  # the id of the Hub dataset that it was loaded from
    hub_commit: str | None = None  # the commit of that dataset
    unlabelled: pa.Table | None = None  # texts without a label, with the other columns of a split
    descriptions: Descriptions = field(default_factory=dict)  # of the labels that the user listed
    was_suggested: bool = False  # if true, `suggest` wrote the training table, and so chose rows to label
    keeps_groups_whole: bool = True  # if false, a holdout draws single rows
    held_by_group: tuple[str, ...] = ()  # the splits that a holdout made of whole groups
    # Groups are remembered with the very table that they were found in, so a split that is replaced never gets them.
    _groupings: list[tuple[pa.Table, Grouping]] = field(default_factory=list, repr=False, compare=False)

    @property
    def evaluation_splits(self) -> list[str]:
        """The names of the splits other than train, with validation first."""
        names = [split for split in self.splits if split != "train"]
        return sorted(names, key=lambda split: split != "validation")

    def only(self, *splits: str) -> Self:
        """Returns the data with only these splits."""
        return replace(self, splits={name: rows for name, rows in self.splits.items() if name in splits})

    def rows(self, split: str, positions: slice | NDArray[Any] = slice(None)) -> Iterator[dict[str, Any]]:
        """Yields all rows of a split, or those in a slice or at ascending positions, reading a batch at a time."""
        return rows_of(self.splits[split], positions)

    def examples(self, split: str, step: int = 1, first: int = 0) -> Iterator[Example]:
        """Yields the texts of a split, or one in every `step` of them, starting at the position `first`."""
        return examples_of(self.splits[split], step, first)

    def sample(self, size: int) -> list[Example]:
        """Returns about so many of the texts that a model learns from. Unlabelled ones make up for too few others."""
        train = self.splits["train"]
        examples = list(examples_of(train, step=max(1, len(train) // size)))
        if self.unlabelled is not None and len(examples) < size:
            examples += examples_of(self.unlabelled, step=max(1, len(self.unlabelled) // (size - len(examples))))
        return examples

    def lacks_examples(self) -> NDArray[np.bool_]:
        """Returns whether [labels] each label is one that the user listed and that no training row has."""
        is_listed = np.array([label in self.descriptions for label in self.task.labels], bool)
        if not is_listed.any():
            return is_listed
        return is_listed & (self.task.problem_type.label_counts(self.references("train"), len(is_listed)) == 0)

    def require_examples(self, needed_by: str) -> None:
        """Refuses listed labels that no training row has, for a call or a method that cannot learn from names."""
        lacking = list(compress(self.task.labels, self.lacks_examples()))
        if lacking:
            raise GraphpoolError(
                f"{needed_by} needs examples of every label, and no row has {listing(lacking)}. "
                "Label some rows. Only `train` with a blend, which is its default, can do without."
            )

    def can_be_checked(self) -> bool:
        """Says whether there are labelled rows enough to score a model on. Only listed labels allow for fewer."""
        lacks_examples = self.lacks_examples()
        if not lacks_examples.any():
            return True
        return len(self.splits["train"]) >= _FEWEST_ROWS_TO_CHECK and int((~lacks_examples).sum()) > 1

    def with_held_out(self, split: str, held: NDArray[np.bool_]) -> Self:
        """Returns the data with the training rows that held [rows] marks moved to a split of their own."""
        train = self.splits["train"]
        known = self._known_grouping(train)
        splits = dict(self.splits)
        groupings = list(self._groupings)
        for name, is_chosen in (("train", ~held), (split, held)):
            splits[name] = filtered(train, is_chosen)
            if known is not None:
                groupings.append((splits[name], known.of_rows(is_chosen)))
        return replace(self, splits=splits, _groupings=groupings)

    def groups(self, split: str) -> NDArray[np.int64]:
        """Returns a group number [rows] for each row of a split, from 0 up. Rows of a group are held out together."""
        return self.grouping(split).groups

    def grouping(self, split: str) -> Grouping:
        """Returns the groups that near-copies and the group column make in a split. They are found only once."""
        rows = self.splits[split]
        grouping = self._known_grouping(rows)
        if grouping is None:
            grouping = find_grouping(rows, self._fewest_groups() if split == "train" else 1)
            self._groupings.append((rows, grouping))
        return grouping

    def _known_grouping(self, rows: pa.Table) -> Grouping | None:
        return next((grouping for table, grouping in self._groupings if table is rows), None)

    def _fewest_groups(self) -> int:
        """Returns how many groups training needs. With one for each class, no held-out text could be answered."""
        if self.task.problem_type.has_exclusive_labels:
            return max(_FEWEST_TRAINING_GROUPS, len(self.task.labels) + 1)
        return _FEWEST_TRAINING_GROUPS

    def times(self, split: str) -> NDArray[np.float64] | None:
        """Returns a number [rows] for each row of a split that grows with its time, or None if rows have no time."""
        rows = self.splits[split]
        if "time" not in rows.column_names:
            return None
        return np.array(rows["time"], np.float64)

    def row_weights(self) -> Tensor | None:
        """Returns how many times [rows] each training row counts, or None if the rows are not weighed."""
        rows = self.splits["train"]
        if "weight" not in rows.column_names or not len(rows):
            return None
        return torch.from_numpy(in_usual_range(np.array(rows["weight"], np.float64))).float()

    def references(self, split: str) -> Answers:
        """Returns a split's class numbers [texts], targets [texts] or marks [texts, labels], unseen labels included."""
        column = self.splits[split]["label"].combine_chunks()
        return label_kind(self.task.problem_type).to_array(column, len(self.label_names))


def rows_of(table: pa.Table, positions: slice | NDArray[Any] = slice(None)) -> Iterator[dict[str, Any]]:
    """Yields all rows of a table of texts, or those in a slice or at ascending positions, a batch at a time."""
    wanted = np.arange(len(table))[positions]
    start = 0
    for batch in table.to_batches():
        low, high = wanted.searchsorted([start, start + len(batch)])
        for row in batch.take(wanted[low:high] - start).to_pylist():
            if row["id_is_number"]:
                row["id"] = int(row["id"])
            yield row
        start += len(batch)


def examples_of(table: pa.Table, step: int = 1, first: int = 0) -> Iterator[Example]:
    """Yields the texts of a table, or one in every `step` of them, starting at the position `first`."""
    for row in rows_of(table, slice(first, None, step)):
        yield Example(row["place"], row["text"], row.get("text_pair"))
