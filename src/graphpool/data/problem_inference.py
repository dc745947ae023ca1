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
from .label_values import as_lists, as_number, as_text, as_whole, split_names

# Whole numbers with more distinct values than this, each used about twice or less, may be measurements.
_MOST_OBVIOUS_CLASSES = 20
_SEPARATORS = ("|", ";", ",", "\n", "\uff0c", "\uff1b", "\u3001")
_JOINER = re.compile(
    r"(?<=\S) (?:and|und|et|y) (?=\S)|(?<=[\w>)\]])[^\w<>()\[\]]{1,4}(?=[\w<(\[])|(?<=\w)_{1,3}(?=\w)|(?<=\S)\s(?=\S)"
)


def find_separator(cells: Sequence[Any]) -> str | None:
    """What separates several labels in a cell. The rarer characters win, as names may hold a comma."""
    texts = {
        cell.strip()
        for cell, items in zip(cells, as_lists(cells), strict=True)
        if isinstance(cell, str) and items is None
    }
    usual = (
        one
        for one in _SEPARATORS
        if any(one in text and (len(split_names(text, one)) > 1 or text.endswith(one)) for text in texts)
    )
    return next(usual, None) or _joiner(texts)


def _joiner(texts: set[str]) -> str | None:
    """Any other string with which cells are other cells joined together."""
    if all(as_number(text) is not None for text in texts):
        return None
    found = {match for text in texts for match in _JOINER.findall(text)}
    for joiner in sorted(found, key=lambda one: (-len(one), one)):
        joined = [parts for text in texts if len(parts := split_names(text, joiner)) > 1]
        # A part that opens one cell and follows in another is as good as one that stands alone.
        known = texts | ({parts[0] for parts in joined} & {part for parts in joined for part in parts[1:]})
        whole = [parts for parts in joined if known.issuperset(parts) and len(set(parts)) == len(parts)]
        if whole and 3 * len(whole) >= len(joined):
            return joiner
    return None


def infer_problem_type(source: str, column: str, cells: Sequence[Any], copies: Sequence[int]) -> ProblemType:
    """The problem type of one label column, whose cells have so many copies. An error when they allow two."""

    def unclear(example: str, first: ProblemType, second: ProblemType) -> GraphpoolError:
        return GraphpoolError(
            f"{source}: labels such as {shorten(example)} could be {first.short_name} or {second.short_name}. "
            f"Say which with {option('problem_type', first.short_name)} or {option('problem_type', second.short_name)}."
        )

    if any(items is not None for items in as_lists(cells)):
        return MULTI_LABEL
    counts: Counter[str] = Counter()
    for cell, count in zip(cells, copies, strict=True):
        counts.update({} if is_empty(cell) else {as_text(cell).strip(): count})
    separator = find_separator(list(counts))
    # Names such as "Parts, lids, or other fittings" are lists in words.
    is_phrase = separator == "," and any(re.search(r", (or|and|&|etc)\b", text) for text in counts)
    is_plural = column_names.leaf(column) in column_names.SEVERAL_LABELS
    if separator and is_plural and not is_phrase and not _are_clearly_decimals(list(counts)):
        return MULTI_LABEL

    numbers = [text for text in counts if as_number(text) is not None]
    fractions = [text for text in numbers if as_whole(text) is None]
    several = any(text.count(separator) > 1 for text in counts) if separator else False
    # A few cells that are not numbers are mistakes, which get named by row later.
    share = sum(counts[text] for text in numbers) / max(counts.total(), 1)
    if fractions and not several and (share >= 0.8 or (share > 0.5 and all(counts[text] == 1 for text in numbers))):
        if separator == "," and _could_be_label_pairs(numbers):
            raise unclear(fractions[0], REGRESSION, MULTI_LABEL)
        return REGRESSION
    if len(numbers) == len(counts) > max(_MOST_OBVIOUS_CLASSES, counts.total() / 2.5):
        raise unclear(numbers[0], SINGLE_LABEL, REGRESSION)
    if len(numbers) == len(counts) and not fractions:
        return SINGLE_LABEL

    joined = [text for text in counts if len(split_names(text, separator)) > 1]
    if joined and separator not in _SEPARATORS:
        raise unclear(joined[0], SINGLE_LABEL, MULTI_LABEL)
    parts = Counter(part for text in joined for part in set(split_names(text, separator)))
    if any(part in counts for part in parts):
        recurring = sum(part in counts or uses > 1 for part, uses in parts.items())
        is_plain = separator == "|" or 2 * recurring >= len(parts) or any(map(is_empty, cells))
        if is_phrase or not is_plain:
            raise unclear(joined[0], SINGLE_LABEL, MULTI_LABEL)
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
