"""Ridge regression, with exact held-out outputs and the penalty that makes those best."""

from collections.abc import Iterator, Sequence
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
PENALTIES: Sequence[float] = np.logspace(-2, 2, 9).tolist()
_COLUMNS_AT_ONCE = 4096
_ROWS_LEFT_OUT_AT_ONCE = 512
# A group with more than this share of the rows is quicker to leave out by fitting the others anew.
_LARGEST_SHARE_LEFT_OUT = 0.4


class RidgeFit(NamedTuple):
    """The outputs are (x - mean of x) W, and leave the intercept to the blend.

    Left in, it would give each group's own labels away, as the mean of the other rows' targets lacks just those.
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
    def all_texts(self) -> "_Texts":
        """Every distinct text, with all of its copies."""
        return self._texts_of(np.arange(len(self.labels)))

    def fit_distinct_texts(self, x: Any) -> RidgeFit:
        """Fits x [distinct texts, dim]. The held-out outputs are those of the scored rows."""
        if self.folds.follows_time:
            return self._fit_forward(_inputs(x))
        fit = fit_ridge(x, self.all_texts.y, self.all_texts.counts, self.folds.group[self.folds.distinct])
        return fit._replace(held_out=fit.held_out[self.folds.copy_of[self.folds.scored]])

    def _fit_forward(self, inputs: "_Inputs") -> RidgeFit:
        """Answers each split from a fit of its own, and fits all the texts with the penalty that did best there."""
        scored = self.folds.scored
        held_out = np.empty((len(PENALTIES), len(scored), self.outputs), np.float32)
        errors = np.zeros(len(PENALTIES))
        for learnt, answered in self.folds.splits():
            problem = _Problem(inputs, self._texts_of(np.flatnonzero(learnt)))
            rows = scored[answered[scored]]
            outputs = problem.outputs_at_each_penalty(self.folds.copy_of[rows])
            held_out[:, answered[scored]] = outputs
            squared_errors = np.square(outputs + problem.mean_y - self.of_rows(rows)).sum(axis=2)
            errors += squared_errors @ self.folds.evidence.weights[rows]
        best = int(errors.argmin())
        dual = _Problem(inputs, self.all_texts).dual(PENALTIES[best])
        return RidgeFit(dual, held_out[best].astype(np.float64), PENALTIES[best])

    def _texts_of(self, rows: NDArray[np.int64]) -> "_Texts":
        """Returns the distinct texts among some rows, with the mean targets of their copies in those rows."""
        numbers, text_of_row = np.unique(self.folds.copy_of[rows], return_inverse=True)
        weights = self.folds.evidence.weights[rows]
        counts = np.bincount(text_of_row, weights)
        sums = []
        for output in range(self.outputs):
            sums.append(np.bincount(text_of_row, weights * self.of_rows(rows, range(output, output + 1))[:, 0]))
        return _Texts(numbers, np.column_stack(sums) / counts[:, None], counts)


def fit_ridge(x: Any, y: NDArray[Any], counts: NDArray[Any], groups: NDArray[Any] | None = None) -> RidgeFit:
    """Fits x [rows, dim], dense or sparse, to y [rows, outputs], where each row counts counts [rows] times.

    Rows with equal groups [rows] are left out together, and there must be two groups or more. Without groups, each
    row is left out alone.
    """
    if groups is None:
        groups = np.arange(len(y))
    problem = _Problem(_inputs(x), _Texts(np.arange(len(y)), y, counts))
    leaving_out = _LeavingGroupsOut(problem, groups)
    best = min(range(len(PENALTIES)), key=lambda choice: np.square(leaving_out.residuals(choice)).sum())
    predicted = y - leaving_out.residuals(best) / problem.root_counts
    held_out = predicted - _mean_outside_group(y, counts, groups)
    return RidgeFit(problem.dual(PENALTIES[best]), held_out, PENALTIES[best])


class _Texts(NamedTuple):
    """Some rows of x, and what is fitted to them."""

    numbers: NDArray[np.int64]  # [texts], ascending
    y: NDArray[Any]  # [texts, outputs]
    counts: NDArray[Any]  # [texts]: how many times each one counts

    def only(self, is_kept: NDArray[np.bool_]) -> "_Texts":
        """Returns the texts that is_kept [texts] marks."""
        return _Texts(self.numbers[is_kept], self.y[is_kept], self.counts[is_kept])


class _GramInputs:
    """Holds x as the products of its rows, which suits an x that is sparse or wide."""

    def __init__(self, x: Any) -> None:
        self._gram = _sparse_gram(x) if sparse.issparse(x) else x @ x.T

    def spectrum(self, texts: _Texts) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the eigenvalues [rank] and eigenvectors [texts, rank] of the centred, weighted rows' Gram matrix."""
        share = texts.counts / texts.counts.sum()
        root_counts = np.sqrt(texts.counts)
        gram = self._gram[np.ix_(texts.numbers, texts.numbers)]
        means = gram @ share
        # This works in place, as the matrix is the largest array of a fit.
        gram -= means
        gram -= (means - means @ share)[:, None]
        gram *= root_counts
        gram *= root_counts[:, None]
        values, vectors = linalg.eigh(gram.T, driver="evd", overwrite_a=True)
        return values.clip(min=0), vectors

    def outputs(self, rows: NDArray[Any], texts: _Texts, duals: NDArray[Any]) -> NDArray[Any]:
        """Returns the outputs [fits, rows, outputs] of fits on some texts, from their duals [fits, texts, outputs]."""
        mean_products = np.average(self._gram[np.ix_(texts.numbers, texts.numbers)], axis=0, weights=texts.counts)
        return (self._gram[np.ix_(rows, texts.numbers)] - mean_products) @ duals


class _TallInputs:
    """Holds a dense x with more rows than columns, whose covariance matrix is smaller and has the same eigenvalues."""

    def __init__(self, x: NDArray[Any]) -> None:
        self._x = x

    def spectrum(self, texts: _Texts) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the eigenvalues [rank] and eigenvectors [texts, rank] of the centred, weighted rows' Gram matrix."""
        centred = np.sqrt(texts.counts)[:, None] * (self._x[texts.numbers] - self._mean(texts))
        values, directions = linalg.eigh(centred.T @ centred, driver="evd")
        kept = values > 1e-9
        return values[kept], centred @ (directions[:, kept] / np.sqrt(values[kept]))

    def outputs(self, rows: NDArray[Any], texts: _Texts, duals: NDArray[Any]) -> NDArray[Any]:
        """Returns the outputs [fits, rows, outputs] of fits on some texts, from their duals [fits, texts, outputs]."""
        return (self._x[rows] - self._mean(texts)) @ (self._x[texts.numbers].T @ duals)

    def _mean(self, texts: _Texts) -> NDArray[Any]:
        return np.average(self._x[texts.numbers], axis=0, weights=texts.counts)


_Inputs = _GramInputs | _TallInputs


def _inputs(x: Any) -> _Inputs:
    """Returns x [rows, dim] in the form in which it is quicker to solve."""
    if sparse.issparse(x) or len(x) <= x.shape[1]:
        return _GramInputs(x)
    return _TallInputs(x)


class _Problem:
    """Ridge regression on some texts, decomposed so that every penalty is cheap.

    Its targets and residuals are weighted: each row is multiplied by the root of its count.
    """

    def __init__(self, inputs: _Inputs, texts: _Texts) -> None:
        self.inputs = inputs
        self.texts = texts
        self.root_counts = np.sqrt(texts.counts)[:, None]
        self.mean_y = np.average(texts.y, axis=0, weights=texts.counts)
        self._eigenvalues, self.eigenvectors = inputs.spectrum(texts)
        self._targets = self.root_counts * (texts.y - self.mean_y)
        self._projected = self.eigenvectors.T @ self._targets

    def shrinking(self, penalty: float) -> NDArray[Any]:
        """Returns the share [rank] of the targets that the fit keeps along each eigenvector."""
        return self._eigenvalues / (self._eigenvalues + penalty)

    def residuals(self, penalty: float) -> NDArray[Any]:
        """Returns the residuals [texts, outputs] of the fit."""
        return self._targets - self.eigenvectors @ (self.shrinking(penalty)[:, None] * self._projected)

    def dual(self, penalty: float) -> NDArray[Any]:
        """Returns the dual [texts, outputs] of the fit."""
        return self.root_counts * self.residuals(penalty) / penalty

    def outputs_at_each_penalty(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Returns the outputs [penalties, rows, outputs] for any rows of x."""
        return self.inputs.outputs(rows, self.texts, np.stack([self.dual(penalty) for penalty in PENALTIES]))


class _LeavingGroupsOut:
    """Gives the residuals that each group of a problem's texts has under the fit on all the other groups."""

    def __init__(self, problem: _Problem, groups: NDArray[Any]) -> None:
        self._problem = problem
        text_count, rank = problem.eigenvectors.shape
        largest = max(min(rank, _LARGEST_SHARE_LEFT_OUT * text_count), 1)
        self._batches = []
        self._refitted = []
        for batch in _groups_of_equal_size(groups):
            if batch.shape[1] <= largest:
                self._batches.append(batch)
            else:
                self._refitted += [(members, self._residuals_by_refitting(members)) for members in batch]

    def residuals(self, choice: int) -> NDArray[Any]:
        """Returns the weighted held-out residuals [texts, outputs] at one of the penalties, given by its place."""
        problem = self._problem
        residuals = problem.residuals(PENALTIES[choice])
        root_shrinking = np.sqrt(problem.shrinking(PENALTIES[choice]))
        root_shares = problem.root_counts / np.sqrt(problem.texts.counts.sum())
        for batch in self._batches:
            # A group g has the held-out residuals (I - H_gg)^-1 r_g, where the hat matrix H gives the fitted values.
            vectors = problem.eigenvectors[batch] * root_shrinking
            hat = vectors @ vectors.swapaxes(1, 2)
            # This is the intercept's part of it.
            hat += root_shares[batch] * root_shares[batch].swapaxes(1, 2)
            residuals[batch] = np.linalg.solve(np.eye(batch.shape[1]) - hat, residuals[batch])
        for members, at_each_penalty in self._refitted:
            residuals[members] = at_each_penalty[choice]
        return residuals

    def _residuals_by_refitting(self, members: NDArray[np.int64]) -> NDArray[Any]:
        """Returns the weighted held-out residuals [penalties, members, outputs] of one group."""
        texts = self._problem.texts
        others = _Problem(self._problem.inputs, texts.only(~np.isin(texts.numbers, members)))
        predicted = others.outputs_at_each_penalty(members) + others.mean_y
        return self._problem.root_counts[members] * (texts.y[members] - predicted)


def _groups_of_equal_size(groups: NDArray[Any]) -> Iterator[NDArray[np.int64]]:
    """Yields the rows [some groups, size] of every group in groups [rows], in batches."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    by_group = group_of_row.argsort(kind="stable")
    size_of_row = sizes[group_of_row[by_group]]
    for size in np.unique(sizes):
        members = by_group[size_of_row == size].reshape(-1, size)
        at_once = max(_ROWS_LEFT_OUT_AT_ONCE // size, 1)
        for start in range(0, len(members), at_once):
            yield members[start : start + at_once]


def _mean_outside_group(y: NDArray[Any], counts: NDArray[Any], groups: NDArray[Any]) -> NDArray[Any]:
    """Returns for each row the mean [rows, outputs] of y over the rows of all the other groups."""
    _, group_of_row = np.unique(groups, return_inverse=True)
    counts_by_group = sparse.csr_array((counts, (group_of_row, np.arange(len(y)))))
    sums_outside = counts @ y - counts_by_group @ y
    counts_outside = counts.sum() - np.bincount(group_of_row, counts)
    return (sums_outside / counts_outside[:, None])[group_of_row]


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
