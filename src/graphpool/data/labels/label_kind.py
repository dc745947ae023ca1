"""What the labels of every problem type have to provide."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...configuration.errors import GraphpoolError
from ...readers.table import is_empty
from ...task import Task
from ...task.problem_type import Answers
from ..cells import as_number
from ..split_reading import Split, missing_values
from .given import Descriptions


class EncodedLabels(NamedTuple):
    """The labels of all splits, in the form in which they are stored."""

    values: dict[str, list[Any]]  # by split, with one value for each of its `label_rows`
    trained: list[str]  # the labels that the model has, in the order of its outputs
    unseen: list[str]  # the labels that it lacks, which are numbered after those
    descriptions: Descriptions = {}  # noqa: RUF012  # of the labels that the caller listed, as the model spells them


class LabelSummary(TypedDict, total=False):
    """What a summary of the training data says of its labels."""

    labels: dict[str, int]  # how many texts have each label
    targets: dict[str, float]  # the least, the median and the most


class LabelKind(ABC):
    """The labels of one problem type: how they are read from cells, checked, stored and summarised."""

    arrow_type: pa.DataType  # of one text's stored label
    needs_examples: bool = True  # if false, a label that the user lists may have no example

    # Reading

    def check_columns(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Refuses label columns that cannot hold such labels."""

    def trains_on_minus_one(self, training: Split) -> bool:
        """Returns whether -1 is a class of the training data. Otherwise it stands for a hidden label, as in GLUE."""
        return False

    def has_labels(self, split: Split, minus_one_is_class: bool) -> bool:
        """Returns False for a split that has no label column, or whose labels are all hidden or all missing."""
        if len(split.columns.labels) != 1:
            return bool(split.columns.labels)
        cells = split.label_cells()
        if all(as_number(cell) == -1 for cell in cells):
            return minus_one_is_class
        return any(map(self.is_answer, cells))

    def is_answer(self, cell: Any) -> bool:
        """Returns whether a cell gives a text's answer, right or wrong."""
        return not is_empty(cell)

    def lacks_label(self, training: Split) -> NDArray[np.bool_]:
        """Returns whether [label rows] each row of the training data is one that nobody has labelled."""
        if len(training.columns.labels) != 1:
            return np.full(len(training.label_rows), not training.columns.labels)
        has_declared_classes = training.columns.labels[0] in training.table.class_names
        cells = training.label_cells()
        return np.array([not self.is_answer(cell) or (has_declared_classes and cell == -1) for cell in cells])

    def without_hidden_labels(self, split: Split) -> Split:
        """Returns the split without the rows in which -1 stands for a hidden label."""
        return split

    @abstractmethod
    def encode(
        self, splits: dict[str, Split], model: Task | None, is_stated: bool, listed: Descriptions
    ) -> EncodedLabels:
        """Returns the checked labels of all splits.

        They are numbered as a trained `model` has them, or else from the first split, which is the training data.
        `is_stated` says that the user named the problem type. `listed` holds the labels that the user listed.
        """

    # Using what is stored

    def to_array(self, column: pa.Array, num_labels: int) -> Answers:
        """Returns stored labels as the array [texts, ...] that the problem type computes with."""
        return column.to_numpy().copy()

    def strata(self, column: pa.ChunkedArray) -> Sequence[Hashable]:
        """Returns the stratum of each stored label. A held-out part takes the same share of every stratum."""
        return [0] * len(column)

    @abstractmethod
    def dataset_feature(self, names: list[str]) -> Any:
        """Returns the feature of the label column in a `datasets.Dataset`."""

    @abstractmethod
    def summarize(self, references: Answers, task: Task) -> tuple[LabelSummary, str]:
        """Returns a summary of the training labels [texts, ...], and a sentence that says the same."""


def missing_labels(places: Sequence[str], count: int) -> GraphpoolError:
    """Returns the error for `count` rows without a label, the first of which are at `places`."""
    return missing_values("label", places, count, "Fill it in or remove the row.")
