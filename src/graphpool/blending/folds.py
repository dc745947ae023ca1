"""Dividing the training texts for cross-validation."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..encoding.features import Features, text_key
from ..runtime.messages import option

_FOLDS = 5
# Beyond this many distinct texts, one fold is enough to weigh the terms, and the cost stays linear.
_MOST_CROSS_VALIDATED = 4000
_MOST_SCORED = 2 * _MOST_CROSS_VALIDATED


class Folds(NamedTuple):
    """The fold of each row. Texts that the model reads alike are copies, and always stay together."""

    distinct: NDArray[np.int64]  # [distinct texts]: a row of each
    copy_of: NDArray[np.int64]  # [rows]: which distinct text each is
    fold: NDArray[np.int64]  # [rows]
    scored_folds: int  # the folds before this one are held out in turn
    scored: NDArray[np.int64]  # the rows of those folds that get out-of-fold outputs, ascending

    @property
    def is_large(self) -> bool:
        """This is true if there are so many texts that only the first fold is held out."""
        return self.scored_folds == 1

    def splits(self) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        """Yields two masks [rows] for each fit: the rows that it may learn from, and those that it answers."""
        for fold in range(self.scored_folds):
            yield self.fold != fold, self.fold == fold


def training_folds(data: LabelledData, features: Iterable[Features], seed: int) -> Folds:
    """Returns the folds of the training split, whose texts have these features."""
    labels = data.references("train")
    if labels.ndim == 2:
        labels = labels[:, : len(data.task.labels)]
    return make_folds(map(text_key, features), fold_strata(labels), seed)


def make_folds(keys: Iterable[bytes], strata: NDArray[Any], seed: int, holds_all: bool = False) -> Folds:
    """Deals the distinct texts out in the order of strata [rows], so that every fold gets its share of each stratum.

    Rows with equal keys are copies. With `holds_all`, every fold is held out in turn, however many texts there are.
    """
    _, distinct, copy_of = np.unique(np.fromiter(keys, "S16"), return_index=True, return_inverse=True)
    count = len(distinct)
    if count < 2:
        raise GraphpoolError(
            "The encoder reads all the training texts as the same text, so there is nothing to learn. "
            f"Check {option('text_column')}, or name an encoder that knows their characters."
        )
    if count > _MOST_CROSS_VALIDATED and not holds_all:
        fold_count = max(_FOLDS, count // _MOST_CROSS_VALIDATED)
        scored_folds = 1
    else:
        fold_count = min(_FOLDS, count)
        scored_folds = fold_count
    random = np.random.default_rng(seed)
    # The texts are sorted by stratum, and at random within one.
    order = np.lexsort((random.permutation(count), strata[distinct]))
    fold = (order.argsort() % fold_count)[copy_of]
    scored = np.flatnonzero(fold < scored_folds)
    if len(scored) > _MOST_SCORED:
        scored = np.sort(random.choice(scored, _MOST_SCORED, replace=False))
    return Folds(distinct, copy_of, fold, scored_folds, scored)


def fold_strata(labels: NDArray[Any]) -> NDArray[Any]:
    """Returns a number [rows] to sort by, from class numbers or targets [rows], or from marks [rows, labels]."""
    if labels.ndim == 1:
        return labels
    return np.einsum("rl,l->r", labels, np.arange(1.0, labels.shape[1] + 1))
