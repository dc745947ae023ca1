"""Dividing the training texts for cross-validation, so that a held-out text is as new as tomorrow's will be."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..encoding.features import Features, digest, text_key
from ..readers.table import listing
from ..runtime.messages import option
from .dealing import deal_groups, deal_texts
from .evidence import Evidence, weigh_rows

logger = logging.getLogger(__name__)

_FOLDS = 5
# Beyond this many distinct texts, one fold is enough to weigh the terms, and the cost stays linear.
_MOST_CROSS_VALIDATED = 4000
_MOST_SCORED = 2 * _MOST_CROSS_VALIDATED
# With over 1,000 labels fewer rows are scored, so that their outputs stay within this number.
_MOST_SCORED_OUTPUTS = 1000 * _MOST_SCORED
# That one fold is made larger, up to a fifth of the rows, until it holds so many groups.
_LEAST_HELD_GROUPS = 500
# Blocks of time start after these shares of the rows. A fit on fewer rows would say little of the final one.
_BLOCK_STARTS = (0.4, 0.55, 0.7, 0.85)
# Where groups last through time, a block is answered in parts, so that each fit gives up only one part's earlier rows.
_PARTS_OF_A_BLOCK = 3


@dataclass(frozen=True)
class Folds:
    """The fold of each row. Texts that the model reads alike are copies, and copies are in one group."""

    distinct: NDArray[np.int64]  # [distinct texts]: a row of each
    copy_of: NDArray[np.int64]  # [rows]: which distinct text each is
    group: NDArray[np.int64]  # [rows], from 0 up: no fit learns from a group that it answers
    fold: NDArray[np.int64]  # [rows]
    scored_folds: int  # the folds before this one are held out in turn
    scored: NDArray[np.int64]  # the rows of those folds that get out-of-fold outputs, ascending
    is_large: bool  # if true, there are so many texts that only the first fold is held out
    evidence: Evidence

    # If false, any fit that lacks a row's group may answer that row.
    follows_time: ClassVar[bool] = False

    def splits(self) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        """Yields two masks [rows] for each fit: the rows that it may learn from, and those that it answers."""
        for fold in range(self.scored_folds):
            yield self.fold != fold, self.fold == fold

    def of_rows(self, rows: NDArray[np.int64]) -> Self:
        """Returns the folds of some ascending rows, which are numbered anew."""
        _, distinct, copy_of = np.unique(self.copy_of[rows], return_index=True, return_inverse=True)
        return replace(
            self,
            distinct=distinct,
            copy_of=copy_of,
            group=np.unique(self.group[rows], return_inverse=True)[1],
            fold=self.fold[rows],
            scored=np.flatnonzero(np.isin(rows, self.scored)),
            evidence=self.evidence.of_rows(rows),
        )

    def in_random_order(self) -> NDArray[np.int64]:
        """Returns one row of each distinct text that counts. Adding texts does not reorder the others."""
        # The distinct texts are in the order of their digests.
        counted = np.flatnonzero(self.evidence.is_counted)
        return counted[np.unique(self.copy_of[counted], return_index=True)[1]]

    def only(self, numbers: list[int]) -> Self:
        """Returns the same division of the rows, in which only the folds with these numbers are held out."""
        others = [number for number in range(int(self.fold.max()) + 1) if number not in numbers]
        fold = np.argsort([*numbers, *others])[self.fold]
        return replace(self, fold=fold, scored_folds=len(numbers), scored=self.scored[fold[self.scored] < len(numbers)])


@dataclass(frozen=True)
class ForwardFolds(Folds):
    """Folds that are each answered from earlier rows alone. The earliest rows are in a last fold that is not scored."""

    learnt: list[NDArray[np.bool_]]  # [rows] for each scored fold

    follows_time: ClassVar[bool] = True

    def splits(self) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        for fold, learnt in enumerate(self.learnt):
            yield learnt, self.fold == fold

    def of_rows(self, rows: NDArray[np.int64]) -> Self:
        return replace(super().of_rows(rows), learnt=[learnt[rows] for learnt in self.learnt])

    def only(self, numbers: list[int]) -> Self:
        return replace(super().only(numbers), learnt=[self.learnt[number] for number in numbers])


def training_folds(data: LabelledData, features: Iterable[Features], seed: int) -> Folds:
    """Returns the folds of the training split, whose texts have these features."""
    labels = data.references("train")
    if labels.ndim == 2:
        labels = labels[:, : len(data.task.labels)]
    folds = make_folds(
        map(text_key, features),
        fold_strata(labels),
        seed,
        groups=data.groups("train"),
        times=data.times("train"),
        near_copies=_near_copies_beside_groups(data, "train"),
        row_weights=data.row_weights(),
        most_scored=min(_MOST_SCORED, max(_MOST_SCORED_OUTPUTS // max(len(data.task.labels), 1), _LEAST_HELD_GROUPS)),
    )
    if data.task.problem_type.has_labels and "group" in data.splits["train"].column_names:
        _warn_of_labels_in_one_group(labels, folds.group, data.label_names)
    return folds


def split_folds(data: LabelledData, split: str, seed: int, follows_time: bool = True) -> Folds:
    """Returns folds over any split that are all held out in turn, however many rows there are.

    Where the rows have times, the earliest ones are not answered, unless `follows_time` is false.
    """
    return make_folds(
        (digest(repr((example.text, example.pair)).encode()) for example in data.examples(split)),
        fold_strata(data.references(split)),
        seed,
        holds_all=True,
        groups=data.groups(split),
        times=data.times(split) if follows_time else None,
        near_copies=_near_copies_beside_groups(data, split),
    )


def make_folds(
    keys: Iterable[bytes],
    strata: NDArray[Any],
    seed: int,
    holds_all: bool = False,
    *,
    groups: NDArray[np.int64] | None = None,
    times: NDArray[np.float64] | None = None,
    near_copies: NDArray[np.int64] | None = None,
    row_weights: Tensor | None = None,
    most_scored: int = _MOST_SCORED,
) -> Folds:
    """Returns folds that keep groups [rows] whole, and either follow times [rows] or are alike in strata [rows].

    Rows with equal keys are copies. The groups are taken for near-copies, unless near_copies [rows] gives those apart
    because the user named groups too. With `holds_all`, every fold is held out in turn, however many texts there are.
    Otherwise at most `most_scored` rows are answered. The user's row_weights [rows] change only the evidence.
    """
    _, distinct, copy_of = np.unique(np.fromiter(keys, "S16"), return_index=True, return_inverse=True)
    if len(distinct) < 2:
        raise GraphpoolError(
            "The encoder reads all the training texts as the same text, so there is nothing to learn. "
            f"Check {option('text_column')}, or name an encoder that knows their characters."
        )
    group = copy_of if groups is None else _join_groups(groups, copy_of)
    if groups is not None and near_copies is not None and _is_chained(group):
        # A stock text, such as "Thanks", would make one group of most customers. It is another text in each group.
        _, distinct, copy_of = np.unique(groups * len(distinct) + copy_of, return_index=True, return_inverse=True)
        group = _join_groups(groups, copy_of)
    if not group.any():
        _report_one_group(has_group_column=near_copies is not None)
        group = copy_of
    evidence = weigh_rows(group if near_copies is None else _join_groups(near_copies, copy_of), seed, row_weights)
    is_large = len(distinct) > _MOST_CROSS_VALIDATED and not holds_all
    random = np.random.default_rng(seed)

    def scored_rows(is_answered: NDArray[np.bool_]) -> NDArray[np.int64]:
        rows = np.flatnonzero(is_answered)
        if len(rows) > most_scored and not holds_all:
            return np.sort(random.choice(rows, most_scored, replace=False))
        return rows

    if times is not None and _has_order(times):
        splits = _forward_splits(times, group, strata, is_large, random)
        fold = np.full(len(group), len(splits))
        for number, (_, answered) in enumerate(splits):
            fold[answered] = number
        learnt = [mask for mask, _ in splits]
        scored = scored_rows(fold < len(splits))
        return ForwardFolds(distinct, copy_of, group, fold, len(splits), scored, is_large, evidence, learnt)

    fold = _deal(distinct, group, strata, is_large, random)
    scored_folds = 1 if is_large else int(fold.max()) + 1
    return Folds(distinct, copy_of, group, fold, scored_folds, scored_rows(fold < scored_folds), is_large, evidence)


def fold_strata(labels: NDArray[Any]) -> NDArray[Any]:
    """Returns a number [rows] to sort by, from class numbers or targets [rows], or from marks [rows, labels]."""
    if labels.ndim == 1:
        return labels
    return np.einsum("rl,l->r", labels, np.arange(1.0, labels.shape[1] + 1))


def _near_copies_beside_groups(data: LabelledData, split: str) -> NDArray[np.int64] | None:
    """Returns a number [rows] that near-copies share, or None if no group column sets the groups apart from those."""
    if "group" not in data.splits[split].column_names:
        return None
    return data.grouping(split).families


def _join_groups(groups: NDArray[np.int64], copy_of: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns groups [rows] in which those that share a text are one."""
    text_count = int(copy_of.max()) + 1
    # The graph has a node for each text and then one for each group, and each row links its two.
    nodes = text_count + int(groups.max()) + 1
    links = sparse.csr_array((np.ones(len(groups)), (copy_of, text_count + groups)), shape=(nodes, nodes))
    _, component = csgraph.connected_components(links, directed=False)
    return np.unique(component[copy_of], return_inverse=True)[1]


def _is_chained(group: NDArray[np.int64]) -> bool:
    """Returns whether one of the groups [rows] holds most of the rows."""
    return np.bincount(group).max() > len(group) / 2


def _report_one_group(has_group_column: bool) -> None:
    """Refuses a single group that the user named, and warns of one that near-copies alone have made."""
    if has_group_column:
        raise GraphpoolError(
            "All the rows are in one group, so none can be held out. "
            f"Name a column with more values in {option('group_column')}, or leave it out."
        )
    logger.warning(
        "All the texts are near-copies of one another, so they cannot be held out together. "
        "The scores hold only for more texts that are as much alike."
    )


def _warn_of_labels_in_one_group(labels: NDArray[Any], group: NDArray[np.int64], names: list[str]) -> None:
    """Names the labels that no held-out text can get right, from class numbers [rows] or marks [rows, labels]."""
    if labels.ndim == 1:
        rows = np.arange(len(labels))
        label_numbers = labels
    else:
        rows, label_numbers = labels.nonzero()
    # [labels, groups]: it has an entry wherever a group has a label.
    occurrences = sparse.csr_array((np.ones(len(rows)), (label_numbers, group[rows])), shape=(len(names), len(group)))
    confined = [names[label] for label in np.flatnonzero(np.diff(occurrences.indptr) == 1)]
    if confined:
        logger.warning(
            f"{len(confined):,} label(s) occur in only one group: {listing(confined)}. "
            "A fit that holds that group out cannot learn them, so they count as wrong. Add rows of other groups."
        )


def _deal(
    distinct: NDArray[np.int64],
    group: NDArray[np.int64],
    strata: NDArray[Any],
    is_large: bool,
    random: np.random.Generator,
) -> NDArray[np.int64]:
    """Returns the fold [rows] of each row. In a large set, the first fold is the one to hold out."""
    group_count = int(group.max()) + 1
    fold_count = _FOLDS
    if is_large:
        fold_count = max(_FOLDS, min(len(distinct) // _MOST_CROSS_VALIDATED, group_count // _LEAST_HELD_GROUPS))
    fold_count = min(fold_count, group_count)
    if group_count == len(distinct):
        # Each distinct text is a group, and both are numbered alike.
        return deal_texts(strata[distinct], fold_count, random)[group]

    fold = deal_groups(group, strata, fold_count, random)
    if is_large:
        # A fold that one huge group fills would say little about other groups.
        _, row_of_group = np.unique(group, return_index=True)
        fold = (fold - np.bincount(fold[row_of_group]).argmax()) % fold_count
    return fold


def _has_order(times: NDArray[np.float64]) -> bool:
    """Returns whether some rows are later than others, with a warning if not."""
    if times.min() < times.max():
        return True
    logger.warning(f"All the rows have the same time, so {option('time_column')} has no effect.")
    return False


def _forward_splits(
    times: NDArray[np.float64],
    group: NDArray[np.int64],
    strata: NDArray[Any],
    is_large: bool,
    random: np.random.Generator,
) -> list[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """Returns the masks [rows] of the learnt and the answered rows of each fit. A large set gets one late fit."""
    shares = _BLOCK_STARTS[-1:] if is_large else _BLOCK_STARTS
    second_time = times[times > times.min()].min()
    starts = np.unique(np.quantile(times, shares, method="higher").clip(min=second_time))

    splits = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        is_earlier = times < start
        for answered in _parts_of_block(~is_earlier & (times < end), is_earlier, group, strata, random):
            learnt = is_earlier & ~np.isin(group, group[answered])
            if learnt.any():
                splits.append((learnt, answered))
    if not splits:
        raise GraphpoolError(
            "The later rows are all in the same group as the earlier ones, so none of them can be held out. "
            f"Add rows of other groups, or leave out {option('time_column')}."
        )
    return splits[-1:] if is_large else splits


def _parts_of_block(
    in_block: NDArray[np.bool_],
    is_earlier: NDArray[np.bool_],
    group: NDArray[np.int64],
    strata: NDArray[Any],
    random: np.random.Generator,
) -> list[NDArray[np.bool_]]:
    """Returns the block whole, or in parts if its groups hold too many of the earlier rows. All masks are [rows]."""
    share_given_up = np.isin(group[is_earlier], group[in_block]).mean()
    if share_given_up <= 1 / _PARTS_OF_A_BLOCK:
        return [in_block]
    block_groups, group_in_block = np.unique(group[in_block], return_inverse=True)
    part_count = min(_PARTS_OF_A_BLOCK, len(block_groups))
    part = np.full(len(group), -1)
    part[in_block] = deal_groups(group_in_block, strata[in_block], part_count, random)
    return [part == number for number in range(part_count)]
