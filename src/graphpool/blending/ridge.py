"""Ridge regression, with exact leave-one-out outputs and the penalty that makes those best."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, sparse
from torch import Tensor

from .folds import Folds

# These suit rows whose squared length is about 1.
PENALTIES = np.logspace(-2, 2, 9)
_COLUMNS_AT_ONCE = 4096


class RidgeFit(NamedTuple):
    """The outputs are (x - mean of x) W, and leave the intercept to the blend.

    Left in, it would give each row's own label away, as the mean of the other rows' targets lacks just that one.
    """

    dual: NDArray[Any]  # [rows, outputs]: W is x transposed times this
    held_out: NDArray[Any]  # [rows, outputs]
    penalty: float


@dataclass
class RidgeTargets:
    """The training labels as the matrix that ridge regression fits. It is built only in the parts that are needed."""

    labels: Tensor  # class numbers [rows] or floats [rows, outputs]
    outputs: int
    folds: Folds

    def of_rows(self, rows: NDArray[Any] | slice, outputs: range | None = None) -> NDArray[np.float32]:
        """Returns the targets [rows, outputs] of some rows, for some outputs or for all."""
        if outputs is None:
            outputs = range(self.outputs)
        labels = self.labels[rows]
        if labels.ndim == 1:
            return (labels[:, None] == torch.tensor(outputs)).float().numpy()
        return labels[:, outputs.start : outputs.stop].float().numpy()

    @cached_property
    def copies(self) -> NDArray[np.int64]:
        """The number of rows [distinct texts] that each distinct text has."""
        return np.bincount(self.folds.copy_of)

    @cached_property
    def of_distinct_texts(self) -> NDArray[np.float64]:
        """The mean targets [distinct texts, outputs] of each text's copies."""
        sums = []
        for output in range(self.outputs):
            column = self.of_rows(slice(None), range(output, output + 1))[:, 0]
            sums.append(np.bincount(self.folds.copy_of, column))
        return np.column_stack(sums) / self.copies[:, None]

    def fit_distinct_texts(self, x: Any) -> RidgeFit:
        """Fits x [distinct texts, dim]. The held-out outputs are those of the scored rows."""
        fit = fit_ridge(x, self.of_distinct_texts, self.copies)
        return fit._replace(held_out=fit.held_out[self.folds.copy_of[self.folds.scored]])


def fit_ridge(x: Any, y: NDArray[Any], counts: NDArray[Any], penalties: Iterable[float] = PENALTIES) -> RidgeFit:
    """Fits x [rows, dim], dense or sparse, to y [rows, outputs]. A row has counts [rows] copies, left out together."""
    share = counts / counts.sum()
    root_counts = np.sqrt(counts)[:, None]
    targets = root_counts * (y - share @ y)
    eigenvalues, eigenvectors = _spectrum(x, share, root_counts)
    projected = eigenvectors.T @ targets
    squared_eigenvectors = eigenvectors**2

    def residuals_at(penalty: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the residuals of the fit on all the rows, and those of each row when it is left out."""
        shrinking = eigenvalues / (eigenvalues + penalty)
        residuals = targets - eigenvectors @ (shrinking[:, None] * projected)
        # The diagonal of the hat matrix is share + squared_eigenvectors @ shrinking.
        return residuals, residuals / (1 - share - squared_eigenvectors @ shrinking)[:, None]

    penalty = min(penalties, key=lambda candidate: np.square(residuals_at(candidate)[1]).sum())
    residuals, left_out = residuals_at(penalty)
    mean_of_others = (share @ y - share[:, None] * y) / (1 - share)[:, None]
    held_out = y - left_out / root_counts - mean_of_others
    return RidgeFit(root_counts * residuals / penalty, held_out, float(penalty))


def _spectrum(x: Any, share: NDArray[Any], root_counts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the eigenvalues [rank] and eigenvectors [rows, rank] of the centred, weighted rows' Gram matrix."""
    if sparse.issparse(x) or len(x) <= x.shape[1]:
        gram = _sparse_gram(x) if sparse.issparse(x) else x @ x.T
        means = gram @ share
        values, vectors = linalg.eigh(
            root_counts * (gram - means - means[:, None] + means @ share) * root_counts.T, driver="evd"
        )
        return values.clip(min=0), vectors
    # With more rows than columns, the covariance matrix is smaller and has the same eigenvalues.
    centred = root_counts * (x - share @ x)
    values, directions = linalg.eigh(centred.T @ centred, driver="evd")
    kept = values > 1e-9
    return values[kept], centred @ (directions[:, kept] / np.sqrt(values[kept]))


def _sparse_gram(x: Any) -> NDArray[Any]:
    """Returns x @ x.T [rows, rows] for a sparse x."""
    # The few columns that many rows have would be nearly all of a sparse product's work, so they are made dense.
    is_common = np.bincount(x.indices, minlength=x.shape[1]) > max(x.shape[0] // 32, 16)
    common = x[:, is_common]
    rare = x[:, ~is_common]
    gram = (rare @ rare.T).toarray().astype(np.float64)
    for start in range(0, common.shape[1], _COLUMNS_AT_ONCE):
        block = common[:, start : start + _COLUMNS_AT_ONCE].toarray()
        gram += block @ block.T
    return gram
