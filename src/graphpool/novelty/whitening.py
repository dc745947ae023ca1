"""Rescaling vectors so that the directions in which like texts differ count for less."""

import torch
from torch import Tensor
from torch.nn import functional as F

# By default, the covariance moves this far towards a multiple of the identity, as few texts estimate it badly.
USUAL_SHRINKAGE = 0.8


def unit_deviations(vectors: Tensor, mean: Tensor) -> Tensor:
    """Returns vectors [texts, dim] less their mean [dim], each scaled to length 1."""
    return F.normalize(vectors - mean, dim=1)


def whitening_matrix(residuals: Tensor, shrinkage: float = USUAL_SHRINKAGE) -> Tensor:
    """Returns W [dim, dim] with W^T C W = I, where C is the shrunk covariance of residuals [texts, dim].

    A residual is what is left of a text's unit vector when its label or cluster is accounted for.
    """
    covariance = (residuals.T @ residuals).double()
    # Only the proportions matter. Without any residual, the result is a multiple of the identity.
    covariance /= covariance.diagonal().mean().clamp(min=1e-6)
    shrunk = (1 - shrinkage) * covariance + shrinkage * torch.eye(len(covariance))
    # With C = L L^T, the transposed inverse of L whitens.
    lower = torch.linalg.cholesky(shrunk)
    identity = torch.eye(len(lower), dtype=lower.dtype)
    return torch.linalg.solve_triangular(lower, identity, upper=False).T.float().contiguous()
