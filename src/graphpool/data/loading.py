"""Loading labelled data, for training, for evaluation or for a user's own script."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from ..configuration.errors import GraphpoolError, reject_unknown
from ..keywords import Column, FileKeywords
from ..readers.sources import open_source
from ..readers.split_names import pick_split
from ..readers.table import ReadOptions, listing
from ..runtime.messages import option
from ..task import ProblemType, Task, parse_problem_type
from .labelled_data import LabelledData
from .labels import label_kind
from .labels.inference import infer_problem_type
from .split_reading import Split, check_texts, first_split, read_split, read_splits, with_times
from .texts import check_pairing
from .unused_options import report_unused_keep_columns, report_unused_problem_type, without_absent_group_and_time

if TYPE_CHECKING:
    import datasets

logger = logging.getLogger(__name__)


def load_data(
    source: object,
    *,
    text_column: Column | Sequence[Column] | None = None,
    pair_column: Column | None = None,
    label_column: Column | Sequence[Column] | None = None,
    id_column: Column | None = None,
    group_column: Column | None = None,
    time_column: Column | None = None,
    problem_type: str | None = None,
    encoding: str | None = None,
    subset: str | None = None,
    **reading: Unpack[FileKeywords],
) -> "datasets.DatasetDict":
    """Reads and checks data as `train` does, and returns it for your own training script.

    A column is named by its header, or by its position from 1. Whatever you do not give is worked out from the data.

    Args:
        source: A file, a folder, a glob, the id of a Hub dataset, or data in memory, such as a data frame, a
            `datasets.Dataset` or a list of dicts.
        text_column: The column of the texts. Several columns are joined into one text.
        pair_column: The column of the second text of each pair.
        label_column: The column of the labels, or one column of 0/1 marks for each label.
        id_column: The column that identifies each row.
        group_column: The column that says which rows belong together, such as a customer, an author or a thread.
            Rows of one group are held out together, so scores are those of new groups.
        time_column: The column of each row's date or time. The latest rows are held out, so scores are those of
            later texts.
        problem_type: "single-label", "multi-label" or "regression".
        encoding: The character encoding of text files, such as "cp1252".
        subset: Which configuration of a Hub dataset to read.
        **reading: How to read files. `header` says whether a table's first row is its header, and `quotes` how its
            cells are quoted. `plain_text` says whether a text file is one "document" or has one text in each of its
            "lines". `files_folder` holds the documents that a column names, and `skip_unreadable` leaves out those
            that cannot be read.

    Returns:
        The splits by name. Data without splits becomes "train". Each split has the column `text`, and also
        `text_pair`, `id`, `group`, `time` and `label` if the data has them. A label is a `ClassLabel`, a list of those
        for multi-label data, or a float for regression. A time is a float, which for a date is seconds since 1970.

    Raises:
        GraphpoolError: If the data cannot be read, or could be read in two ways. The message says what to change.

    Example:
        data = graphpool.load_data([{"text": "Superb!", "label": "good"}, {"text": "Awful.", "label": "bad"}])
        print(data["train"][0])  # {'text': 'Superb!', 'label': 1}
        print(data["train"].features["label"].names)  # ['bad', 'good']
    """
    import datasets

    reject_unknown(reading, ReadOptions.keywords(), "load_data")
    keywords: dict[str, Any] = {
        "text_column": text_column,
        "pair_column": pair_column,
        "label_column": label_column,
        "id_column": id_column,
        "group_column": group_column,
        "time_column": time_column,
        "problem_type": problem_type,
        "encoding": encoding,
        "subset": subset,
        **reading,
    }
    options = replace(ReadOptions(**keywords), prefers_table=True)
    splits = with_times(read_splits(open_source(source, options, allow_prose=True), options))
    if not first_split(splits).columns.labels:
        report_unused_problem_type(options, "the data has no labels")
        return datasets.DatasetDict({name: _to_dataset(split.texts) for name, split in splits.items()})

    data = _label_splits(splits, options)
    label_feature = label_kind(data.task.problem_type).dataset_feature(data.label_names)
    return datasets.DatasetDict(
        {name: _to_dataset(data.splits.get(name, split.texts), label_feature) for name, split in splits.items()}
    )


def _to_dataset(rows: pa.Table, label_feature: object = None) -> "datasets.Dataset":
    """Returns a split's rows as a dataset, without the columns that say where they came from."""
    import datasets

    rows = rows.drop_columns(["place", "row", "id_is_number"])
    other_than_text = {"label": label_feature, "time": datasets.Value("float64")}
    features = datasets.Features(
        {column: other_than_text.get(column, datasets.Value("string")) for column in rows.column_names}
    )
    # Without a fingerprint, datasets would make one by copying the whole table.
    return datasets.Dataset(rows.cast(features.arrow_schema), fingerprint=uuid.uuid4().hex)


def read_training_data(source: object, options: ReadOptions) -> LabelledData:
    """Returns every split that has labels. The training split sets the problem type and the labels."""
    tables = open_source(source, options, allow_prose=False)
    if "train" not in tables:
        raise GraphpoolError(f"The data has no train split, only {listing(tables)}. Add one, or name a single file.")
    data = _label_splits(with_times(read_splits(tables, options)), options)
    _check_can_hold_out(data.splits["train"])
    return data


def _check_can_hold_out(train: pa.Table) -> None:
    """Refuses a group column or a time column that puts all training rows together."""
    for role in ("group", "time"):
        if role not in train.column_names:
            continue
        column = train[role]
        if column.null_count == len(column):
            problem = f"No training row has a {role}"
        elif not column.null_count and len(column.unique()) == 1:
            problem = f"All {len(column):,} training rows have the same {role}, so none can be held out"
        else:
            continue
        raise GraphpoolError(
            f"{problem}. Give {option(f'{role}_column')} a column with at least two values, or leave it out."
        )


def read_evaluation_data(
    source: object,
    options: ReadOptions,
    task: Task,
    split: str | None = None,
    pairs: bool | None = None,
    keep_columns: Column | Sequence[Column] | None = None,
) -> LabelledData:
    """Returns one split under the name "test", with its labels numbered as in the `task` of a trained model."""
    if options.problem_type and parse_problem_type(options.problem_type) != task.problem_type:
        raise GraphpoolError(f"The model is {task.problem_type.short_name}. Leave {option('problem_type')} out.")
    tables = open_source(source, options, allow_prose=False)
    usable = None
    test = None
    if split is None and "test" in tables and len(tables) > 1:
        # A test split whose labels are hidden gives way to another split.
        usable = list(tables)
        test = read_split(tables["test"], without_absent_group_and_time(tables["test"], options))
        if not label_kind(task.problem_type).has_labels(test, "-1" in task.labels):
            usable.remove("test")
    table = pick_split(tables, split, usable)
    if test is not None and table is tables["test"]:
        chosen = test
    else:
        chosen = read_split(table, without_absent_group_and_time(table, options))
    report_unused_keep_columns(chosen.table, keep_columns)
    check_pairing(chosen.table, chosen.columns, pairs)
    return _label_splits(with_times({"test": chosen}), options, task)


def _label_splits(splits: dict[str, Split], options: ReadOptions, model: Task | None = None) -> LabelledData:
    """Returns the splits that have labels, with those read. The first split sets the task, unless a `model` does."""
    first = first_split(splits)
    problem_type = model.problem_type if model else _choose_problem_type(first, options)
    kind = label_kind(problem_type)
    labelled = _splits_with_labels(splits, problem_type, model)
    labels = kind.encode(labelled, model, is_stated=bool(options.problem_type))

    logger.info(f"Columns of {first.table.name}: {first.columns.describe(first.table)}.")
    if model is None:
        with_labels = f", with {listing(labels.trained)}" if labels.trained else ""
        logger.info(f"Problem type: {problem_type.short_name}{with_labels}.")

    tables = {}
    for name, split in labelled.items():
        column = pa.array(labels.values[name], kind.arrow_type).take(split.label_row_of_text)
        tables[name] = split.texts.append_column("label", column)
    task = Task(problem_type, tuple(labels.trained), pairs=first.columns.pair is not None)
    return LabelledData(tables, task, first.columns, [*labels.trained, *labels.unseen], first.table.hub_dataset)


def _choose_problem_type(training: Split, options: ReadOptions) -> ProblemType:
    if not options.problem_type:
        return infer_problem_type(training)
    problem_type = parse_problem_type(options.problem_type)
    label_kind(problem_type).check_columns(training.columns.labels)
    return problem_type


def _splits_with_labels(splits: dict[str, Split], problem_type: ProblemType, model: Task | None) -> dict[str, Split]:
    """Returns the splits that have labels, without any rows whose label is hidden. The first split must have labels."""
    kind = label_kind(problem_type)
    first = first_split(splits)
    minus_one_is_class = model is not None and "-1" in model.labels
    if not kind.has_labels(first, minus_one_is_class):
        raise GraphpoolError(
            f"{first.table.name} has no labels. Its columns are {listing(first.table.columns.values())}. "
            f"Add a column called label, or name one with {option('label_column')}."
        )
    if model is None:
        minus_one_is_class = kind.trains_on_minus_one(first)

    labelled = {}
    for name, split in splits.items():
        if not kind.has_labels(split, minus_one_is_class):
            logger.warning(f"{split.table.name} has no labels, so it is not scored.")
            continue
        labelled[name] = split if minus_one_is_class else kind.without_hidden_labels(split)
        check_texts(labelled[name])
    return labelled
