"""Telling single-label, multi-label and regression data apart."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..configuration.errors import GraphpoolError
from ..readers import column_names
from ..readers.table import is_empty, shorten
from ..runtime.messages import option
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, ProblemType
from .label_values import SEPARATORS, as_list, as_number, as_text, as_whole, split_names

# Whole numbers with more distinct values than this, each used about twice or less, may be measurements.
_MOST_OBVIOUS_CLASSES = 20


def find_separator(cells: Sequence[Any]) -> str | None:
    """What separates several labels in a cell. The rarer characters win, as names may hold a comma."""
    texts = {cell for cell in cells if isinstance(cell, str) and as_list(cell) is None}
    return next((separator for separator in SEPARATORS if any(separator in text for text in texts)), None)


def infer_problem_type(source: str, column: str, cells: Sequence[Any]) -> ProblemType:
    """The problem type of one label column, or an error when the cells allow two."""

    def unclear(example: str, first: ProblemType, second: ProblemType) -> GraphpoolError:
        return GraphpoolError(
            f"{source}: labels such as {shorten(example)} could be {first.short_name} or {second.short_name}. "
            f"Say which with {option('problem_type', first.short_name)} or {option('problem_type', second.short_name)}."
        )

    if any(as_list(cell) is not None for cell in cells):
        return MULTI_LABEL
    counts = Counter(as_text(cell).strip() for cell in cells if not is_empty(cell))
    separator = find_separator(list(counts))
    if separator and column in column_names.SEVERAL_LABELS and not _are_clearly_decimals(list(counts)):
        return MULTI_LABEL

    numbers = [text for text in counts if as_number(text) is not None]
    fractions = [text for text in numbers if as_whole(text) is None]
    several = any(text.count(separator) > 1 for text in counts) if separator else False
    # A few cells that are not numbers are mistakes, which get named by row later.
    if fractions and not several and sum(counts[text] for text in numbers) >= 0.8 * counts.total():
        if separator == "," and _could_be_label_pairs(numbers):
            raise unclear(fractions[0], REGRESSION, MULTI_LABEL)
        return REGRESSION
    if len(numbers) == len(counts) > max(_MOST_OBVIOUS_CLASSES, counts.total() / 2.5):
        raise unclear(numbers[0], SINGLE_LABEL, REGRESSION)
    if len(numbers) == len(counts) and not fractions:
        return SINGLE_LABEL

    joined = [text for text in counts if separator and separator in text]
    parts = Counter(part for text in joined for part in set(split_names(text, separator)))
    if any(part in counts for part in parts):
        return MULTI_LABEL
    if any(uses > 1 for uses in parts.values()):
        if separator == "|":
            return MULTI_LABEL
        raise unclear(joined[0], SINGLE_LABEL, MULTI_LABEL)
    return SINGLE_LABEL


def _are_clearly_decimals(texts: list[str]) -> bool:
    """Whether all are numbers, and one cannot be two labels: -1,5 or 2,05 or 3,3."""
    impossible = re.compile(r"-.*|\d+,0\d+|(\d+),\1")
    return all(as_number(text) is not None for text in texts) and any(map(impossible.fullmatch, texts))


def _could_be_label_pairs(numbers: list[str]) -> bool:
    """Whether "1,3" may be the labels 1 and 3: most of what follows a comma also occurs before one or alone."""
    after = {text.split(",")[1] for text in numbers if "," in text}
    before = {text.split(",")[0] for text in numbers}
    return not _are_clearly_decimals(numbers) and len(after & before) > len(after) / 2
