"""The reader behind every command: from DATA to checked splits."""

import os

import datasets

from ..configuration.errors import GraphpoolError
from .labelled_data import LabelledData
from .labelling import label_splits
from .labels import (
    Task,
)
from .problem_type import SHORT_NAMES, parse_problem_type
from .sources import open_source, pick_split
from .splits import first_split, has_labels, read_split, read_splits, to_dataset
from .table import ReadOptions, listing
from .texts import check_pairing

Source = str | os.PathLike[str]


def load_data(
    source: Source,
    *,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
    problem_type: str | None = None,
    encoding: str | None = None,
    subset: str | None = None,
) -> datasets.DatasetDict:
    """Read and check a file, a folder or a Hub dataset, as the command line does.

    Data without splits becomes "train". Each split has `text` and, where the data has them, `text_pair`, `id` and
    `label`: a `ClassLabel`, a list of those for multi-label, or a float for regression.
    """
    options = ReadOptions(text_column, pair_column, label_column, id_column, problem_type, encoding, subset)
    splits = read_splits(open_source(source, options, allow_prose=True), options)
    labelled = label_splits(splits, options).splits if first_split(splits).columns.labels else {}
    return datasets.DatasetDict({name: labelled.get(name) or to_dataset(split) for name, split in splits.items()})


def read_training_data(source: Source, options: ReadOptions) -> LabelledData:
    tables = open_source(source, options, allow_prose=False)
    if "train" not in tables:
        raise GraphpoolError(f"{source} has no train split, only {listing(tables)}. Add one, or name a single file.")
    return label_splits(read_splits(tables, options), options)


def read_evaluation_data(
    source: Source, options: ReadOptions, task: Task, split: str | None = None, pairs: bool | None = None
) -> LabelledData:
    """One split, named "test", with its labels numbered as a trained model's `task` has them."""
    if options.problem_type and parse_problem_type(options.problem_type) != task.problem_type:
        raise GraphpoolError(f"The model is {SHORT_NAMES[task.problem_type]}. Leave --problem-type out.")
    tables = open_source(source, options, allow_prose=False)
    usable = None
    if split is None and "test" in tables and len(tables) > 1:
        test = read_split(tables["test"], options)
        usable = [name for name in tables if name != "test" or has_labels(test, task.problem_type, task.labels)]
    chosen = read_split(pick_split(tables, split, usable), options)
    check_pairing(chosen.table, chosen.columns, pairs)
    return label_splits({"test": chosen}, options, task)
