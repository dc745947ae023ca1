"""Fitting one prototype for each output, from texts and from the labels' names."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..modeling.prototypes import whitened_direction
from ..novelty.whitening import USUAL_SHRINKAGE, unit_deviations, whitening_matrix
from ..task.row_weights import weighted_mean

# A label's name or description counts as so many of its examples.
EXAMPLES_PER_NAME = 1.5
# This only keeps a label without texts from making the equations singular.
_PENALTY = 1e-6
# Least squares over more outputs than this would take too long.
_MOST_OUTPUTS_SOLVED = 2000
_TEXTS_TO_MEASURE_LENGTH = 1000


class PrototypeFit(NamedTuple):
    """The output of a vector x is the cosine between (x - mean) W and the output's direction."""

    mean: Tensor  # [dim]
    whitening: Tensor  # [dim, dim]: W
    directions: Tensor  # [outputs, dim], each of length 1, or 0 where nothing is known of the output

    def cosines(self, vectors: Tensor) -> Tensor:
        """Returns the cosines [texts, outputs] of mean vectors [texts, dim]."""
        return whitened_direction(vectors, self.mean, self.whitening) @ self.directions.T


class Examples(NamedTuple):
    """Some texts' mean vectors, with what they should give."""

    vectors: Tensor  # [texts, dim]
    targets: Tensor  # class numbers [texts], or floats [texts, outputs]
    outputs: int
    row_weights: Tensor | None = None  # [texts], or None if every text counts once

    def only(self, is_kept: object) -> "Examples":
        """Returns the texts that a mask [texts] marks."""
        mask = torch.as_tensor(is_kept)
        row_weights = None if self.row_weights is None else self.row_weights[mask]
        return Examples(self.vectors[mask], self.targets[mask], self.outputs, row_weights)

    def weights(self) -> Tensor:
        """Returns how many times [texts] each text counts."""
        return torch.ones(len(self.vectors)) if self.row_weights is None else self.row_weights

    def sums(self, values: Tensor) -> Tensor:
        """Returns the sum [outputs, width] of values [texts, width], each times its text's target."""
        if self.targets.ndim == 1:
            return values.new_zeros(self.outputs, values.shape[1]).index_add(0, self.targets, values)
        return self.targets.T @ values

    def counts(self) -> Tensor:
        """Returns how many texts [outputs] bear on each output."""
        if self.targets.ndim == 1:
            return torch.bincount(self.targets, minlength=self.outputs)
        return self.targets.count_nonzero(dim=0)


@torch.no_grad()
def fit_prototypes(
    examples: Examples,
    names: Tensor | None = None,
    *,
    name_weight: float = EXAMPLES_PER_NAME,
    mean: Tensor | None = None,
    shrinkage: float = USUAL_SHRINKAGE,
    fewest_examples: int = 1,
) -> PrototypeFit:
    """Returns the prototypes of some examples, of which there may be none if `mean` is given.

    An output's prototype is the sum of the texts' unit vectors, each times its target. For 0/1 marks that is the
    direction of the label's mean. For a standardised number it points from the low texts to the high ones.

    Args:
        examples: The texts and their targets.
        names: The unit vectors [outputs, dim] of the labels' names, which are added to the sums.
        name_weight: How many examples a name counts as.
        mean: The point [dim] from which directions are taken. By default, it is the texts' mean.
        shrinkage: As in `whitening_matrix`.
        fewest_examples: The texts of an output that has fewer are left out of its prototype.
    """
    vectors = examples.vectors
    if mean is None:
        mean = weighted_mean(vectors, examples.row_weights)
    weights = examples.weights()
    units = unit_deviations(vectors, mean)
    sums = examples.sums(weights[:, None] * units)
    residuals = units - _fitted_units(examples, weights, sums)
    whitening = whitening_matrix(weights[:, None].sqrt() * residuals, shrinkage)
    if len(vectors):
        # The model expects whitened vectors to have a length of about 1.
        sample = vectors[:: 1 + len(vectors) // _TEXTS_TO_MEASURE_LENGTH]
        whitening /= ((sample - mean) @ whitening).square().sum(dim=1).mean().sqrt().clamp(min=1e-6)

    sums[examples.counts() < fewest_examples] = 0
    if names is not None:
        sums += name_weight * names
    return PrototypeFit(mean, whitening, F.normalize(sums @ whitening, dim=1))


def _fitted_units(examples: Examples, weights: Tensor, sums: Tensor) -> Tensor | float:
    """Returns the least-squares fit [texts, dim] of the unit vectors to the targets. For a class, that is its mean."""
    targets = examples.targets
    if targets.ndim == 1:
        return (sums / examples.sums(weights[:, None]).clamp(min=_PENALTY))[targets]
    if examples.outputs > _MOST_OUTPUTS_SOLVED:
        return 0.0
    gram = (targets.T @ (weights[:, None] * targets)).double() + _PENALTY * torch.eye(examples.outputs)
    return targets @ torch.linalg.solve(gram, sums.double()).float()
