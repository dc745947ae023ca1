"""What single-label and multi-label data share: reading names from label columns, and numbering them as classes."""

import logging
from abc import abstractmethod
from itertools import chain
from typing import Any

from ...configuration.errors import GraphpoolError
from ...readers import column_names
from ...readers.table import is_empty, listing, shorten
from ...runtime.messages import option
from ...task import Task
from ...task.problem_type import Answers
from ..cells import as_mark, as_number, as_text, as_whole
from ..split_reading import Split, first_split
from .given import Descriptions
from .label_kind import EncodedLabels, LabelKind, LabelSummary
from .names import NamedRow, final_spellings, refuse_list_remains, report_missing_markers, report_unseen, sort_names

logger = logging.getLogger(__name__)

MOST_LABELS = 50_000
# With more labels than this, a summary shows only the commonest and the rarest.
_MOST_LABELS_SHOWN = 20


class Classes(LabelKind):
    """Labels that are names. A kind says how one column holds them, how many a text may have, and what is stored."""

    # Whether a name that looks like the remains of a list is a class, once the user has named the problem type.
    takes_any_name_when_stated = False

    @abstractmethod
    def read_column(self, split: Split, column: str) -> list[list[str]]:
        """Returns the names, as typed, in each of the label rows of a split that has only this label column."""

    def check_rows(self, rows: list[NamedRow]) -> None:
        """Refuses a row that has too few names or too many."""

    @abstractmethod
    def stored_value(self, numbers: list[int]) -> Any:
        """Returns what is stored for a text that has these class numbers."""

    def trains_on_minus_one(self, training: Split) -> bool:
        return not training.table.class_names and any(as_number(cell) == -1 for cell in training.label_cells())

    def encode(
        self, splits: dict[str, Split], model: Task | None, is_stated: bool, listed: Descriptions
    ) -> EncodedLabels:
        typed = {name: self._read_rows(split) for name, split in splits.items()}
        typed_rows = [NamedRow(option("labels"), list(listed), copies=0), *chain.from_iterable(typed.values())]
        first = first_split(splits)
        # A ClassLabel column declares its names and their order.
        declared = first.table.class_names.get(first.columns.labels[0], []) if first.columns.labels else []

        if model:
            spelling = _spell_as_model(typed_rows, model, first.table.name)
        else:
            if not declared:
                if not (is_stated and self.takes_any_name_when_stated):
                    refuse_list_remains(typed_rows)
                report_missing_markers(typed_rows)
            spelling = final_spellings(typed_rows, declared)
        named = {name: [row.respelled(spelling) for row in rows] for name, rows in typed.items()}
        descriptions = {spelling[name]: description for name, description in listed.items()}

        first_rows, *other_rows = named.values()
        if model:
            trained = list(model.labels)
            unseen = report_unseen(first_rows, trained)
        else:
            present = {name for row in first_rows for name in row.names}
            self._check_listed(descriptions, present)
            present |= descriptions.keys()
            trained = _choose_classes(present, declared, first.table.name)
            without_examples = report_unseen(list(chain.from_iterable(other_rows)), present)
            unseen = [name for name in without_examples if name not in trained]

        number_of = {name: number for number, name in enumerate([*trained, *unseen])}
        values = {
            split: [self.stored_value([number_of[name] for name in row.names]) for row in rows]
            for split, rows in named.items()
        }
        return EncodedLabels(values, trained, unseen, descriptions)

    def _check_listed(self, listed: Descriptions, present: set[str]) -> None:
        """Compares the labels that the user listed with those that are present in the training rows."""
        without_examples = [name for name in listed if name not in present]
        if without_examples and self.needs_examples:
            raise GraphpoolError(
                f"{option('labels')} names {listing(without_examples)}, which no row has. Only a single-label model "
                "can learn a label without examples. Label some rows, or leave it out."
            )
        unlisted = sort_names(present - listed.keys())
        # A short list only adds to the data's labels. Beside a nearly complete one, the others may be typos.
        if unlisted and len(unlisted) < len(listed):
            logger.warning(
                f"The data also has {listing(unlisted)}, which {option('labels')} does not name. "
                "Each is learnt as a label of its own, so correct any that is a typo."
            )

    def _read_rows(self, split: Split) -> list[NamedRow]:
        """Returns the names in each of the split's label rows, as they were typed."""
        columns = split.columns.labels
        if not split.label_rows:
            return []
        if len(columns) == 1:
            names = self.read_column(split, columns[0])
        elif _columns_hold_marks(split):
            names = _names_from_marks(split)
        else:
            by_column = [names_in_column(split, column) for column in columns]
            names = [list(dict.fromkeys(chain(*parts))) for parts in zip(*by_column, strict=True)]
        rows = [
            NamedRow(row.place, row_names, row.copies) for row, row_names in zip(split.label_rows, names, strict=True)
        ]
        self.check_rows(rows)
        return rows

    def summarize(self, references: Answers, task: Task) -> tuple[LabelSummary, str]:
        counts = task.problem_type.label_counts(references, len(task.labels))
        count_of = dict(zip(task.labels, counts.tolist(), strict=True))
        commonest_first = sorted(count_of, key=lambda name: -count_of[name])
        shown = [f"{shorten(name)} {count_of[name]:,}" for name in commonest_first]
        if len(shown) > _MOST_LABELS_SHOWN:
            half = _MOST_LABELS_SHOWN // 2
            shown = [*shown[:half], f"{len(shown) - _MOST_LABELS_SHOWN:,} more", *shown[-half:]]
        return {"labels": count_of}, f"Label counts: {', '.join(shown)}."


# Reading names from columns


def names_in_column(split: Split, column: str) -> list[list[str]]:
    """Returns the names in one column of each label row. A text is one name, and only a real list gives several."""
    class_names = split.table.class_names.get(column)
    names = []
    for row, cell in zip(split.label_rows, split.label_cells(column), strict=True):
        items = list(cell) if isinstance(cell, list | tuple) else [cell]
        names.append(names_of_items(items, class_names, row.place))
    return names


def names_of_items(items: list[Any], class_names: list[str] | None, place: str) -> list[str]:
    """Returns the names of the items that are not empty. Where the column has `class_names`, items are positions."""
    names = []
    for item in items:
        if is_empty(item):
            continue
        has_no_name = class_names is not None and item not in range(len(class_names))
        if has_no_name or isinstance(item, dict | list | bytes):
            raise not_a_label(place, item)
        names.append(as_text(item) if class_names is None else class_names[item])
    return names


def not_a_label(place: str, item: object) -> GraphpoolError:
    """Returns the error for something in a label cell that cannot be a name."""
    return GraphpoolError(f"{place}: {shorten(item)} is not a label. Use a name, a whole number or a list of those.")


def _columns_hold_marks(split: Split) -> bool:
    """Returns whether each label column is the 0 or 1 of one label, and not a place for any label's name.

    Columns that are mostly marks count, and so do fractions, so that the other cells are refused by their row.
    """
    cells = [cell for column in split.columns.labels for cell in split.label_cells(column) if not is_empty(cell)]
    not_marks = [as_text(cell) for cell in cells if as_mark(cell) is None]
    others = set(not_marks)
    are_fractions = all(as_number(text) is not None for text in others) and not all(map(as_whole, others))
    are_mostly_marks = 4 * len(not_marks) < len(cells)
    return len(others) < 2 or are_fractions or are_mostly_marks


def _names_from_marks(split: Split) -> list[list[str]]:
    """Returns, for each label row, the headers of the columns in which it is marked."""
    columns = split.columns.labels
    # The fields of one record, such as cats.billing, go by their own names.
    record = columns[0].partition(".")[0]
    is_record = record in column_names.LABELS and all(column.startswith(f"{record}.") for column in columns)
    names: list[list[str]] = [[] for _ in split.label_rows]
    for column in columns:
        header = split.table.columns[column]
        name = header.partition(".")[2] if is_record else header
        cells = split.label_cells(column)
        # A column of ones and blanks is complete. Beside zeros, a blank was forgotten.
        blank_is_zero = not any(as_mark(cell) is False for cell in cells)
        for row, cell, row_names in zip(split.label_rows, cells, names, strict=True):
            mark = False if blank_is_zero and is_empty(cell) else as_mark(cell)
            if mark is None:
                raise GraphpoolError(
                    f"{row.place} has {shorten(as_text(cell))} in the label column {header!r}. "
                    f"Write 0 or 1 there, or name the label columns with {option('label_column')}."
                )
            if mark:
                row_names.append(name)
    return names


# Numbering the names


def _choose_classes(present: set[str], declared: list[str], source: str) -> list[str]:
    """Returns the labels of a new model, from those `present` in its training data. Refuses too few or too many."""
    if len(present) < 2:
        found = f"only the label {listing(present)}" if present else "no label in any row"
        raise GraphpoolError(
            f"{source} has {found}, and a classifier needs at least two classes. "
            f"Add examples of another class, name the classes with {option('labels')}, or name the right column with "
            f"{option('label_column')}."
        )
    classes = [*declared, *sort_names(present - set(declared))]
    if len(classes) > MOST_LABELS:
        raise GraphpoolError(
            f"{source} has {len(classes):,} labels, and the limit is {MOST_LABELS:,}. "
            f"Check {option('label_column')}, or merge the rare labels."
        )
    return classes


def _spell_as_model(rows: list[NamedRow], model: Task, source: str) -> dict[str, str]:
    """Returns the final spelling of each name in the data that a trained model is evaluated on.

    If none of the names is a label of the model, they are read as its class numbers, or else refused.
    """
    spelling = final_spellings(rows, model.labels)
    typed = {name for row in rows for name in row.names}
    names = {spelling[name] for name in typed}
    if not names or names & set(model.labels):
        return spelling

    positions = {}
    for name in typed:
        whole = as_whole(name)
        if whole is not None and 0 <= int(whole) < len(model.labels):
            positions[name] = int(whole)
    if len(positions) < len(typed) or any(map(as_whole, model.labels)):
        raise GraphpoolError(
            f"None of the labels in {source} ({listing(sorted(names))}) is one of the model's "
            f"({listing(model.labels)}). Use the model's labels, or name the right column with "
            f"{option('label_column')}."
        )
    logger.warning(f"Reading the labels in {source} as positions, from 0, among {listing(model.labels)}.")
    return {name: model.labels[position] for name, position in positions.items()}
