"""Decides which rows of a split belong together, and so must be held out together."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..runtime.messages import option
from .copies import find_copies
from .numbering import connected, numbered_in_order, value_numbers

# Copies may join the groups of a column into one that has up to this share of the rows.
_LARGEST_JOINED_SHARE = 0.5


class Grouping(NamedTuple):
    """The groups of one split, with what a user should hear about them."""

    groups: NDArray[np.int64]  # [rows]
    families: NDArray[np.int64]  # [rows]: a number that copies and near-copies share
    warnings: tuple[str, ...] = ()

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return _count(self.groups)

    @property
    def near_copies(self) -> int:
        """The number of rows that are copies or near-copies of an earlier row."""
        return len(self.families) - _count(self.families)

    def of_rows(self, is_chosen: NDArray[np.bool_]) -> "Grouping":
        """Returns the grouping of the rows that is_chosen [rows] marks."""
        return Grouping(numbered_in_order(self.groups[is_chosen]), numbered_in_order(self.families[is_chosen]))


def find_grouping(rows: pa.Table, fewest_groups: int) -> Grouping:
    """Returns the groups that near-copies and the column `group`, if there is one, make together.

    Where near-copies would leave fewer groups than `fewest_groups`, only exact copies are joined.
    """
    families = find_copies(rows)
    family_count = _count(families)
    copies = families
    warnings = []
    if family_count < fewest_groups:
        copies = exact_copies(rows)
        if _count(copies) > family_count:
            warnings.append(
                f"The {len(rows):,} training texts are near-copies of only {family_count:,} different text(s), which "
                "is too few to hold any out. So near-copies are treated as different texts, and the scores and "
                "promises are too good for new texts. Add texts that differ by more than a number or a footer."
            )

    groups = copies
    if "group" in rows.column_names and len(rows):
        groups, is_kept_apart = _join(value_numbers(rows["group"]), copies, np.array(rows["group"].is_null()))
        if is_kept_apart:
            warnings.append(
                f"Texts that recur in several groups of {option('group_column')} would join most rows into one group. "
                "So those groups stay apart, and the copies between them flatter the scores. Remove stock texts."
            )
    return Grouping(groups, families, tuple(warnings))


def exact_copies(*tables: pa.Table) -> NDArray[np.int64]:
    """Returns a number [rows] for the rows of all the tables, which rows with the very same texts share."""

    def digests() -> Iterator[bytes]:
        names = [name for name in ("text", "text_pair") if name in tables[0].column_names]
        for batch in pa.concat_tables(table.select(names) for table in tables).to_batches():
            for texts in batch.to_pylist():
                yield hashlib.blake2b(repr(texts).encode(), digest_size=16).digest()

    return numbered_in_order(np.fromiter(digests(), "S16"))


def _join(
    named: NDArray[np.int64], copies: NDArray[np.int64], is_unnamed: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], bool]:
    """Returns the groups [rows] that a column and the copies make, and whether a chain of them had to be broken.

    Args:
        named: The number of each row's group in the column [rows].
        copies: A number that copies share [rows].
        is_unnamed: Whether each row's cell in the column is empty [rows].
    """
    count = len(named)
    by_name = _links_within(named)
    by_copy = _links_within(copies)
    joined = connected(count, np.concatenate([by_name, by_copy]))
    is_in_largest = joined == np.bincount(joined).argmax()
    joins_several_names = len(np.unique(named[is_in_largest & ~is_unnamed])) > 1
    if is_in_largest.mean() <= _LARGEST_JOINED_SHARE or not joins_several_names:
        return joined, False
    # A row without a name still goes with its copies, as that joins no two named groups.
    is_kept = ~is_in_largest | is_unnamed
    return connected(count, np.concatenate([by_name, by_copy[is_kept]])), True


def _links_within(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns a link [rows, 2] from each row to the first row that has its number."""
    first_rows = np.unique(numbers, return_index=True)[1]
    return np.column_stack([np.arange(len(numbers)), first_rows[numbers]])


def _count(numbers: NDArray[np.int64]) -> int:
    return int(numbers.max(initial=-1)) + 1
