"""Weights for the edges of a visibility graph."""

import torch
from torch import Tensor
from torch.nn import functional as F


def weigh_edges(edges: Tensor, x: Tensor, mask: Tensor, kind: str) -> Tensor:
    """Returns float weights [batch, n, n], without gradient, for boolean edges [batch, n, n].

    The edges join the vectors x [batch, n, dim], whose boolean mask is [batch, n].
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    if kind == "none":
        return edges.to(dtype)
    x = x.detach().to(dtype)
    with torch.autocast(x.device.type, enabled=False):
        if kind == "cosine":
            directions = F.normalize(x, dim=-1)
            weights = (directions @ directions.mT).clamp(min=0)
        elif kind == "distance":
            # Not cdist, which an older torch cannot export.
            squares = x.square().sum(dim=-1, keepdim=True)
            weights = (squares + squares.mT - 2 * x @ x.mT).clamp(min=0).sqrt()
        else:
            time = mask.to(dtype).cumsum(dim=1)
            weights = (time[:, :, None] - time[:, None, :]).abs().reciprocal()
    return weights.masked_fill(~edges, 0)
