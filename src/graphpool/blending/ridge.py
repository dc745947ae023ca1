"""Ridge regression, with exact leave-one-out outputs and the penalty that makes those best."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

# For rows whose squared length is about 1.
PENALTIES = np.logspace(-2, 2, 9)
_COLUMNS_AT_ONCE = 4096


class RidgeFit(NamedTuple):
    """The outputs are (x - mean of x) W, and leave the intercept to the blend.

    Left in, it would give each row's own label away, as the mean of the other rows' targets lacks just that one.
    """

    dual: NDArray[Any]  # [rows, outputs]: W is x transposed times this
    held_out: NDArray[Any]  # [rows, outputs]
    penalty: float


def fit_ridge(x: Any, y: NDArray[Any], counts: NDArray[Any], penalties: Iterable[float] = PENALTIES) -> RidgeFit:
    """x [rows, dim] is dense or sparse, and y [rows, outputs]. Rows have counts [rows] copies, left out together."""
    share, root = counts / counts.sum(), np.sqrt(counts)[:, None]
    targets = root * (y - share @ y)
    values, vectors = _spectrum(x, share, root)
    projected, squared = vectors.T @ targets, vectors**2

    def errors(penalty: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the fit on all the rows, and of each row when it is left out."""
        shrinking = values / (values + penalty)
        residuals = targets - vectors @ (shrinking[:, None] * projected)
        return residuals, residuals / (1 - share - squared @ shrinking)[:, None]

    penalty = min(penalties, key=lambda penalty: np.square(errors(penalty)[1]).sum())
    residuals, left_out = errors(penalty)
    mean_of_others = (share @ y - share[:, None] * y) / (1 - share)[:, None]
    return RidgeFit(root * residuals / penalty, y - left_out / root - mean_of_others, float(penalty))


def _spectrum(x: Any, share: NDArray[Any], root: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The eigenvalues [rank] and eigenvectors [rows, rank] of the centred, weighted rows' Gram matrix."""
    if sparse.issparse(x) or len(x) <= x.shape[1]:
        gram = _sparse_gram(x) if sparse.issparse(x) else x @ x.T
        means = gram @ share
        values, vectors = linalg.eigh(root * (gram - means - means[:, None] + means @ share) * root.T, driver="evd")
        return values.clip(min=0), vectors
    centred = root * (x - share @ x)
    values, directions = linalg.eigh(centred.T @ centred, driver="evd")
    kept = values > 1e-9
    return values[kept], centred @ (directions[:, kept] / np.sqrt(values[kept]))


def _sparse_gram(x: Any) -> NDArray[Any]:
    """x xT [rows, rows]. The few columns that many rows have would be nearly all of a sparse product's work."""
    is_common = np.bincount(x.indices, minlength=x.shape[1]) > max(x.shape[0] // 32, 16)
    common, rare = x[:, is_common], x[:, ~is_common]
    gram = (rare @ rare.T).toarray().astype(np.float64)
    for start in range(0, common.shape[1], _COLUMNS_AT_ONCE):
        block = common[:, start : start + _COLUMNS_AT_ONCE].toarray()
        gram += block @ block.T
    return gram
