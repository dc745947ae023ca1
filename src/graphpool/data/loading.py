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
from ..readers.table import ReadOptions, is_empty, listing
from ..runtime.messages import option
from ..task import SINGLE_LABEL, ProblemType, Task, parse_problem_type
from .cells import as_text
from .columns import has_guesses
from .labelled_data import LabelledData
from .labels import label_kind
from .labels.given import Descriptions, read_descriptions
from .labels.inference import infer_problem_type
from .split_reading import Split, check_texts, check_weights, first_split, read_split, read_splits, with_times
from .texts import check_pairing
from .unlabelled import UNLABELLED, joined, read_unlabelled, report_unlabelled_rows, without_unlabelled
from .unused_options import evaluation_options, report_unused_keep_columns, report_unused_problem_type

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
    weight_column: Column | None = None,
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
        weight_column: The column that says how much each training row counts. A row of weight 0 is left out.
        problem_type: "single-label", "multi-label" or "regression".
        encoding: The character encoding of text files, such as "cp1252".
        subset: Which configuration of a Hub dataset to read.
        **reading: How to read files. `header` says whether a table's first row is its header, and `quotes` how its
            cells are quoted. `plain_text` says whether a text file is one "document" or has one text in each of its
            "lines". `files_folder` holds the documents that a column names, and `skip_unreadable` leaves out those
            that cannot be read.

    Returns:
        The splits by name. Data without splits becomes "train". Each split has the column `text`, and also
        `text_pair`, `id`, `group`, `time`, `weight` and `label` if the data has them. A label is a `ClassLabel`, a
        list of those for multi-label data, or a float for regression. A time is a float, which for a date is seconds
        since 1970.
        Training rows whose label cell is empty are in a split of their own, "unlabelled".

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
        "weight_column": weight_column,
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

    data = label_training_splits(splits, options)
    label_feature = label_kind(data.task.problem_type).dataset_feature(data.label_names)
    tables = {name: data.splits.get(name, split.texts) for name, split in splits.items()}
    if data.unlabelled is not None:
        tables[UNLABELLED] = data.unlabelled
    return datasets.DatasetDict({name: _to_dataset(rows, label_feature) for name, rows in tables.items()})


def _to_dataset(rows: pa.Table, label_feature: object = None) -> "datasets.Dataset":
    """Returns a split's rows as a dataset, without the columns that say where they came from."""
    import datasets

    rows = rows.drop_columns(["place", "row", "id_is_number"])
    other_than_text = {"label": label_feature, "time": datasets.Value("float64"), "weight": datasets.Value("float64")}
    features = datasets.Features(
        {column: other_than_text.get(column, datasets.Value("string")) for column in rows.column_names}
    )
    # Without a fingerprint, datasets would make one by copying the whole table.
    return datasets.Dataset(rows.cast(features.arrow_schema), fingerprint=uuid.uuid4().hex)


def read_training_data(
    source: object, options: ReadOptions, labels: object = None, unlabelled: object = None
) -> LabelledData:
    """Returns every split that has labels. The training split sets the problem type and the labels.

    `labels` and `unlabelled` are as `train` takes them.
    """
    listed = read_descriptions(labels)
    # Labelled texts are never plain text, so that option is then about the further texts alone.
    own_options = options if listed or unlabelled is None else replace(options, plain_text=None)
    splits = read_training_splits(source, own_options, listed, may_lack_labels=bool(listed))
    data = label_training_splits(splits, options, listed, unlabelled)
    if data.can_be_checked():
        _check_can_hold_out(data.splits["train"])
    return data


def read_training_splits(
    source: object, options: ReadOptions, listed: Descriptions, may_lack_labels: bool
) -> dict[str, Split]:
    """Returns the splits of training data, with their label cells still as they were typed."""
    options = replace(options, listed_labels=tuple(listed), prefers_table=may_lack_labels)
    tables = open_source(source, options, allow_prose=may_lack_labels)
    if "train" not in tables:
        raise GraphpoolError(f"The data has no train split, only {listing(tables)}. Add one, or name a single file.")
    return with_times(read_splits(tables, options))


def label_training_splits(
    splits: dict[str, Split], options: ReadOptions, listed: Descriptions | None = None, unlabelled: object = None
) -> LabelledData:
    """Returns the splits with their labels read, and with the texts that have none set apart.

    Args:
        splits: The splits, of which the first is the training data.
        options: How they were read.
        listed: The labels that the user listed.
        unlabelled: A further source of texts without labels.
    """
    listed = listed or {}
    name, training = next(iter(splits.items()))
    problem_type = _choose_problem_type(training, options, listed)
    kind = label_kind(problem_type)
    if kind.needs_examples or not listed:
        from_names = "" if listed else f" To learn from the labels' names alone, list them with {option('labels')}."
        _check_has_labels(training, problem_type, minus_one_is_class=False, other_fix=from_names)
    training, unread = without_unlabelled(training, kind)
    check_weights(training)

    texts = []
    if unread is not None:
        texts.append(unread)
        if len(training.texts):
            report_unlabelled_rows(training, unread)
    splits = splits | {name: training}
    if name != UNLABELLED and UNLABELLED in splits:
        texts.append(splits.pop(UNLABELLED).texts)
    data = _label_splits(splits, options, problem_type, listed=listed)
    if unlabelled is not None:
        texts.append(read_unlabelled(unlabelled, options, data.columns))
    return replace(data, unlabelled=joined(texts), was_suggested=has_guesses(training.table))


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
        test = read_split(tables["test"], evaluation_options(tables["test"], options))
        if not label_kind(task.problem_type).has_labels(test, "-1" in task.labels):
            usable.remove("test")
    table = pick_split(tables, split, usable)
    if test is not None and table is tables["test"]:
        chosen = test
    else:
        chosen = read_split(table, evaluation_options(table, options))
    report_unused_keep_columns(chosen.table, keep_columns)
    check_pairing(chosen.table, chosen.columns, pairs)
    _check_has_labels(chosen, task.problem_type, minus_one_is_class="-1" in task.labels)
    return _label_splits(with_times({"test": chosen}), options, task.problem_type, model=task)


def _label_splits(
    splits: dict[str, Split],
    options: ReadOptions,
    problem_type: ProblemType,
    model: Task | None = None,
    listed: Descriptions | None = None,
) -> LabelledData:
    """Returns the splits that have labels, with those read. The first split sets the labels, unless a `model` does."""
    first = first_split(splits)
    kind = label_kind(problem_type)
    labelled = _splits_with_labels(splits, problem_type, model)
    labels = kind.encode(labelled, model, is_stated=bool(options.problem_type), listed=listed or {})

    logger.info(f"Columns of {first.table.name}: {first.columns.describe(first.table)}.")
    if model is None:
        with_labels = f", with {listing(labels.trained)}" if labels.trained else ""
        logger.info(f"Problem type: {problem_type.short_name}{with_labels}.")

    tables = {}
    for name, split in labelled.items():
        column = pa.array(labels.values[name], kind.arrow_type).take(split.label_row_of_text)
        tables[name] = split.texts.append_column("label", column)
    task = Task(problem_type, tuple(labels.trained), pairs=first.columns.pair is not None)
    names = [*labels.trained, *labels.unseen]
    return LabelledData(
        tables,
        task,
        first.columns,
        names,
        first.table.hub_dataset,
        first.table.hub_commit,
        descriptions=labels.descriptions,
    )


def _choose_problem_type(training: Split, options: ReadOptions, listed: Descriptions) -> ProblemType:
    if not options.problem_type:
        if listed and _has_only(training, listed):
            return SINGLE_LABEL
        return infer_problem_type(training)
    problem_type = parse_problem_type(options.problem_type)
    label_kind(problem_type).check_columns(training.columns.labels)
    return problem_type


def _has_only(training: Split, listed: Descriptions) -> bool:
    """Returns whether each row has one of the listed labels, or none."""
    if len(training.columns.labels) != 1:
        return not training.columns.labels
    return all(is_empty(cell) or as_text(cell).strip() in listed for cell in training.label_cells())


def _check_has_labels(split: Split, problem_type: ProblemType, minus_one_is_class: bool, other_fix: str = "") -> None:
    if not label_kind(problem_type).has_labels(split, minus_one_is_class):
        raise GraphpoolError(
            f"{split.table.name} has no labels. Its columns are {listing(split.table.columns.values())}. "
            f"Add a column called label, or name one with {option('label_column')}.{other_fix}"
        )


def _splits_with_labels(splits: dict[str, Split], problem_type: ProblemType, model: Task | None) -> dict[str, Split]:
    """Returns the first split and the others that have labels, without any rows whose label is hidden."""
    kind = label_kind(problem_type)
    first = first_split(splits)
    if model is not None:
        minus_one_is_class = "-1" in model.labels
    else:
        minus_one_is_class = bool(first.label_rows) and kind.trains_on_minus_one(first)

    labelled = {}
    for name, split in splits.items():
        if not split.label_rows:
            labelled[name] = split
            continue
        if not kind.has_labels(split, minus_one_is_class):
            logger.warning(f"{split.table.name} has no labels, so it is not scored.")
            continue
        labelled[name] = split if minus_one_is_class else kind.without_hidden_labels(split)
        check_texts(labelled[name])
    return labelled
