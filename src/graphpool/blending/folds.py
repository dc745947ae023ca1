"""Dividing the training texts for cross-validation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option

_FOLDS = 5
# Beyond this many distinct texts, one fold is enough to weigh the terms, and the cost stays linear.
MOST_CROSS_VALIDATED = 4000


class Folds(NamedTuple):
    """Texts that the model reads alike are copies, and always stay together."""

    distinct: NDArray[np.int64]  # [distinct texts]: a row of each
    copy_of: NDArray[np.int64]  # [rows]: which distinct text each is
    fold: NDArray[np.int64]  # [rows]
    scored_folds: int  # the folds before this one are held out in turn

    @property
    def scored(self) -> NDArray[np.int64]:
        """The rows that get out-of-fold outputs."""
        return np.flatnonzero(self.fold < self.scored_folds)


def make_folds(keys: Sequence[bytes], strata: NDArray[Any], seed: int) -> Folds:
    """Deal the distinct texts out in the order of strata [rows], so that every fold gets its share of each."""
    _, distinct, copy_of = np.unique(np.array(keys), return_index=True, return_inverse=True)
    count = len(distinct)
    if count < 2:
        raise GraphpoolError(
            "The encoder reads all the training texts as the same text, so there is nothing to learn. "
            f"Check {option('text_column')}, or name an encoder that knows their characters."
        )
    is_large = count > MOST_CROSS_VALIDATED
    folds = max(_FOLDS, count // MOST_CROSS_VALIDATED) if is_large else min(_FOLDS, count)
    order = np.lexsort((np.random.default_rng(seed).permutation(count), strata[distinct]))
    return Folds(distinct, copy_of, (order.argsort() % folds)[copy_of], 1 if is_large else folds)
