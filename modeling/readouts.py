"""Ways to turn a set of vectors into one."""

import math

import torch
from torch import Tensor

_STD_EPSILON = 1e-5


def readout_size(kind: str, size: int) -> int:
    """Returns the width of `read_out`'s result for vectors of width `size`."""
    return 12 * size if kind == "pna" else size


def read_out(x: Tensor, mask: Tensor, kind: str) -> Tensor:
    """Returns one vector [batch, readout_size] of x [batch, n, dim], whose boolean mask is [batch, n]."""
    if kind == "cls":
        return x[torch.arange(x.shape[0], device=x.device), mask.int().argmax(dim=1)]
    if kind == "last":
        return x[torch.arange(x.shape[0], device=x.device), mask.int().cumsum(dim=1).argmax(dim=1)]
    if kind == "sum":
        return x.masked_fill(~mask[:, :, None], 0).sum(dim=1)
    if kind == "max":
        largest = x.masked_fill(~mask[:, :, None], -math.inf).amax(dim=1)
        return largest.masked_fill(~mask.any(dim=1, keepdim=True), 0)

    count = mask.sum(dim=1, keepdim=True).clamp(min=1)
    # Sum in at least float32, where a long text cannot overflow.
    precise = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = (read_out(precise, mask, "sum") / count).to(x.dtype)
    if kind == "mean":
        return mean
    std = (read_out((x - mean[:, None]).square(), mask, "mean") + _STD_EPSILON).sqrt()
    if kind == "std":
        return std
    # Principal neighbourhood aggregation (Corso et al., 2020): four aggregators under three scalers.
    joined = torch.cat([mean, -read_out(-x, mask, "max"), read_out(x, mask, "max"), std], dim=-1)
    scale = count.to(precise.dtype).log1p().to(joined.dtype)
    return torch.cat([joined, joined * scale, joined / scale], dim=-1)
