"""How much each term counts. Fitting that on out-of-fold outputs also calibrates the probabilities."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from torch import Tensor

from ..task import ProblemType
from ..task.row_weights import weighted_count
from ..task.target_scale import TargetScale

# The three penalties are in units of the summed loss, so they matter with a handful of rows and fade with more.
_PULL_TO_PRIOR = 10.0
_PULL_TO_USUAL_TOTAL = 1.0
_PULL_ON_BIAS = 1.0
# On easy data the loss stays small however many rows there are, so past so many the pull to the prior is faded too.
_FEW_ROWS = 160
# What the weights add up to when the data says nothing.
_USUAL_TOTAL = 0.5
_SMALLEST_WEIGHT = 1e-3


class Mix(NamedTuple):
    """The logits are the bias plus the sum over terms of scale * outputs."""

    weights: Tensor  # [terms], for outputs with a spread of 1, so that they can be compared
    scales: Tensor  # [terms], or [terms, outputs] where the outputs differ in them
    bias: Tensor  # [outputs]

    def logits(self, outputs: Tensor) -> Tensor:
        """Returns the logits [rows, outputs] for the terms' outputs [terms, rows, outputs]."""
        return torch.einsum("to,tro->ro", self.scales_by_output, outputs) + self.bias

    @property
    def scales_by_output(self) -> Tensor:
        """The scales as [terms, outputs]."""
        return self.scales.reshape(len(self.weights), -1).expand(-1, len(self.bias))

    def with_outputs_of(self, other: "Mix", is_replaced: Tensor, outputs: Tensor) -> "Mix":
        """Returns this mix with another's logits for the outputs that is_replaced [outputs] marks.

        They are shifted to the level of the remaining logits, as the terms' outputs [terms, rows, outputs] show it.
        """
        shift = (self.logits(outputs) - other.logits(outputs))[:, ~is_replaced].mean()
        scales = torch.where(is_replaced, other.scales_by_output, self.scales_by_output)
        return Mix(self.weights, scales, torch.where(is_replaced, other.bias + shift, self.bias))

    def in_units(self, scale: TargetScale) -> "Mix":
        """Returns the mix that predicts in the user's units, where this one was fitted to standardised targets."""
        return Mix(self.weights, self.scales * scale.deviation, scale.restore(self.bias))


def fit_mix(
    outputs: Tensor,
    targets: Tensor,
    problem_type: ProblemType,
    class_weights: Tensor | None = None,
    priors: Tensor | None = None,
    has_bias: bool = True,
    row_weights: Tensor | None = None,
) -> Mix:
    """Fits weights of at least 0 for outputs [terms, rows, outputs], under the task's own loss on targets [rows, ...].

    With few rows, the weights stay near the proportions of priors [terms], or else near even ones. Unless it
    `has_bias`, the mix favours no output, however often each occurs in the targets. Each row counts row_weights [rows]
    times.
    """
    terms, rows, width = outputs.shape
    pull_to_prior = _PULL_TO_PRIOR * min(_FEW_ROWS / weighted_count(rows, row_weights), 1) ** 2
    proportions = torch.full((terms,), 1 / terms) if priors is None else priors / priors.sum()

    # Scaled to a mean of 1, the weights turn a plain mean over the rows into a weighted one.
    relative = 1 if row_weights is None else (row_weights.double() / row_weights.double().mean())[:, None].to(outputs)
    means = (relative * outputs).mean(dim=1) * has_bias
    centred = problem_type.without_free_shift(outputs - means[:, None])
    spreads = (relative * centred.square()).mean(dim=(1, 2)).sqrt()
    factors = torch.where(spreads > 1e-9, 1 / spreads, 0)
    standard = centred * factors[:, None, None]

    if targets.is_floating_point():
        targets = targets.double()
    if class_weights is not None:
        class_weights = class_weights.double()
    prior_logits = problem_type.prior_logits(targets, width, row_weights) * has_bias

    @torch.enable_grad()
    def loss_and_gradient(values: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        parameters = torch.tensor(values, requires_grad=True)
        weights, shift = parameters[:terms], parameters[terms:]
        logits = torch.tensordot(weights, standard, dims=1) + prior_logits + shift
        loss = problem_type.total_loss(logits, targets, class_weights, row_weights=row_weights)
        loss = loss + pull_to_prior * (weights - proportions * weights.sum()).square().sum()
        loss = loss + _PULL_TO_USUAL_TOTAL * (weights.sum() - _USUAL_TOTAL).square()
        loss = loss + _PULL_ON_BIAS * shift.square().sum()
        return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()

    start = np.concatenate([_USUAL_TOTAL * proportions.numpy(), np.zeros(width)])
    bounds = [(0, None)] * terms + [(None, None) if has_bias else (0, 0)] * width
    best = torch.from_numpy(optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B").x)
    weights, shift = best[:terms], best[terms:]
    weights = torch.where((weights < _SMALLEST_WEIGHT) | (factors == 0), 0, weights)
    scales = weights * factors
    return Mix(weights, scales, prior_logits + shift - scales @ means)
