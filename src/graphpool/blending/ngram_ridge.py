"""Ridge regression on the TF-IDF of n-gram counts: exact for a small set, and streamed for a large one."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from ..modeling.token_terms import NGramCounts, tfidf
from ..runtime.progress import progress_bar
from ..runtime.spool import Spool
from .ridge import RidgeTargets, fit_ridge

# These bound the memory of intermediate arrays.
_VALUES_WEIGHED_AT_ONCE = 1 << 18
_BLOCK_VALUES = 1 << 22
_OUTPUTS_RANKED_AT_ONCE = 16
_OUTPUTS_SOLVED_AT_ONCE = 8
# A large set's penalty is chosen on this many texts.
_PENALTY_SAMPLE = 2000
_USUAL_PENALTY = 1.0
# Fixed numbers of steps keep the time linear in the rows. The fit on all rows starts from the one without a fold.
_STEPS = 30
_FURTHER_STEPS = 15
_TOLERANCE = 1e-5


class NGramFit(NamedTuple):
    """The weights of an `NGrams` module, with the outputs that go with them."""

    held_out: Tensor  # [scored rows, outputs]
    idf: Tensor  # [buckets]
    rows: Tensor  # [buckets]: each bucket's row of the table
    table: Tensor  # [rows, outputs]
    offset: Tensor  # [outputs]: what the table gives the mean training text


def ngram_ridge(targets: RidgeTargets, buckets: int, most_rows: int) -> "ExactNGramRidge | StreamedNGramRidge":
    """Returns the solver that suits the number of texts. Its table keeps the weights of at most so many buckets."""
    if targets.folds.is_large:
        return StreamedNGramRidge(targets, buckets, most_rows)
    return ExactNGramRidge(targets, most_rows)


class ExactNGramRidge:
    """Holds the counts of the distinct texts, and answers each from a fit that did not see its group."""

    def __init__(self, targets: RidgeTargets, most_rows: int) -> None:
        self._targets = targets
        self._most_rows = most_rows
        self._counts: list[sparse.csr_array] = []

    def add(self, counts: sparse.csr_array) -> None:
        """Takes the counts [rows, buckets] of the next distinct texts."""
        self._counts.append(counts)

    def solve(self) -> NGramFit:
        """Returns the fit on all that was added."""
        x = sparse.vstack(self._counts, "csr")
        counts = self._targets.all_texts.counts
        # Near-copies would make their own n-grams look common, so together they count as one text here too.
        shares = counts.clip(max=1)
        texts_with = np.bincount(x.indices, np.repeat(shares, np.diff(x.indptr)), minlength=x.shape[1])
        idf = _inverse_frequencies(texts_with, texts=shares.sum())
        _weigh_in_place(x, idf)
        fit = self._targets.fit_distinct_texts(x)
        by_bucket = x.T.tocsr()
        dual = fit.dual.astype(np.float32)
        kept = np.flatnonzero(np.diff(by_bucket.indptr))
        if len(kept) > self._most_rows:
            blocks = np.split(dual, range(_OUTPUTS_RANKED_AT_ONCE, dual.shape[1], _OUTPUTS_RANKED_AT_ONCE), axis=1)
            squared_weights = sum(np.square(by_bucket @ block).sum(axis=1) for block in blocks)
            kept = _most_important(squared_weights, by_bucket.power(2).sum(axis=1), self._most_rows)
        mean_text = by_bucket[kept] @ (counts / counts.sum())
        return _as_fit(fit.held_out, idf, kept, by_bucket[kept] @ dual, mean_text)


class StreamedNGramRidge:
    """Keeps the counts on disk, holds the first fold out, and solves by conjugate gradients."""

    def __init__(self, targets: RidgeTargets, buckets: int, most_rows: int) -> None:
        self._targets = targets
        self._most_rows = most_rows
        self._texts_with = np.zeros(buckets, np.int64)
        self._values = Spool(np.float32)
        self._columns = Spool(np.int32)
        self._row_sizes = Spool(np.int32)

    def add(self, counts: sparse.csr_array) -> None:
        """Takes the counts [rows, buckets] of the next rows."""
        self._values.append(counts.data)
        self._columns.append(counts.indices)
        self._row_sizes.append(np.diff(counts.indptr))
        self._texts_with += np.bincount(counts.indices, minlength=len(self._texts_with))

    def solve(self) -> NGramFit:
        """Returns the fit on all the rows, with the held fold's outputs from a fit on the others."""
        folds = self._targets.folds
        outputs = self._targets.outputs
        used = np.flatnonzero(self._texts_with)
        idf = _inverse_frequencies(self._texts_with, texts=len(folds.fold))
        x = _BlockMatrix(list(self._weighed_blocks(idf[used])))
        is_learnt, _ = next(folds.splits())
        penalty = self._choose_penalty(x, is_learnt)
        without_fold = _ConjugateGradients(x, self._targets, is_learnt, penalty)
        with_all_rows = _ConjugateGradients(x, self._targets, np.ones(len(folds.fold), bool), penalty)

        scored = x.rows(folds.scored)
        held_out = np.empty((len(folds.scored), outputs))
        all_weights = Spool(np.float32)
        squared_weights = np.zeros(len(used), np.float32)
        starts = range(0, outputs, _OUTPUTS_SOLVED_AT_ONCE)
        with progress_bar("Fitting the n-grams", len(starts) * (_STEPS + _FURTHER_STEPS), "steps") as bar:
            for start in starts:
                part = range(start, min(start + _OUTPUTS_SOLVED_AT_ONCE, outputs))
                weights = np.zeros((len(used), len(part)), np.float32)
                without_fold.improve(weights, part, _STEPS, after_step=bar.update)
                held_out[:, part] = scored @ weights - without_fold.mean_text @ weights
                with_all_rows.improve(weights, part, _FURTHER_STEPS, after_step=bar.update)
                squared_weights += _column_products(weights.T, weights.T)
                all_weights.append(weights.T)

        kept = _most_important(squared_weights, x.squared_columns, self._most_rows)
        table = np.ascontiguousarray(all_weights.read().reshape(outputs, -1)[:, kept].T)
        return _as_fit(held_out, idf, used[kept], table, with_all_rows.mean_text[kept])

    def _weighed_blocks(self, idf: NDArray[np.float32]) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yields blocks of rows as TF-IDF. They have a column, as idf has, only for each bucket that is used."""
        column_of = ((self._texts_with > 0).cumsum() - 1).astype(np.int32)
        starts = np.concatenate([[0], self._row_sizes.read().cumsum()])
        for rows in _row_blocks(starts, _BLOCK_VALUES):
            first, last = starts[rows.start], starts[rows.stop]
            columns = self._columns.read(first, last)
            columns[:] = column_of[columns]
            bounds = (starts[rows.start : rows.stop + 1] - first).astype(np.int32)
            shape = (rows.stop - rows.start, len(idf))
            block = sparse.csr_array((self._values.read(first, last), columns, bounds), shape=shape)
            _weigh_in_place(block, idf)
            yield rows, block

    def _choose_penalty(self, x: "_BlockMatrix", is_learnt: NDArray[np.bool_]) -> float:
        """Returns the best penalty for an even sample of the distinct texts that is_learnt [rows] marks."""
        folds = self._targets.folds
        learnt = np.flatnonzero(is_learnt)
        candidates = np.sort(learnt[np.unique(folds.copy_of[learnt], return_index=True)[1]])
        sample = candidates[:: math.ceil(len(candidates) / _PENALTY_SAMPLE)]
        groups = folds.group[sample]
        if (groups == groups[0]).all():
            # With one group, there is nothing to try a penalty on.
            return _USUAL_PENALTY
        return fit_ridge(x.rows(sample), self._targets.of_rows(sample), np.ones(len(sample)), groups).penalty


class _BlockMatrix:
    """A sparse matrix in blocks of rows, each with the slice of rows that it holds."""

    def __init__(self, blocks: list[tuple[slice, sparse.csr_array]]) -> None:
        self.blocks = blocks
        # Each column's sum of squares.
        self.squared_columns = np.asarray(sum(x.power(2).T @ np.ones(x.shape[0], np.float32) for _, x in blocks))

    def rows(self, wanted: NDArray[Any]) -> sparse.csr_array:
        """Returns some rows, given in ascending order, as one matrix."""
        parts = []
        for rows, x in self.blocks:
            inside = wanted[(rows.start <= wanted) & (wanted < rows.stop)]
            parts.append(x[inside - rows.start])
        return sparse.vstack(parts, "csr")


class _ConjugateGradients:
    """Solves ridge regression on the marked rows of a matrix, with its diagonal as the preconditioner."""

    def __init__(self, x: _BlockMatrix, targets: RidgeTargets, is_used: NDArray[np.bool_], penalty: float) -> None:
        self._blocks = x.blocks
        self._targets = targets
        self._row_weights = (is_used * targets.folds.evidence.weights).astype(np.float32)
        self._penalty = np.float32(penalty)
        self._diagonal = x.squared_columns[:, None] + self._penalty
        self.mean_text = sum(block.T @ self._row_weights[rows] for rows, block in x.blocks) / self._row_weights.sum()

    def improve(self, weights: NDArray[Any], outputs: range, steps: int, after_step: Callable[[], object]) -> None:
        """Moves the weights [buckets, outputs] of some outputs towards the solution, in place."""
        residual = -self._gradient(weights, outputs)
        direction = residual / self._diagonal
        size = _column_products(residual, direction)
        small_enough = _TOLERANCE * size
        for _ in range(steps):
            after_step()
            if (size <= small_enough).all():
                continue
            image = self._hessian_times(direction)
            step = size / np.maximum(_column_products(direction, image), 1e-30)
            weights += step * direction
            residual -= step * image
            preconditioned = np.divide(residual, self._diagonal, out=image)
            previous_size = size
            size = _column_products(residual, preconditioned)
            direction *= size / np.maximum(previous_size, 1e-30)
            direction += preconditioned

    def _gradient(self, weights: NDArray[Any], outputs: range) -> NDArray[Any]:
        """Returns the gradient [buckets, outputs] of the penalised squared error."""
        target_sums = sum(self._row_weights[rows] @ self._targets.of_rows(rows, outputs) for rows, _ in self._blocks)
        offset = self.mean_text @ weights - target_sums / self._row_weights.sum()
        total = self._penalty * weights
        for rows, block in self._blocks:
            errors = block @ weights - offset - self._targets.of_rows(rows, outputs)
            total += block.T @ (errors * self._row_weights[rows, None])
        return total

    def _hessian_times(self, direction: NDArray[Any]) -> NDArray[Any]:
        """Returns how the gradient changes along direction [buckets, outputs]."""
        offset = self.mean_text @ direction
        total = self._penalty * direction
        for rows, block in self._blocks:
            total += block.T @ ((block @ direction - offset) * self._row_weights[rows, None])
        return total


def _column_products(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float32]:
    return np.einsum("ij,ij->j", a, b, dtype=np.float64).astype(np.float32)


def _row_blocks(starts: NDArray[Any], values: int) -> Iterator[slice]:
    """Yields slices of rows that hold about so many values. starts [rows + 1] says where each row's values begin."""
    row_count = len(starts) - 1
    first = 0
    while first < row_count:
        last = min(int(starts.searchsorted(int(starts[first]) + values)), row_count)
        yield slice(first, last)
        first = last


def _inverse_frequencies(texts_with: NDArray[Any], texts: float) -> NDArray[np.float32]:
    """Returns the smoothed idf [buckets], from how many of the texts have each bucket."""
    return (1 + np.log((1 + texts) / (1 + texts_with))).astype(np.float32)


def _weigh_in_place(counts: sparse.csr_array, idf: NDArray[np.float32]) -> None:
    """Turns counts [texts, buckets] into the values that the model's own `tfidf` gives them."""
    for rows in _row_blocks(counts.indptr, _VALUES_WEIGHED_AT_ONCE):
        bounds = counts.indptr[rows.start : rows.stop + 1]
        values = slice(bounds[0], bounds[-1])
        ngrams = NGramCounts(
            texts=torch.repeat_interleave(torch.from_numpy(np.diff(bounds)).long()),
            buckets=torch.from_numpy(counts.indices[values]),
            counts=torch.from_numpy(counts.data[values]),
        )
        counts.data[values] = tfidf(ngrams, torch.from_numpy(idf), text_count=len(bounds) - 1).numpy()


def _most_important(squared_weights: Any, squared_values: NDArray[Any], count: int) -> NDArray[Any]:
    """Returns the buckets that move the training texts' outputs most, from two sums of squares [buckets]."""
    return np.sort(np.argsort(-squared_weights * squared_values, kind="stable")[:count])


def _as_fit(
    held_out: NDArray[Any], idf: NDArray[Any], kept: NDArray[Any], weights: NDArray[Any], mean_text: NDArray[Any]
) -> NGramFit:
    """Returns the fit that has weights [kept, outputs] for some buckets [kept], where the mean text is [kept]."""
    rows = torch.zeros(len(idf), dtype=torch.int32)
    rows[kept] = torch.arange(1, len(kept) + 1, dtype=torch.int32)
    # Row 0 of the table is for the buckets that were not kept.
    table = F.pad(torch.from_numpy(weights), (0, 0, 1, 0))
    offset = torch.from_numpy(mean_text @ weights).double()
    return NGramFit(torch.from_numpy(held_out).double(), torch.from_numpy(idf), rows, table, offset)
