"""Giving all splits one problem type and one numbering of the classes."""

import logging
from typing import Any

import pyarrow as pa

from ..configuration.errors import GraphpoolError
from ..readers.table import ReadOptions, listing
from ..runtime.messages import option
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, ProblemType, Task, parse_problem_type
from .label_values import as_number, as_whole
from .labelled_data import LabelledData
from .labels import check_names, read_names, read_targets, report_unseen, sort_names, tidy_names
from .problem_inference import infer_problem_type
from .split_reading import Split, check_texts, first_split, has_labels, without_unlabelled

logger = logging.getLogger(__name__)

MOST_LABELS = 50_000


def label_splits(splits: dict[str, Split], options: ReadOptions, model: Task | None = None) -> LabelledData:
    """Read the labels of every split that has them. The first split sets the task, unless a `model` does."""
    first = first_split(splits)
    problem_type = model.problem_type if model else _problem_type(first, options)
    classes = model.labels if model else ()
    if not has_labels(first, problem_type, classes):
        raise GraphpoolError(
            f"{first.table.name} has no labels. Its columns are {listing(first.table.columns.values())}. "
            f"Add a column called label, or name one with {option('label_column')}."
        )
    if model is None and not first.table.class_names and any(as_number(cell) == -1 for cell in first.label_cells()):
        classes = ("-1",) if problem_type is not REGRESSION else ()
    kept = {}
    for name, split in splits.items():
        if has_labels(split, problem_type, classes):
            kept[name] = split if "-1" in classes or problem_type is not SINGLE_LABEL else without_unlabelled(split)
            check_texts(kept[name])
        else:
            logger.warning(f"{split.table.name} has no labels, so it is not scored.")

    if problem_type is REGRESSION:
        values: dict[str, list[Any]] = {name: read_targets(s.rows, s.columns.labels[0]) for name, s in kept.items()}
        trained: list[str] = []
        unseen: list[str] = []
        if model is None and len(set(next(iter(values.values())))) < 2:
            raise GraphpoolError(f"Every target in {first.table.name} is the same. Check {option('label_column')}.")
    else:
        values, trained, unseen = _number_classes(kept, problem_type, model, bool(options.problem_type))

    task = Task(problem_type, tuple(trained), pairs=first.columns.pair is not None)
    logger.info(f"Columns of {first.table.name}: {first.columns.describe(first.table)}.")
    if model is None:
        logger.info(f"Problem type: {problem_type.short_name}" + (f", with {listing(trained)}." if trained else "."))
    kind = {SINGLE_LABEL: pa.int64(), MULTI_LABEL: pa.list_(pa.int64()), REGRESSION: pa.float64()}[problem_type]
    tables = {
        name: split.texts.append_column("label", pa.array(values[name], kind).take(split.codes))
        for name, split in kept.items()
    }
    return LabelledData(tables, task, first.columns, [*trained, *unseen], first.table.hub_dataset)


def _problem_type(split: Split, options: ReadOptions) -> ProblemType:
    labels = split.columns.labels
    if options.problem_type:
        problem_type = parse_problem_type(options.problem_type)
        if problem_type is REGRESSION and len(labels) > 1:
            raise GraphpoolError(f"Regression takes one target column. Name it with {option('label_column')}.")
        return problem_type
    if len(labels) != 1:
        return MULTI_LABEL
    if labels[0] in split.table.class_names:
        return MULTI_LABEL if any(isinstance(cell, list) for cell in split.label_cells()) else SINGLE_LABEL
    return infer_problem_type(split.table.name, labels[0], split.label_cells(), [row.copies for row in split.rows])


def _number_classes(
    splits: dict[str, Split], problem_type: ProblemType, model: Task | None, is_stated: bool
) -> tuple[dict[str, list[Any]], list[str], list[str]]:
    """Each split's class numbers, the labels of the model, and the labels that it will not have."""
    typed = {
        name: read_names(s.table, s.rows, s.columns.labels, problem_type, model is None) for name, s in splits.items()
    }
    first = first_split(splits)
    declared = first.table.class_names.get(first.columns.labels[0], [])
    if not (model or declared):
        check_names([row for rows in typed.values() for row in rows], is_stated and problem_type is SINGLE_LABEL)
    spelling = tidy_names([row for rows in typed.values() for row in rows], model.labels if model else declared)
    if model:
        spelling = _match_model(first.table.name, spelling, {n for row in typed["test"] for n in row.names}, model)
    named = {
        name: [row._replace(names=[spelling[label] for label in row.names]) for row in rows]
        for name, rows in typed.items()
    }

    training, *others = named.values()
    if model:
        trained, unseen = list(model.labels), report_unseen(training, model.labels)
    else:
        present = {label for row in training for label in row.names}
        if len(present) < 2:
            found = f"only the label {listing(present)}" if present else "no label in any row"
            raise GraphpoolError(
                f"{first.table.name} has {found}, and a classifier needs at least two classes. "
                f"Add examples of another class, or name the right column with {option('label_column')}."
            )
        trained = declared or sort_names(present)
        if len(trained) > MOST_LABELS:
            raise GraphpoolError(
                f"{first.table.name} has {len(trained):,} labels, and the limit is {MOST_LABELS:,}. "
                f"Check {option('label_column')}, or merge the rare labels."
            )
        unseen = [
            label
            for label in report_unseen([row for rows in others for row in rows], list(present))
            if label not in trained
        ]

    number = {label: index for index, label in enumerate([*trained, *unseen])}

    def encode(labels: list[str]) -> int | list[int]:
        return sorted({number[label] for label in labels}) if problem_type is MULTI_LABEL else number[labels[0]]

    return {name: [encode(row.names) for row in rows] for name, rows in named.items()}, trained, unseen


def _match_model(source: str, spelling: dict[str, str], used: set[str], model: Task) -> dict[str, str]:
    """Where none of the data's labels is the model's, read them as its class numbers, or refuse."""
    names = {spelling[name] for name in used}
    if not names or names & set(model.labels):
        return spelling
    numbers = {name: int(whole) for name in used if (whole := as_whole(name))}
    in_range = len(numbers) == len(used) and all(0 <= number < len(model.labels) for number in numbers.values())
    if not in_range or any(map(as_whole, model.labels)):
        raise GraphpoolError(
            f"None of the labels in {source} ({listing(sorted(names))}) is one of the model's "
            f"({listing(model.labels)}). Use the model's labels, or name the right column with "
            f"{option('label_column')}."
        )
    logger.warning(f"Reading the labels in {source} as positions, from 0, among {listing(model.labels)}.")
    return {name: model.labels[number] for name, number in numbers.items()}
