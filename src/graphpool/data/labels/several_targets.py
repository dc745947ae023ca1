"""Tells label columns that list one text's labels, such as tag1 and tag2, from columns that are separate targets."""

import re

from ...configuration.errors import GraphpoolError
from ...readers.table import listing
from ...runtime.messages import option
from ...task import MULTI_LABEL
from ..cells import as_mark, as_number
from ..split_reading import Split
from .classes import names_in_column

# Columns of tags have at least this share of their names in common.
_LEAST_SHARED_NAMES = 0.5
# A list of tags seldom names one twice. Two ratings agree in a larger share of the rows than this.
_LARGEST_SHARE_OF_REPEATS = 0.05


def refuse_several_targets(split: Split) -> None:
    """Refuses label columns that each answer a question of their own, as merging them would mix up their values."""
    if not split.columns.labels or not _are_separate_targets(split):
        return
    headers = [split.table.columns[key] for key in split.columns.labels]
    raise GraphpoolError(
        f"{split.table.name}: the columns {listing(headers)} look like separate targets, and a model has one. "
        f"Train one model for each, as with {option('label_column', headers[0])}. The models share the cache, so the "
        f"texts are encoded only once. To merge the values into one set of labels, pass "
        f"{option('problem_type', MULTI_LABEL.short_name)}."
    )


def _are_separate_targets(split: Split) -> bool:
    # The names in each label row of each column.
    columns = [names_in_column(split, key) for key in split.columns.labels]
    vocabularies = [{name.strip().casefold() for names in column for name in names} for column in columns]
    # A column with one value, such as "x" or its own label, only says yes or no.
    varied = [vocabulary for vocabulary in vocabularies if len(vocabulary) > 1]
    mark_columns = sum(map(_are_marks, varied))
    if mark_columns == len(varied):
        return False

    are_numbers = all(as_number(name) is not None for vocabulary in varied for name in vocabulary)
    are_numbered_alike = len({re.sub(r"\d+", "", key) for key in split.columns.labels}) == 1
    has_empty_cell = any(not names for column in columns for names in column)
    if are_numbered_alike and has_empty_cell:
        return False
    if mark_columns or not _share_names(vocabularies):
        return True
    if are_numbered_alike and not are_numbers:
        return False
    return _share_of_repeats(split, columns) > _LARGEST_SHARE_OF_REPEATS


def _are_marks(vocabulary: set[str]) -> bool:
    """Returns whether a column's names say yes or no. Fractions and a stray word are refused later, by their row."""
    others = [name for name in vocabulary if as_mark(name) is None]
    numbers = [number for number in map(as_number, others) if number is not None]
    if len(others) == 1 and len(vocabulary) > 2:
        return True
    return len(numbers) == len(others) and all(0 <= number <= 1 for number in numbers)


def _share_names(vocabularies: list[set[str]]) -> bool:
    """Returns whether each column has many of its names in common with the other columns."""
    for position, own in enumerate(vocabularies):
        others = set().union(*vocabularies[:position], *vocabularies[position + 1 :])
        if len(own & others) < _LEAST_SHARED_NAMES * min(len(own), len(others)):
            return False
    return True


def _share_of_repeats(split: Split, columns: list[list[list[str]]]) -> float:
    """Returns the share of the rows that have the same name in two columns."""
    repeating_rows = 0
    for row, cells in zip(split.label_rows, zip(*columns, strict=True), strict=True):
        names = [name for cell in cells for name in cell]
        if len(set(names)) < len(names):
            repeating_rows += row.copies
    return repeating_rows / len(split.texts)
