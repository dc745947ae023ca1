"""Ridge regression on one dense vector for each text: exact for a small set, and streamed for a large one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .ridge import PENALTIES, RidgeTargets


class VectorFit(NamedTuple):
    """The outputs for a vector x are (x - mean) / deviation @ weights."""

    held_out: Tensor  # [scored rows, outputs]
    mean: Tensor  # [dim]
    deviation: Tensor  # [dim]
    weights: Tensor  # [dim, outputs]


def vector_ridge(targets: RidgeTargets) -> "ExactVectorRidge | StreamedVectorRidge":
    """Returns the solver that suits the number of texts."""
    return StreamedVectorRidge(targets) if targets.folds.is_large else ExactVectorRidge(targets)


def safe_deviation(deviation: Tensor) -> Tensor:
    """Returns deviation [dim] with a floor, as dividing by a tiny one would turn rounding into a signal."""
    return deviation.clamp(min=max(0.1 * float(deviation.mean()), 1e-3))


class ExactVectorRidge:
    """Holds the vectors of the distinct texts, and answers each from a fit that did not see its group."""

    def __init__(self, targets: RidgeTargets) -> None:
        self._targets = targets
        self._vectors: list[Tensor] = []

    def add(self, rows: NDArray[Any], vectors: Tensor) -> None:
        """Takes the vectors [rows, dim] of the next distinct texts."""
        self._vectors.append(vectors)

    def solve(self) -> VectorFit:
        """Returns the fit on all that was added."""
        vectors = torch.cat(self._vectors)
        mean = vectors.mean(dim=0)
        deviation = safe_deviation(vectors.std(dim=0, correction=0))
        # This gives the rows a squared length of about 1.
        scale = vectors.shape[1] ** -0.5
        x = ((vectors - mean) / deviation * scale).double().numpy()
        fit = self._targets.fit_distinct_texts(x)
        return VectorFit(torch.from_numpy(fit.held_out), mean, deviation, torch.from_numpy(x.T @ fit.dual * scale))


class StreamedVectorRidge:
    """Holds only the sums of the products of [1, x] with [1, x, y], and holds the first fold out."""

    def __init__(self, targets: RidgeTargets) -> None:
        self._targets = targets
        self._is_learnt, _ = next(targets.folds.splits())
        # Both become [1 + dim, 1 + dim + outputs].
        self._training_sums = torch.zeros((), dtype=torch.float64)
        self._held_sums = torch.zeros((), dtype=torch.float64)
        self._scored_rows: list[Tensor] = []  # [x, y]

    def add(self, rows: NDArray[Any], vectors: Tensor) -> None:
        """Takes the vectors [rows, dim] of the next rows."""
        folds = self._targets.folds
        joined = torch.cat([torch.ones(len(rows), 1), vectors, torch.from_numpy(self._targets.of_rows(rows))], dim=1)
        weighted = joined.double() * torch.from_numpy(folds.evidence.weights[rows, None]).sqrt()

        def products(part: Tensor) -> Tensor:
            return part[:, : 1 + vectors.shape[1]].T @ part

        is_learnt = torch.from_numpy(self._is_learnt[rows])
        self._training_sums = self._training_sums + products(weighted[is_learnt])
        self._held_sums = self._held_sums + products(weighted[~is_learnt])
        self._scored_rows.append(joined[torch.from_numpy(np.isin(rows, folds.scored)), 1:])

    def solve(self) -> VectorFit:
        """Chooses the penalty on the held fold, and returns the fit on all the rows."""
        sums = self._training_sums + self._held_sums
        dim = len(sums) - 1
        count = sums[0, 0]
        mean = sums[0, 1 : 1 + dim] / count
        variance = sums.diagonal()[1:] / count - mean**2
        deviation = safe_deviation(variance.clamp(min=0).sqrt())
        scale = dim**-0.5 / deviation

        means, candidates = _solve_from_sums(self._training_sums, scale, PENALTIES)
        x, y = (torch.cat(self._scored_rows) - means).tensor_split([dim], dim=1)
        best = int(np.argmin([(x @ weights - y).square().sum() for weights in candidates]))
        _, (weights,) = _solve_from_sums(sums, scale, [PENALTIES[best]])
        return VectorFit(x @ candidates[best], mean.float(), deviation.float(), weights * deviation[:, None])


def _solve_from_sums(sums: Tensor, scale: Tensor, penalties: Iterable[float]) -> tuple[Tensor, list[Tensor]]:
    """Returns the means of [x, y], and for each penalty the weights [dim, outputs] of x.

    sums are [1 + dim, 1 + dim + outputs]. The penalty applies to the weights of x times scale [dim].
    """
    dim = len(scale)
    scale = scale[:, None]
    means = sums[0, 1:] / sums[0, 0]
    centred = scale * (sums[1:, 1:] - sums[1:, :1] * means)
    eigenvalues, eigenvectors = torch.linalg.eigh(centred[:, :dim] * scale.T)
    projected = eigenvectors.T @ centred[:, dim:]
    return means, [scale * (eigenvectors @ (projected / (eigenvalues[:, None] + penalty))) for penalty in penalties]
