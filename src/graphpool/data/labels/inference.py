"""Telling from the labels whether data is single-label, multi-label or a regression."""

import re
from collections import Counter

from ...configuration.errors import GraphpoolError
from ...readers import column_names
from ...readers.table import is_empty, shorten
from ...runtime.messages import option
from ...task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, ProblemType
from ..cells import as_number, as_text, as_whole
from ..split_reading import Split
from .lists import USUAL_SEPARATORS, as_lists, find_separator, split_names
from .several_targets import refuse_several_targets

# Whole numbers may be measurements if they have more distinct values than this, and each is seldom used.
_MOST_OBVIOUS_CLASSES = 20
_FEWEST_USES_OF_OBVIOUS_CLASS = 2.5
# Matches a number with a comma that cannot be two labels, such as -1,5 or 2,05 or 3,3.
_CLEAR_DECIMAL = re.compile(r"-.*|\d+,0\d+|(\d+),\1")
# Matches in a name that is a list in words, such as "Parts, lids, or other fittings".
_PHRASE = re.compile(r", (or|and|&|etc)\b")


def infer_problem_type(split: Split) -> ProblemType:
    """Returns the problem type of a split's labels. Refuses labels that two problem types could have."""
    if len(split.columns.labels) != 1:
        refuse_several_targets(split)
        return MULTI_LABEL
    (key,) = split.columns.labels
    cells = split.label_cells()
    if key in split.table.class_names:
        return MULTI_LABEL if any(isinstance(cell, list) for cell in cells) else SINGLE_LABEL
    if any(items is not None for items in as_lists(cells)):
        return MULTI_LABEL

    column = _LabelColumn(split)
    has_plural_header = column_names.leaf(key) in column_names.SEVERAL_LABELS
    if has_plural_header and column.separator and not column.has_phrase and not _are_decimals(list(column.counts)):
        return MULTI_LABEL
    problem_type = column.judge_as_numbers()
    if problem_type is None:
        problem_type = column.judge_as_names()
    return problem_type


class _LabelColumn:
    """A label column whose cells are no lists."""

    def __init__(self, split: Split) -> None:
        self.source = split.table.name
        self.has_empty_cell = False
        self.counts: Counter[str] = Counter()  # how many rows hold each text
        for row, cell in zip(split.label_rows, split.label_cells(), strict=True):
            if is_empty(cell):
                self.has_empty_cell = True
            else:
                self.counts[as_text(cell).strip()] += row.copies
        self.separator = find_separator(list(self.counts))
        self.has_phrase = self.separator == "," and any(map(_PHRASE.search, self.counts))

    def judge_as_numbers(self) -> ProblemType | None:
        """Returns the problem type if the cells are numbers, and otherwise None."""
        numbers = [text for text in self.counts if as_number(text) is not None]
        fractions = [text for text in numbers if as_whole(text) is None]
        if fractions and not self._has_cell_of_three_parts() and self._are_mostly(numbers):
            if self.separator == "," and _could_be_label_pairs(numbers):
                raise self._unclear(fractions[0], REGRESSION, MULTI_LABEL)
            return REGRESSION
        if len(numbers) < len(self.counts):
            return None
        if len(numbers) > max(_MOST_OBVIOUS_CLASSES, self.counts.total() / _FEWEST_USES_OF_OBVIOUS_CLASS):
            raise self._unclear(numbers[0], SINGLE_LABEL, REGRESSION)
        return None if fractions else SINGLE_LABEL

    def _has_cell_of_three_parts(self) -> bool:
        return self.separator is not None and any(text.count(self.separator) > 1 for text in self.counts)

    def _are_mostly(self, numbers: list[str]) -> bool:
        """Returns whether so many rows hold these numbers that the other rows are mistakes, which are refused later."""
        share = sum(self.counts[text] for text in numbers) / max(self.counts.total(), 1)
        none_repeats = all(self.counts[text] == 1 for text in numbers)
        return share >= 0.8 or (share > 0.5 and none_repeats)

    def judge_as_names(self) -> ProblemType:
        """Returns multi-label if the parts of the cells that hold a separator recur, and otherwise single-label."""
        joined = [text for text in self.counts if len(split_names(text, self.separator)) > 1]
        if not joined:
            return SINGLE_LABEL
        unclear = self._unclear(joined[0], SINGLE_LABEL, MULTI_LABEL)
        if self.separator not in USUAL_SEPARATORS:
            raise unclear

        # In how many of the joined cells each part occurs.
        uses = Counter(part for text in joined for part in set(split_names(text, self.separator)))
        alone = {part for part in uses if part in self.counts}
        recurring = alone | {part for part in uses if uses[part] > 1}
        if not recurring:
            return SINGLE_LABEL
        # A bar is hardly ever a part of a name.
        if self.separator == "|":
            return MULTI_LABEL
        most_parts_recur = 2 * len(recurring) >= len(uses)
        if alone and not self.has_phrase and (most_parts_recur or self.has_empty_cell):
            return MULTI_LABEL
        raise unclear

    def _unclear(self, example: str, first: ProblemType, second: ProblemType) -> GraphpoolError:
        return GraphpoolError(
            f"{self.source}: labels such as {shorten(example)} could be {first.short_name} or {second.short_name}. "
            f"Say which with {option('problem_type', first.short_name)} or {option('problem_type', second.short_name)}."
        )


def _are_decimals(texts: list[str]) -> bool:
    """Returns whether all the texts are numbers, and at least one of them cannot be two labels."""
    return all(as_number(text) is not None for text in texts) and any(map(_CLEAR_DECIMAL.fullmatch, texts))


def _could_be_label_pairs(numbers: list[str]) -> bool:
    """Returns whether "1,3" may be the labels 1 and 3: most of what follows a comma also occurs before one or alone."""
    after = {text.split(",")[1] for text in numbers if "," in text}
    before = {text.split(",")[0] for text in numbers}
    return not _are_decimals(numbers) and len(after & before) > len(after) / 2
