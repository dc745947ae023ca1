"""A table that a person labels a few rows at a time, as `suggest` reads it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..data.cells import as_text
from ..data.columns import GUESS_COLUMNS, has_guesses
from ..data.labelled_data import LabelledData
from ..data.labels import label_kind
from ..data.labels.given import read_descriptions
from ..data.loading import label_training_splits, read_training_splits
from ..data.split_reading import Split
from ..data.unlabelled import is_further, joined, read_unlabelled, without_unlabelled
from ..data.unused_options import without_weights
from ..readers.table import ReadOptions, Table, is_empty
from ..runtime.messages import option
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task


@dataclass
class PartlyLabelled:
    """The table, with its rows read as training data. A row is known by its place."""

    table: Table
    data: LabelledData
    has_task: bool  # false while fewer than two labels are known, when the data's labels mean nothing

    @cached_property
    def offered(self) -> set[str]:
        """The places of the rows that an earlier `suggest` has marked with its guess."""
        if not has_guesses(self.table):
            return set()
        return {row.place for row in self.table.rows() if not is_empty(row.cells.get(GUESS_COLUMNS[0]))}

    @cached_property
    def names_files(self) -> bool:
        """This is true where the rows name the files that hold their texts."""
        return bool(next(self.table.rows()).documents)

    def was_offered(self, texts: pa.Table) -> NDArray[np.bool_]:
        """Returns whether [texts] each row was suggested before."""
        return np.array([place in self.offered for place in texts["place"].to_pylist()], bool)

    def can_offer(self, texts: pa.Table) -> NDArray[np.bool_]:
        """Returns whether [texts] each unlabelled row may be suggested. One that a person has skipped may not."""
        is_allowed = ~self.was_offered(texts)
        if self.names_files:
            # A further text has no file that a row of this table could name.
            is_allowed &= [not is_further(place) for place in texts["place"].to_pylist()]
        return is_allowed


def read_partly_labelled(source: object, options: ReadOptions, labels: object, unlabelled: object) -> PartlyLabelled:
    """Returns the training split of a source. `labels` and `unlabelled` are as `train` takes them."""
    options = without_weights(options)
    listed = read_descriptions(labels)
    split = read_training_splits(source, options, listed, may_lack_labels=True)["train"]
    known = {as_text(cell).strip() for row in split.label_rows for cell in row.cells.values() if not is_empty(cell)}
    has_task = len(known | listed.keys()) > 1
    if has_task:
        data = label_training_splits({"train": split}, options, listed, unlabelled)
    else:
        data = _without_task(split, options, unlabelled)

    if data.task.problem_type is MULTI_LABEL:
        raise GraphpoolError(
            "`suggest` is for single-label data and regressions. In a multi-label table, an empty cell means that no "
            f"label applies. If each cell is one label, pass {option('problem_type', 'single-label')}."
        )
    if data.unlabelled is None:
        raise GraphpoolError(
            f"Every row of {split.table.name} has a label ({split.columns.describe(split.table)}), so there is none to "
            f"suggest. Add rows whose label cell is empty, or give further texts with {option('unlabelled')}."
        )
    return PartlyLabelled(split.table, data, has_task)


def _without_task(split: Split, options: ReadOptions, unlabelled: object) -> LabelledData:
    """Returns a split's texts as data of a regression, which is the task that needs no labels' names."""
    labelled, unread = without_unlabelled(split, label_kind(SINGLE_LABEL))
    texts = [] if unread is None else [unread]
    if unlabelled is not None:
        texts.append(read_unlabelled(unlabelled, options, split.columns))
    train = labelled.texts.append_column("label", pa.array(np.zeros(len(labelled.texts))))
    task = Task(REGRESSION, labels=(), pairs=split.columns.pair is not None)
    return LabelledData({"train": train}, task, split.columns, label_names=[], unlabelled=joined(texts))
