"""The reader behind every command: from DATA to checked splits."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..configuration.errors import GraphpoolError, reject_unknown
from ..readers.sources import open_source
from ..readers.split_names import pick_split
from ..readers.table import ReadOptions, listing
from ..runtime.messages import option
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task, parse_problem_type
from .labelled_data import LabelledData
from .labelling import label_splits
from .split_reading import first_split, has_labels, read_split, read_splits
from .texts import check_pairing
from .unused_options import report_unused_keep_columns, report_unused_problem_type

if TYPE_CHECKING:
    import datasets


def load_data(
    source: Any,
    *,
    text_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    problem_type: str | None = None,
    encoding: str | None = None,
    subset: str | None = None,
    **reading: Any,
) -> "datasets.DatasetDict":
    """Read and check a file, a folder, a Hub dataset or data in memory, as `train` does.

    Data without splits becomes "train". Each split has `text` and, where the data has them, `text_pair`, `id` and
    `label`: a `ClassLabel`, a list of those for multi-label, or a float for regression. `reading` takes `header`,
    `quotes`, `files_folder`, `skip_unreadable` and `plain_text`.
    """
    import datasets

    reject_unknown(reading, ReadOptions.keywords(), "load_data")
    options = ReadOptions(text_column, pair_column, label_column, id_column, problem_type, encoding, subset, **reading)
    options = replace(options, prefers_table=True)
    splits = read_splits(open_source(source, options, allow_prose=True), options)
    data = label_splits(splits, options) if first_split(splits).columns.labels else None
    if data is None:
        report_unused_problem_type(options, "the data has no labels")
    result = datasets.DatasetDict()
    for name, split in splits.items():
        rows = (data.splits.get(name, split.texts) if data else split.texts).drop_columns(
            ["place", "row", "id_is_number"]
        )
        features = datasets.Features({column: datasets.Value("string") for column in rows.column_names})
        if data and name in data.splits:
            classes = datasets.ClassLabel(names=data.label_names)
            kinds = {SINGLE_LABEL: classes, MULTI_LABEL: datasets.List(classes), REGRESSION: datasets.Value("float64")}
            features["label"] = kinds[data.task.problem_type]
        # Without a fingerprint, datasets would make one by copying the whole table.
        result[name] = datasets.Dataset(rows.cast(features.arrow_schema), fingerprint=uuid.uuid4().hex)
    return result


def read_training_data(source: Any, options: ReadOptions) -> LabelledData:
    tables = open_source(source, options, allow_prose=False)
    if "train" not in tables:
        raise GraphpoolError(f"The data has no train split, only {listing(tables)}. Add one, or name a single file.")
    return label_splits(read_splits(tables, options), options)


def read_evaluation_data(
    source: Any,
    options: ReadOptions,
    task: Task,
    split: str | None = None,
    pairs: bool | None = None,
    keep_columns: Any = None,
) -> LabelledData:
    """One split, named "test", with its labels numbered as a trained model's `task` has them."""
    if options.problem_type and parse_problem_type(options.problem_type) != task.problem_type:
        raise GraphpoolError(f"The model is {task.problem_type.short_name}. Leave {option('problem_type')} out.")
    tables = open_source(source, options, allow_prose=False)
    usable = None
    if split is None and "test" in tables and len(tables) > 1:
        test = read_split(tables["test"], options)
        usable = [name for name in tables if name != "test" or has_labels(test, task.problem_type, task.labels)]
    chosen = read_split(pick_split(tables, split, usable), options)
    report_unused_keep_columns(chosen.table, keep_columns)
    check_pairing(chosen.table, chosen.columns, pairs)
    return label_splits({"test": chosen}, options, task)
