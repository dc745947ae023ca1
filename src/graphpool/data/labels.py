"""From label cells to class numbers or targets, with the checks that come before any training."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from ..readers import column_names
from ..readers.table import Table, check_unicode, is_empty, listing, shorten
from ..runtime.messages import option
from ..task import MULTI_LABEL, SINGLE_LABEL, ProblemType
from .label_values import as_list, as_lists, as_mark, as_number, as_text, as_whole, opens_bracket, split_names
from .problem_inference import find_separator

logger = logging.getLogger(__name__)

_MISSING = {"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "nil", "?", "-", ".", "\\n"}
_RECORD = re.compile(r"""^\W*['"]\w+['"]\s*:|[\[({]['"].*['"][\])}]|^['"][^'"]+['"][\])}]$""")


class LabelCells(NamedTuple):
    """Stands for all the rows whose label cells are the same."""

    place: str  # of the first
    cells: dict[str, Any]
    copies: int


class Labelled(NamedTuple):
    """Their labels, as a list of names whatever the problem type."""

    place: str
    names: list[str]
    copies: int


def missing_values(what: str, places: Sequence[str], count: int, fix: str) -> GraphpoolError:
    others = f" So do {count - 1:,} more rows" + (f", such as {places[1]}." if len(places) > 1 else ".")
    return GraphpoolError(f"{places[0]} lacks its {what}.{others if count > 1 else ''} {fix}")


def _missing_labels(rows: Sequence[LabelCells | Labelled], other_fix: str = "") -> GraphpoolError:
    places, count = [row.place for row in rows], sum(row.copies for row in rows)
    return missing_values("label", places, count, f"Fill it in or remove the row.{other_fix}")


def read_targets(rows: list[LabelCells], column: str) -> list[float]:
    cells = [row.cells.get(column) for row in rows]
    if empty := [row for row, cell in zip(rows, cells, strict=True) if is_empty(cell)]:
        raise _missing_labels(empty)
    texts = [as_text(cell).strip() for cell in cells]
    with_comma = [text for text in texts if "," in text]
    # 1,234 is a decimal unless other cells show that the comma groups thousands.
    grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) for text in with_comma) and any(
        re.fullmatch(r"-?(\d{3}|\d*\.\d+)", text) for text in texts
    )
    targets = []
    for row, text in zip(rows, texts, strict=True):
        number = as_number(text)
        if number is None or abs(number) > 1e38 or (grouped and "," in text):
            raise GraphpoolError(
                f"{row.place}: the target {shorten(text)} is not a plain number. Write it as 1234.5 or 1234,5, "
                "without units or thousands separators. If the labels are classes, pass "
                f"{option('problem_type', 'single-label')}."
            )
        targets.append(number)
    return targets


def read_names(
    table: Table, rows: list[LabelCells], columns: tuple[str, ...], problem_type: ProblemType, is_training: bool
) -> list[Labelled]:
    """Each row's labels as typed."""
    if len(columns) > 1 and _hold_marks(rows, columns):
        names = _names_from_marks(table, rows, columns)
    elif len(columns) > 1:
        by_column = [_names_from_cells(rows, key, table.class_names.get(key), several=False) for key in columns]
        names = [list(dict.fromkeys(chain(*row))) for row in zip(*by_column, strict=True)]
    else:
        names = _names_from_cells(rows, columns[0], table.class_names.get(columns[0]), problem_type is MULTI_LABEL)
    labelled = [Labelled(row.place, row_names, row.copies) for row, row_names in zip(rows, names, strict=True)]
    if problem_type is SINGLE_LABEL:
        if empty := [row for row in labelled if not row.names]:
            other = f" If a text may have no label, pass {option('problem_type', 'multi-label')}." * is_training
            raise _missing_labels(empty, other)
        for place, row_names, _ in labelled:
            if len(row_names) > 1:
                raise GraphpoolError(f"{place} has the labels {listing(row_names)}, but single-label allows only one.")
    return labelled


def _hold_marks(rows: list[LabelCells], columns: tuple[str, ...]) -> bool:
    """Whether each column is one label's 0 or 1, and not a place for any label's name."""
    cells = [cell for row in rows for column in columns if not is_empty(cell := row.cells.get(column))]
    others = {as_text(cell) for cell in cells if as_mark(cell) is None}
    are_fractions = all(as_number(cell) is not None for cell in others) and not all(map(as_whole, others))
    return len(others) < 2 or are_fractions or 4 * sum(as_mark(cell) is not None for cell in cells) > 3 * len(cells)


def _names_from_marks(table: Table, rows: list[LabelCells], columns: tuple[str, ...]) -> list[list[str]]:
    names: list[list[str]] = [[] for _ in rows]
    # The fields of one record, such as cats.billing, go by their own names.
    parent = columns[0].partition(".")[0] + "."
    is_record = parent[:-1] in column_names.LABELS and all(column.startswith(parent) for column in columns)
    for column in columns:
        cells = [row.cells.get(column) for row in rows]
        # A column of ones and blanks is complete; beside zeros, a blank was forgotten.
        blank_is_zero = not any(as_mark(cell) is False for cell in cells)
        for row, cell, row_names in zip(rows, cells, names, strict=True):
            mark = False if blank_is_zero and is_empty(cell) else as_mark(cell)
            if mark is None:
                raise GraphpoolError(
                    f"{row.place} has {shorten(as_text(cell))} in the label column {table.columns[column]!r}. "
                    f"Write 0 or 1 there, or name the label columns with {option('label_column')}."
                )
            if mark:
                row_names.append(table.columns[column].partition(".")[2] if is_record else table.columns[column])
    return names


def _names_from_cells(
    rows: list[LabelCells], column: str, class_names: list[str] | None, several: bool
) -> list[list[str]]:
    cells = [row.cells.get(column) for row in rows]
    separator = find_separator(cells) if several else None
    lists = as_lists(cells) if several else [None if isinstance(cell, str) else as_list(cell) for cell in cells]
    if several and class_names is None and _are_multi_hot(lists):
        return [[str(index) for index, mark in enumerate(marks or ()) if as_mark(mark)] for marks in lists]

    names = []
    for row, cell, items in zip(rows, cells, lists, strict=True):
        if items is None:
            items = split_names(cell, separator) if several and isinstance(cell, str) else [cell]
        items = [item for item in items if not is_empty(item)]
        for item in items:
            fraction = several and isinstance(item, float) and not item.is_integer()
            unnamed = class_names is not None and item not in range(len(class_names))
            if isinstance(item, dict | list | bytes) or fraction or unnamed:
                raise GraphpoolError(
                    f"{row.place}: {shorten(item)} is not a label. Use a name, a whole number or a list of those."
                )
        names.append([as_text(item) if class_names is None else class_names[item] for item in items])
    return names


def _are_multi_hot(lists: list[list[Any] | None]) -> bool:
    """Whether the lists are rows of 0/1 marks. As lists of labels, they would name one label twice, or both always."""
    width = len(lists[0] or ()) if lists else 0
    return width > 1 and all(
        items is not None and len(items) == width and all(as_mark(item) is not None for item in items)
        for items in lists
    )


def check_names(rows: Sequence[Labelled], takes_any: bool) -> None:
    """Refuse a name that is the remains of a list or a record, and warn of one that may stand for no label."""
    first_place: dict[str, str] = {}
    for place, names, _ in rows:
        for name in names:
            first_place.setdefault(name, place)
    for name, place in () if takes_any else first_place.items():
        if opens_bracket(name) or _RECORD.search(name):
            raise GraphpoolError(
                f"{place}: the label {shorten(name)} looks like part of a list or a record. Write one name there, or a "
                f'list such as ["a", "b"]. If it is a class, pass {option("problem_type", "single-label")}.'
            )
    missing = [name for name in first_place if name.strip().casefold() in _MISSING]
    among_numbers = all(
        as_number(name) is not None or as_mark(name) is not None for name in first_place.keys() - missing
    )
    for name in missing:
        if (among_numbers and len(missing) < len(first_place)) or name.strip() in (
            "nan",
            "NaN",
            "<NA>",
            "#N/A",
            "NA",
            "\\N",
        ):
            logger.warning(
                f"{first_place[name]}: {name!r}{' among numbers' * among_numbers} looks like a missing label, but is "
                "read as a class. "
                "If it is not one, remove those rows."
            )


def tidy_names(rows: Sequence[Labelled], known: Sequence[str] = ()) -> dict[str, str]:
    """The final spelling of each name. Refuses names that differ only in case or spaces, also from `known` ones."""
    first_place = dict.fromkeys(known, "the model")
    for place, names, _ in rows:
        for name in names:
            first_place.setdefault(name, place)
    for name, place in first_place.items():
        check_unicode(name, place)
    if not known and all(name.strip().casefold() in ("true", "false") for name in first_place):
        return {name: name.strip().capitalize() for name in first_place}
    if known and {name.strip().casefold() for name in first_place} == {"true", "false"}:
        spelling = {name.casefold(): name for name in known}
        return {name: spelling.get(name.strip().casefold(), name) for name in first_place}
    if all(map(as_whole, first_place)) and all(as_whole(name) == name for name in known):
        return {name: as_whole(name) or name for name in first_place}

    seen: dict[str, str] = {}
    for name, place in first_place.items():
        key = "".join(unicodedata.normalize("NFC", name).casefold().split())
        if name.strip() in known or name in known:
            seen.setdefault(key, name.strip())
            continue
        other = seen.setdefault(key, name)
        if unicodedata.normalize("NFC", other) != unicodedata.normalize("NFC", name):
            raise GraphpoolError(
                f"{place} has the label {shorten(name)}, and {first_place.get(other, 'the model')} has "
                f"{shorten(other)}. They differ only in case or spaces: spell them the same."
            )
    _report_lookalikes({name: first_place.get(name, "the model") for name in seen.values()})
    # An accent may be part of its letter, or follow it.
    composed = {unicodedata.normalize("NFC", name): name.strip() for name in seen.values()}
    return {
        name: name if name in known else composed.get(unicodedata.normalize("NFC", name), name.strip())
        for name in first_place
    }


def _report_lookalikes(first_place: dict[str, str]) -> None:
    seen: dict[str, str] = {}
    for name, place in first_place.items():
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).strip().rstrip(".,;") or name, name)) != name:
            logger.warning(f"{place}: {shorten(name)} and {shorten(other)} are read as two labels. Is one a typo?")


def sort_names(names: set[str]) -> list[str]:
    """Returns the names in order of value if all are whole numbers, in any notation, and otherwise alphabetically."""
    values = {name: int(whole) for name in names if (whole := as_whole(name))}
    if len(values) < len(names):
        return sorted(names)
    return sorted(names, key=lambda name: (values[name], name))


def report_unseen(rows: Sequence[Labelled], known: Sequence[str]) -> list[str]:
    """Name the labels that a model will not have, and return them."""
    places: dict[str, list[Labelled]] = {}
    trained = set(known)
    for row in rows:
        for name in set(row.names) - trained:
            places.setdefault(name, []).append(row)
    unseen = sort_names(set(places))
    if unseen:
        where = "; ".join(
            f"{shorten(name)} in {sum(row.copies for row in places[name])} row(s), first {places[name][0].place}"
            for name in unseen[:20]
        )
        logger.warning(
            f"{len(unseen)} label(s) never occur in the training data: {where}. The model cannot predict them, so "
            "they count as errors in the scores. Add training examples of them, or correct them if they are typos."
        )
    return unseen
