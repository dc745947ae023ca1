"""The linear terms for more rows than memory holds. They see the rows in slices, and one fold is held out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from ..runtime.progress import progress_bar
from ..runtime.spool import Spool
from .folds import Folds
from .linear_terms import (
    MeanTerm,
    NGramTerm,
    as_targets,
    inverse_frequencies,
    most_important,
    safe_deviation,
    weigh_ngrams,
)
from .ridge import PENALTIES, fit_ridge

_BLOCK_VALUES, _OUTPUTS_AT_ONCE, _PENALTY_SAMPLE = 1 << 22, 8, 2000
# Fixed numbers of steps keep the time linear in the rows. The second fit starts from the first.
_STEPS, _FURTHER_STEPS, _ENOUGH = 30, 15, 1e-5


class StreamedMeanTerm:
    """Ridge regression needs only the sums of products of [1, x] with [1, x, y]."""

    def __init__(self, folds: Folds) -> None:
        self._folds = folds
        self._sums: list[Any] = [0, 0]  # of the other rows, and of the held ones
        self._scored: list[Tensor] = []

    def add(self, rows: NDArray[Any], vectors: Tensor, targets: NDArray[Any]) -> None:
        """vectors are [rows, dim], and targets [rows, outputs]."""
        self._dim, is_held = vectors.shape[1], torch.from_numpy(self._folds.fold[rows] == 0)
        joined = torch.cat([torch.ones(len(rows), 1), vectors, torch.from_numpy(targets)], dim=1)
        for index, part in enumerate((joined[~is_held].double(), joined[is_held].double())):
            self._sums[index] += part[:, : 1 + self._dim].T @ part
        self._scored.append(joined[torch.from_numpy(np.isin(rows, self._folds.scored)), 1:])

    def fit(self) -> MeanTerm:
        dim, total = self._dim, self._sums[0] + self._sums[1]
        mean = total[0, 1 : 1 + dim] / total[0, 0]
        deviation = safe_deviation((total.diagonal()[1:] / total[0, 0] - mean**2).clamp(min=0).sqrt())
        scale = (dim**-0.5 / deviation)[:, None]

        def solve(sums: Tensor, penalties: Any) -> tuple[Tensor, list[Tensor]]:
            """The means of [x, y], and for each penalty the weights [dim, outputs] of x."""
            means = sums[0, 1:] / sums[0, 0]
            centred = scale * (sums[1:, 1:] - sums[1:, :1] * means)
            values, vectors = torch.linalg.eigh(centred[:, :dim] * scale.T)
            projected = vectors.T @ centred[:, dim:]
            return means, [scale * (vectors @ (projected / (values[:, None] + one))) for one in penalties]

        means, candidates = solve(self._sums[0], PENALTIES)
        x, y = (torch.cat(self._scored) - means).tensor_split([dim], dim=1)
        best = int(np.argmin([(x @ weights - y).square().sum() for weights in candidates]))
        (weights,) = solve(total, [PENALTIES[best]])[1]
        return MeanTerm(x @ candidates[best], mean.float(), deviation.float(), weights * deviation[:, None])


class StreamedNGramTerm:
    """Keeps the counts on disk, and solves by conjugate gradients."""

    def __init__(self, folds: Folds, buckets: int) -> None:
        self._folds, self._texts_with = folds, np.zeros(buckets, np.int64)
        self._values, self._columns, self._sizes = Spool(np.float32), Spool(np.int32), Spool(np.int32)

    def add(self, counts: sparse.csr_array) -> None:
        """counts [rows, buckets] of the next rows."""
        self._values.append(counts.data)
        self._columns.append(counts.indices)
        self._sizes.append(np.diff(counts.indptr))
        self._texts_with += np.bincount(counts.indices, minlength=len(self._texts_with))

    def fit(self, labels: Tensor, outputs: int, most_values: int) -> NGramTerm:
        """labels are as in `as_targets`. The table keeps at most so many values."""
        folds, used = self._folds, np.flatnonzero(self._texts_with)
        idf = inverse_frequencies(self._texts_with, len(labels))
        self._blocks = [(rows, weigh_ngrams(x, idf[used])) for rows, x in self._read_blocks(len(used))]
        self._ones = np.ones(len(labels), np.float32)
        self._squares = np.asarray(sum(x.power(2).T @ self._ones[rows] for rows, x in self._blocks))
        others = (folds.fold > 0).astype(np.float32)

        sample = np.sort(folds.distinct[folds.fold[folds.distinct] > 0])
        sample = sample[:: -(-len(sample) // _PENALTY_SAMPLE)]
        penalty = fit_ridge(
            self._rows(sample), as_targets(labels[sample], range(outputs)), np.ones(len(sample))
        ).penalty

        scored, held_out = self._rows(folds.scored), np.empty((len(folds.scored), outputs))
        weights = Spool(np.float32)
        parts = [range(outputs)[start : start + _OUTPUTS_AT_ONCE] for start in range(0, outputs, _OUTPUTS_AT_ONCE)]
        sizes = np.zeros(len(used), np.float32)
        with progress_bar("Fitting the n-grams", len(parts) * (_STEPS + _FURTHER_STEPS), "steps") as self._bar:
            for part in parts:
                w = np.zeros((len(used), len(part)), np.float32)
                self._improve(w, labels, part, others, penalty, _STEPS)
                held_out[:, part] = scored @ w - self._mean(others) @ w
                self._improve(w, labels, part, self._ones, penalty, _FURTHER_STEPS)
                sizes += _column_products(w.T, w.T)
                weights.append(w.T)
        kept = most_important(sizes, self._squares, most_values // outputs)
        table = np.ascontiguousarray(weights.read().reshape(outputs, -1)[:, kept].T)
        return NGramTerm.of(held_out, idf, used[kept], table, self._mean(self._ones)[kept])

    def _read_blocks(self, width: int) -> Iterator[tuple[slice, sparse.csr_array]]:
        """With a column only for each bucket that is used."""
        column_of = ((self._texts_with > 0).cumsum() - 1).astype(np.int32)
        starts, first = np.concatenate([[0], self._sizes.read().cumsum()]), 0
        while first < len(starts) - 1:
            last = min(int(starts.searchsorted(starts[first] + _BLOCK_VALUES)), len(starts) - 1)
            values, columns = (one.read(starts[first], starts[last]) for one in (self._values, self._columns))
            columns[:] = column_of[columns]
            bounds = (starts[first : last + 1] - starts[first]).astype(np.int32)
            yield slice(first, last), sparse.csr_array((values, columns, bounds), shape=(last - first, width))
            first = last

    def _rows(self, wanted: NDArray[Any]) -> sparse.csr_array:
        parts = [x[wanted[(rows.start <= wanted) & (wanted < rows.stop)] - rows.start] for rows, x in self._blocks]
        return sparse.vstack(parts, "csr")

    def _mean(self, mask: NDArray[np.float32]) -> NDArray[np.float32]:
        """[buckets], over the rows that mask [rows] marks."""
        return sum(x.T @ mask[rows] for rows, x in self._blocks) / mask.sum()

    def _improve(
        self, w: NDArray[Any], labels: Tensor, part: range, mask: NDArray[np.float32], penalty: float, steps: int
    ) -> None:
        """Move w [buckets, outputs] towards the ridge weights of the rows that mask [rows] marks."""
        mean, diagonal = self._mean(mask), self._squares[:, None] + np.float32(penalty)

        def gradient(v: NDArray[Any], of_loss: bool) -> NDArray[Any]:
            """Of the loss at v, or else of its quadratic part alone."""
            total, offset = np.float32(penalty) * v, mean @ v - (usual if of_loss else 0)
            for rows, x in self._blocks:
                errors = x @ v - offset - (as_targets(labels[rows], part) if of_loss else 0)
                total += x.T @ (errors * mask[rows, None])
            return total

        usual = sum(mask[rows] @ as_targets(labels[rows], part) for rows, _ in self._blocks) / mask.sum()
        residual = -gradient(w, of_loss=True)
        direction = residual / diagonal
        size = _column_products(residual, direction)
        enough = _ENOUGH * size
        for _ in range(steps):
            self._bar.update()
            if (size <= enough).all():
                continue
            image = gradient(direction, of_loss=False)
            step = size / np.maximum(_column_products(direction, image), 1e-30)
            w += step * direction
            residual -= step * image
            np.divide(residual, diagonal, out=image)
            previous, size = size, _column_products(residual, image)
            direction *= size / np.maximum(previous, 1e-30)
            direction += image


def _column_products(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float32]:
    return np.einsum("ij,ij->j", a, b, dtype=np.float64).astype(np.float32)
