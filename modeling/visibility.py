"""The vector visibility graph of a batch of series, in O(K n^2) on the tensor's own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..configuration.errors import GraphpoolError

# A point this many roundings below the line of sight still blocks it, so that ties block however they round.
_TIE_ROUNDINGS = 4


def visibility_graph(
    x: Tensor,
    mask: Tensor | None = None,
    criterion: str = "natural",
    penetrable_limit: int = 0,
    directed: bool = False,
) -> Tensor:
    """Join the pairs of vectors that can see each other.

    Row i looks at the projections p_k = <x_i, x_k> / |x_i|. For i < k < j, point k blocks the pair (i, j) when

        natural:     (p_k - p_i) / (k - i) >= (p_j - p_i) / (j - i)
        horizontal:  p_k >= min(p_i, p_j)

    Args:
        x: [batch, n, dim] vectors.
        mask: [batch, n], zero at the positions that are not in the series.
        criterion: "natural" or "horizontal".
        penetrable_limit: A pair is an edge when at most this many points block it.
        directed: Keep only the entries [i, j] with i < j.

    Returns:
        [batch, n, n] booleans, without self-loops.
    """
    _check_arguments(x, mask, criterion, penetrable_limit)
    real = x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
    if x.numel() == 0:
        return real.new_zeros(*real.shape, real.shape[1])

    with torch.autocast(x.device.type, enabled=False):
        # Square matrices here are [batch, seen j, viewer i], so that a step over j reads contiguous memory.
        targets, heights = _sight_lines(x.detach().to(torch.promote_types(x.dtype, torch.float32)), real, criterion)
        rank = min(penetrable_limit + 1, x.shape[1])
        # cummax is slow on a CPU, while a loop of small steps is slow everywhere else.
        on_cpu = x.device.type == "cpu" and not torch.compiler.is_compiling()
        visible = (_exceeds_by_sweep if on_cpu else _exceeds_by_scans)(targets, heights, rank)

    visible &= real[:, :, None]
    visible &= real[:, None, :]
    return visible.mT.contiguous() if directed else visible | visible.mT


def _check_arguments(x: Tensor, mask: Tensor | None, criterion: str, penetrable_limit: int) -> None:
    if x.ndim != 3:
        raise GraphpoolError(f"x must be [batch, n, dim], not {list(x.shape)}. For one series, pass x[None].")
    if mask is not None and mask.shape != x.shape[:2]:
        raise GraphpoolError(f"mask must be [batch, n] = {list(x.shape[:2])}, not {list(mask.shape)}.")
    if criterion not in ("natural", "horizontal"):
        raise GraphpoolError(f"criterion must be 'natural' or 'horizontal', not {criterion!r}.")
    if not isinstance(penetrable_limit, int) or penetrable_limit < 0:
        raise GraphpoolError(f"penetrable_limit must be a whole number of at least 0, not {penetrable_limit!r}.")


def _sight_lines(x: Tensor, real: Tensor, criterion: str) -> tuple[Tensor, Tensor]:
    """The right and the left sides of the criterion, each [batch, j, i], for x [batch, n, dim], real [batch, n]."""
    gram = x @ x.mT
    norms = gram.diagonal(dim1=1, dim2=2).sqrt().masked_fill(~real, 0)
    projections = gram.div_(norms.masked_fill(norms == 0, 1)[:, None, :])
    own = projections.diagonal(dim1=1, dim2=2).clone()[:, None, :]
    tie = _TIE_ROUNDINGS * torch.finfo(x.dtype).eps * norms.amax(dim=1)[:, None, None]

    if criterion == "natural":
        time = real.cumsum(dim=1).to(x.dtype)
        elapsed = time[:, :, None] - time[:, None, :]
        rise = projections.sub_(own)
        targets = rise / elapsed
        heights = rise.add_(tie).div_(elapsed)
    else:
        targets = torch.minimum(projections, own)
        heights = projections.add_(tie)
    return targets, heights.masked_fill_(~real[:, :, None], -math.inf)


def _exceeds_by_scans(targets: Tensor, heights: Tensor, rank: int) -> Tensor:
    """Where targets[j, i], for j > i, exceeds the rank-th largest of heights[i + 1 : j, i]. All are [batch, j, i]."""
    later = torch.ones(targets.shape[1:], dtype=torch.bool, device=targets.device).tril(-1)
    heights = heights.masked_fill(~later, -math.inf)
    threshold = torch.full_like(heights, math.inf)
    for _ in range(rank):
        running = torch.minimum(heights, threshold).cummax(dim=1).values
        threshold = F.pad(running, (0, 0, 1, 0), value=-math.inf)[:, :-1]
    return (targets > threshold) & later


def _exceeds_by_sweep(targets: Tensor, heights: Tensor, rank: int) -> Tensor:
    """The same as `_exceeds_by_scans`, keeping each viewer's `rank` largest heights while j advances."""
    batch, length, _ = targets.shape
    visible = torch.zeros_like(targets, dtype=torch.bool)
    largest = heights.new_full((rank + 1, batch, length), -math.inf)
    largest[0] = math.inf
    for j in range(1, length):
        viewers = largest[:, :, :j]
        torch.gt(targets[:, j, :j], viewers[rank], out=visible[:, j, :j])
        viewers[1:].clamp_(min=torch.minimum(viewers[:-1], heights[:, j, :j]))
    return visible
