"""How much each term counts. Fitting that on out-of-fold outputs also calibrates the probabilities."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from torch import Tensor

from ..task import MULTI_LABEL, SINGLE_LABEL, ProblemType

# In units of the summed loss, so they matter with a handful of rows and fade with more.
_PULL_TO_TRUST, _PULL_TO_USUAL, _PULL_ON_BIAS = 10.0, 1.0, 1.0
# On easy data the loss stays small however many rows there are, so past so many the pull to trust is faded too.
_FEW_ROWS = 160
# What the weights add up to when the data says nothing.
_USUAL_TOTAL = 1.0
_SMALLEST_WEIGHT = 1e-3


class Mix(NamedTuple):
    """logits = bias + the sum over terms of scale * outputs."""

    weights: Tensor  # [terms], for outputs with a spread of 1, so that they can be compared
    scales: Tensor  # [terms]
    bias: Tensor  # [outputs]

    def logits(self, outputs: Tensor) -> Tensor:
        """outputs [terms, rows, outputs] -> [rows, outputs]."""
        return torch.tensordot(self.scales, outputs, dims=1) + self.bias

    def with_unused_term(self, index: int) -> "Mix":
        weights, scales = (
            torch.cat([one[:index], one.new_zeros(1), one[index:]]) for one in (self.weights, self.scales)
        )
        return Mix(weights, scales, self.bias)

    def in_units(self, mean: float, deviation: float) -> "Mix":
        """For targets that were standardised by these."""
        return Mix(self.weights, self.scales * deviation, self.bias * deviation + mean)


def fit_mix(
    outputs: Tensor,
    labels: Tensor,
    problem_type: ProblemType,
    class_weights: Tensor | None = None,
    trust: Tensor | None = None,
) -> Mix:
    """Weights of at least 0 for outputs [terms, rows, outputs], under the task's own loss on labels [rows, ...].

    With few rows, the weights stay near the proportions of trust [terms].
    """
    terms, rows, width = outputs.shape
    pull = _PULL_TO_TRUST * min(_FEW_ROWS / rows, 1) ** 2
    usual = torch.full((terms,), 1 / terms) if trust is None else trust / trust.sum()
    means = outputs.mean(dim=1)
    centred = outputs - means[:, None]
    if problem_type is SINGLE_LABEL:
        centred = centred - centred.mean(dim=2, keepdim=True)
    spreads = centred.square().mean(dim=(1, 2)).sqrt()
    factors = torch.where(spreads > 1e-9, 1 / spreads, 0)
    standard = centred * factors[:, None, None]
    labels = labels if problem_type is SINGLE_LABEL else labels.double()
    class_weights = None if class_weights is None else class_weights.double()
    start = _prior_bias(labels, problem_type, width)

    def objective(values: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        with torch.enable_grad():
            parameters = torch.tensor(values, requires_grad=True)
            weights, shift = parameters[:terms], parameters[terms:]
            loss = problem_type.total_loss(
                torch.tensordot(weights, standard, dims=1) + start + shift, labels, class_weights
            )
            loss = loss + pull * (weights - usual * weights.sum()).square().sum()
            loss = (
                loss + _PULL_TO_USUAL * (weights.sum() - _USUAL_TOTAL).square() + _PULL_ON_BIAS * shift.square().sum()
            )
            return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()

    first = np.concatenate([_USUAL_TOTAL * usual.numpy(), np.zeros(width)])
    bounds = [(0, None)] * terms + [(None, None)] * width
    best = torch.from_numpy(optimize.minimize(objective, first, jac=True, bounds=bounds, method="L-BFGS-B").x)
    weights = torch.where((best[:terms] < _SMALLEST_WEIGHT) | (factors == 0), 0, best[:terms])
    return Mix(weights, weights * factors, start + best[terms:] - (weights * factors) @ means)


def _prior_bias(labels: Tensor, problem_type: ProblemType, width: int) -> Tensor:
    """[width]: the logits that suit labels [rows, ...] when nothing is known of a text."""
    if problem_type is SINGLE_LABEL:
        logs = (torch.bincount(labels, minlength=width) + 0.5).double().log()
        return logs - logs.mean()
    return (
        ((labels.sum(dim=0) + 0.5) / (len(labels) + 1)).logit() if problem_type is MULTI_LABEL else labels.mean(dim=0)
    )
