"""Refitting a trained model's last linear layer on new labelled texts, with few numbers and close to how it was."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from torch import Tensor

from ..task import ProblemType
from ..task.target_scale import TargetScale
from .folds import Folds

# The penalties are in units of the summed loss, so they matter with a handful of rows and fade with more.
_PULL_ON_TEMPERATURE = 1.0
_PULL_ON_TERMS = 1.0
# The pull on each label's own shift is chosen from these by cross-validation.
_PULLS_ON_SHIFTS = (10.0, 1.0, 0.1)
_LARGEST_LOG_FACTOR = 5.0


class OutputLayer(NamedTuple):
    """A linear layer whose columns fall into terms. Each term has one factor that can be refitted."""

    weight: Tensor  # [outputs, columns]
    bias: Tensor | None  # [outputs]
    terms: list[slice]

    def term_outputs(self, columns: Tensor) -> Tensor:
        """Returns what each term adds [terms, rows, outputs] to the logits of columns [rows, columns]."""
        weight = self.weight.detach().float().cpu()
        return torch.stack([columns[:, term] @ weight[:, term].T for term in self.terms]).double()

    def stored_bias(self) -> Tensor:
        """Returns the bias [outputs] in float64, which is zero for a layer without one."""
        if self.bias is None:
            return torch.zeros(len(self.weight), dtype=torch.float64)
        return self.bias.detach().double().cpu()


class Adjustment(NamedTuple):
    """The new logits are the sum of factor * output over the terms, plus the new bias."""

    factors: Tensor  # [terms]
    bias: Tensor  # [outputs]

    def logits(self, outputs: Tensor) -> Tensor:
        """Returns the logits [rows, outputs] for the terms' outputs [terms, rows, outputs]."""
        return torch.tensordot(self.factors, outputs, dims=1) + self.bias

    @torch.no_grad()
    def apply_to(self, layer: OutputLayer) -> None:
        """Changes the layer in place, so that it gives the new logits."""
        for term, factor in zip(layer.terms, self.factors.tolist(), strict=True):
            layer.weight[:, term] *= factor
        if layer.bias is not None:
            layer.bias.copy_(self.bias)


def adjust_layer(
    layer: OutputLayer, outputs: Tensor, labels: Tensor, problem_type: ProblemType, folds: Folds
) -> Tensor:
    """Refits a layer in place, and returns the logits [scored rows, outputs] of fits that did not see each row.

    outputs [terms, rows, outputs] are the layer's `term_outputs`, and labels [rows, ...] are the true ones.
    """
    problem = _Problem(layer, outputs, labels, problem_type)
    # Near-copies are no more evidence than one row.
    is_counted = folds.evidence.is_counted
    splits = [(is_learnt & is_counted, is_held) for is_learnt, is_held in folds.splits()]
    held_out = {pull: problem.out_of_fold(splits, pull)[folds.scored] for pull in _PULLS_ON_SHIFTS}
    best_pull = min(held_out, key=lambda pull: float(problem.loss(held_out[pull], folds.scored)))
    problem.fit(is_counted, best_pull).apply_to(layer)
    return held_out[best_pull].float()


class _Problem:
    """Fits logits = temperature * (mean logits + the sum of ratio * centred output) + common shift + own shift."""

    def __init__(self, layer: OutputLayer, outputs: Tensor, labels: Tensor, problem_type: ProblemType) -> None:
        self._outputs = outputs
        self._bias = layer.stored_bias()
        self._can_shift = layer.bias is not None
        self._problem_type = problem_type
        self._scale: TargetScale = problem_type.target_scale(labels)
        targets = problem_type.loss_targets(labels, outputs.shape[2], self._scale)
        self._targets = targets.double() if targets.is_floating_point() else targets

    def loss(self, logits: Tensor, rows: NDArray[Any]) -> Tensor:
        """Returns the summed loss of some rows' logits [rows, outputs]."""
        return self._problem_type.total_loss(self._scale.standardize(logits), self._targets[rows])

    def out_of_fold(self, splits: Iterable[tuple[NDArray[Any], NDArray[Any]]], pull: float) -> Tensor:
        """Returns logits [rows, outputs] in which each held row is answered by a fit that did not see it."""
        logits = torch.zeros_like(self._outputs[0])
        for is_learnt, is_held in splits:
            logits[is_held] = self.fit(is_learnt, pull).logits(self._outputs[:, is_held])
        return logits

    def fit(self, is_learnt: NDArray[Any], pull_on_shifts: float) -> Adjustment:
        """Returns the adjustment that suits the rows that a mask [rows] marks."""
        outputs = self._outputs[:, is_learnt]
        terms, _, width = outputs.shape
        means = outputs.mean(dim=1)

        def split(parameters: Tensor) -> list[Tensor]:
            return parameters.split([1, terms, 1, width])

        def adjustment(parameters: Tensor) -> Adjustment:
            log_temperature, ratios, common_shift, shifts = split(parameters)
            factors = log_temperature.exp() * ratios
            if not self._can_shift:
                return Adjustment(factors, self._bias)
            # Centring keeps a change of one term's factor from moving the mean logits.
            mean_logits = log_temperature.exp() * self._scale.standardize(means.sum(dim=0) + self._bias)
            return Adjustment(factors, self._scale.restore(mean_logits + common_shift + shifts) - factors @ means)

        @torch.enable_grad()
        def loss_and_gradient(values: NDArray[Any]) -> tuple[float, NDArray[Any]]:
            parameters = torch.tensor(values, requires_grad=True)
            log_temperature, ratios, common_shift, shifts = split(parameters)
            loss = self.loss(adjustment(parameters).logits(outputs), is_learnt)
            loss = loss + _PULL_ON_TEMPERATURE * log_temperature.square().sum()
            loss = loss + _PULL_ON_TERMS * (ratios - 1).square().sum()
            loss = loss + min(_PULLS_ON_SHIFTS) * common_shift.square().sum() + pull_on_shifts * shifts.square().sum()
            return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()

        # With one term, the temperature is its whole factor.
        ratio_bounds = (0, None) if terms > 1 else (1, 1)
        bounds = [(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR), *[ratio_bounds] * terms, *[(None, None)] * (1 + width)]
        unchanged = np.concatenate([[0], np.ones(terms), np.zeros(1 + width)])
        best = optimize.minimize(loss_and_gradient, unchanged, jac=True, bounds=bounds, method="L-BFGS-B").x
        return adjustment(torch.from_numpy(best))
