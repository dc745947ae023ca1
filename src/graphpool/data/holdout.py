"""Holding out evaluation data, and finding evaluation texts that also occur in training."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .copies import find_copies
from .groups import exact_copies
from .labelled_data import LabelledData
from .labels import label_kind
from .numbering import numbered_in_order

logger = logging.getLogger(__name__)

_LARGEST_TEST_FRACTION = 0.5


def hold_out(data: LabelledData, split: str, fraction: float, seed: int) -> LabelledData:
    """Returns the data with a share of the training rows moved to a new split. Each class keeps a training row.

    Groups stay whole. If the rows have times, the latest are moved, and otherwise the same share of each class is.
    """
    train = data.splits["train"]
    strata = numbered_in_order(np.array(label_kind(data.task.problem_type).strata(train["label"])))
    random = np.random.default_rng(seed)
    is_held = _held_by_group(data, split, strata, fraction, random)
    if is_held is None:
        is_held = _random_rows(strata, fraction, random)
    else:
        data = replace(data, held_by_group=(*data.held_by_group, split))
    if not is_held.any():
        raise GraphpoolError(
            f"Each of the {len(train)} training texts has a label of its own, so none can be held out for {split}. "
            f"Add more texts, or name the right column with {option('label_column')}."
        )
    which = "the latest " if data.times("train") is not None else ""
    logger.info(
        f"There is no {split} split, so {which}{is_held.sum():,} of the {len(train):,} training texts are held out "
        "as one."
    )
    return data.with_held_out(split, is_held)


def _held_by_group(
    data: LabelledData, split: str, strata: NDArray[np.int64], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_] | None:
    """Returns which rows [rows] to hold out so that groups stay whole, or None if rows are to be drawn one by one."""
    if not data.keeps_groups_whole:
        return None
    groups = data.groups("train")
    times = data.times("train")
    if times is not None:
        is_held = _latest_groups(groups, strata, times, fraction, random)
    elif data.grouping("train").group_count < len(groups):
        is_held = _random_groups(groups, strata, fraction, random)
    else:
        return None
    if is_held.any():
        return is_held

    problem = (
        f"The {len(groups):,} training rows form {data.grouping('train').group_count:,} group(s), which is too few "
        f"to hold one out for {split} and still train on every label."
    )
    if data.columns.group or data.columns.time:
        keyword = "group_column" if data.columns.group else "time_column"
        raise GraphpoolError(f"{problem} Add more groups or a {split} split, or leave {option(keyword)} out.")
    logger.warning(f"{problem} So copies of training texts are held out. Add more different texts.")
    return None


def _shares_to_hold(strata: NDArray[np.int64], fraction: float) -> list[int]:
    """Returns how many rows of each stratum to hold out. That is at least one, but never the last."""
    return [min(max(round(fraction * size), 1), size - 1) for size in np.bincount(strata).tolist()]


def _random_rows(strata: NDArray[np.int64], fraction: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """Marks a share of each stratum [rows]. Stopped runs resume on these rows, so the draw must never change."""
    is_held = np.zeros(len(strata), np.bool_)
    rows_by_stratum = np.split(strata.argsort(kind="stable"), np.bincount(strata).cumsum()[:-1])
    for rows, count in zip(rows_by_stratum, _shares_to_hold(strata, fraction), strict=True):
        is_held[random.choice(rows, count, replace=False)] = True
    return is_held


def _random_groups(
    groups: NDArray[np.int64], strata: NDArray[np.int64], fraction: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Marks the rows [rows] of random groups, which hold as near the same share of each stratum as they can."""
    tally = _Tally(groups, strata, _shares_to_hold(strata, fraction))
    order = random.permutation(len(tally.is_held))
    for group in order.tolist():
        if tally.comes_closer_with(group):
            tally.hold(group)
    # Where all groups are larger than the share of a stratum, the smallest one stands for it.
    sizes = np.bincount(groups)
    for group in order[sizes[order].argsort(kind="stable")].tolist():
        if all(tally.held):
            break
        is_affordable = not any(tally.held) or sum(tally.held) + sizes[group] <= 2 * sum(tally.wanted)
        if is_affordable and tally.adds_stratum_with(group):
            tally.hold(group)
    return tally.is_held[groups]


class _Tally:
    """Counts the rows of each stratum in the groups that are held out so far."""

    def __init__(self, groups: NDArray[np.int64], strata: NDArray[np.int64], wanted: list[int]) -> None:
        self.wanted = wanted
        self.held = [0] * len(wanted)
        self._sizes = np.bincount(strata).tolist()
        self._rows = sparse.csr_array((np.ones(len(groups), np.int64), (groups, strata)))  # [groups, strata]
        self.is_held = np.zeros(self._rows.shape[0], np.bool_)

    def comes_closer_with(self, group: int) -> bool:
        """Returns whether holding a group out would lessen the squared distance to the wanted counts."""
        gain = 0
        for stratum, count in self._counts(group):
            missing = self.wanted[stratum] - self.held[stratum]
            gain += missing**2 - (missing - count) ** 2
        return gain > 0

    def adds_stratum_with(self, group: int) -> bool:
        """Returns whether a group has a stratum of which no row is held out yet."""
        return any(self.held[stratum] == 0 for stratum, _ in self._counts(group))

    def hold(self, group: int) -> None:
        """Holds a group out, unless it has the last training rows of a stratum."""
        counts = self._counts(group)
        if any(self.held[stratum] + count == self._sizes[stratum] for stratum, count in counts):
            return
        self.is_held[group] = True
        for stratum, count in counts:
            self.held[stratum] += count

    def _counts(self, group: int) -> list[tuple[int, int]]:
        entries = slice(self._rows.indptr[group], self._rows.indptr[group + 1])
        return list(zip(self._rows.indices[entries].tolist(), self._rows.data[entries].tolist(), strict=True))


def _latest_groups(
    groups: NDArray[np.int64],
    strata: NDArray[np.int64],
    times: NDArray[np.float64],
    fraction: float,
    random: np.random.Generator,
) -> NDArray[np.bool_]:
    """Marks the rows [rows] of the groups that began last. The group in which a stratum began is never one of them."""
    sizes = np.bincount(groups)
    beginnings = np.full(len(sizes), np.inf)
    np.minimum.at(beginnings, groups, times)
    earliest_first = np.lexsort((random.permutation(len(sizes)), beginnings))
    places = earliest_first.argsort()
    first_place_of_stratum = np.full(strata.max() + 1, len(sizes))
    np.minimum.at(first_place_of_stratum, strata, places[groups])
    candidates = np.delete(earliest_first, first_place_of_stratum)[::-1]
    if not len(candidates):
        return np.zeros(len(groups), np.bool_)

    held_counts = sizes[candidates].cumsum()
    # The cut falls between two times, unless that would hold out too much, as when nearly all rows are of one year.
    is_between_times = np.diff(beginnings[candidates], append=-np.inf) != 0
    cuts = np.flatnonzero(is_between_times & (held_counts <= _LARGEST_TEST_FRACTION * len(groups)))
    cuts = cuts[held_counts[cuts] >= fraction * len(groups) / 2]
    if not len(cuts):
        cuts = np.arange(len(candidates))
    cut = cuts[np.abs(held_counts[cuts] - fraction * len(groups)).argmin()]
    return np.isin(groups, candidates[: cut + 1])


def complete_splits(data: LabelledData, fraction: float, seed: int, needs_test: bool = False) -> LabelledData:
    """Returns the data with a validation split, and with a test split if it `needs_test`.

    A missing validation split takes `fraction` of the training rows, and a missing test split twice that. `seed` is
    not the training seed, so runs that differ in their training seeds share their splits.
    """
    if needs_test and "test" not in data.splits:
        if "validation" in data.splits:
            # GLUE is such a case, because its test labels are hidden.
            logger.info("There is no labelled test split, so the validation split serves as one.")
            splits = {"test" if name == "validation" else name: rows for name, rows in data.splits.items()}
            data = replace(data, splits=splits)
        else:
            data = hold_out(data, "test", min(2 * fraction, _LARGEST_TEST_FRACTION), seed)
    if "validation" not in data.splits:
        data = hold_out(data, "validation", fraction, seed)
    return data


def report_shared_texts(data: LabelledData) -> None:
    """Warns of evaluation texts that are not new: those in training, their near-copies, their groups and their time."""
    train = data.splits["train"]
    # What was held out by group is as new as it can be.
    given = [split for split in data.evaluation_splits if split not in data.held_by_group]
    is_copy_by_split = _copies_of_training(data, given, find_copies)
    for split, is_exact_copy in _copies_of_training(data, data.evaluation_splits, exact_copies).items():
        rows = data.splits[split]
        _warn_of_rows(rows, split, is_exact_copy, "also occur in training")
        if not is_exact_copy.any():
            logger.info(f"0 of the {len(rows):,} {split} texts also occur in training.")
        if split not in given:
            continue

        _warn_of_rows(rows, split, is_copy_by_split[split] & ~is_exact_copy, "are near-copies of training texts")
        shared_columns = set(train.column_names) & set(rows.column_names)
        if "group" in shared_columns:
            is_in_group = pc.is_in(rows["group"], train["group"].unique(), skip_nulls=True)
            finding = f"share their group (column {data.columns.group!r}) with training texts"
            _warn_of_rows(rows, split, np.array(is_in_group), finding)
        if "time" in shared_columns:
            is_early = pc.less_equal(rows["time"], pc.max(train["time"]))
            finding = f"are not later than all the training texts (column {data.columns.time!r})"
            _warn_of_rows(rows, split, np.array(is_early), finding)


def _copies_of_training(
    data: LabelledData, splits: list[str], find: Callable[..., NDArray[np.int64]]
) -> dict[str, NDArray[np.bool_]]:
    """Returns whether each row [rows] of some splits is a copy of a training row. `find` numbers the copies."""
    if not splits:
        return {}
    tables = [data.splits[split] for split in ("train", *splits)]
    ends = np.cumsum([len(table) for table in tables])
    trained, *others = np.split(find(*tables), ends[:-1])
    return {split: np.isin(numbers, trained) for split, numbers in zip(splits, others, strict=True)}


def _warn_of_rows(rows: pa.Table, split: str, is_found: NDArray[np.bool_], finding: str) -> None:
    if is_found.any():
        logger.warning(
            f"{is_found.sum():,} of the {len(rows):,} {split} texts {finding}, which flatters their score. "
            f"The first is {rows['place'][int(is_found.argmax())]}."
        )
