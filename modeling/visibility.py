"""The vector visibility graph of a batch of series, in O(K n^2) on the tensor's own device."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from ..configuration.errors import GraphpoolError

# A point exactly on the line of sight blocks it. So that rounding cannot decide such a tie, a point also blocks when it
# is below the line by at most this many times the float type's epsilon, relative to the vectors' lengths.
_TIE_ROUNDINGS = 4
# On a CPU the rows are taken in blocks, which skips most of the unused triangle and keeps the work in the cache.
_CPU_BLOCK = 32


def visibility_graph(
    x: Tensor,
    mask: Tensor | None = None,
    criterion: str = "natural",
    penetrable_limit: int = 0,
    directed: bool = False,
) -> Tensor:
    """Joins the pairs of vectors in a series that can see each other.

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
        The adjacency matrices as booleans [batch, n, n], without self-loops.

    Example:
        series = torch.tensor([[[3.0], [1.0], [2.0], [4.0]]])
        graphpool.visibility_graph(series)[0, 0]  # The first point sees the other three.
    """
    _check_arguments(x, mask, criterion, penetrable_limit)
    if x.numel() == 0:
        return x.new_zeros(x.shape[0], x.shape[1], x.shape[1], dtype=torch.bool)
    real = None if mask is None else mask.bool()
    with torch.autocast(x.device.type, enabled=False):
        x = x.detach().to(torch.promote_types(x.dtype, torch.float32))
        seen = _lower_triangle(x, real, criterion, rank=min(penetrable_limit + 1, x.shape[1]))
    if real is not None:
        seen = seen & real[:, :, None] & real[:, None, :]
    sees = seen.mT.contiguous()
    return sees if directed else sees | seen


def _check_arguments(x: Tensor, mask: Tensor | None, criterion: str, penetrable_limit: int) -> None:
    if x.ndim != 3:
        raise GraphpoolError(f"x must be [batch, n, dim], not {list(x.shape)}. For one series, pass x[None].")
    if mask is not None and mask.shape != x.shape[:2]:
        raise GraphpoolError(f"mask must be [batch, n] = {list(x.shape[:2])}, not {list(mask.shape)}.")
    if criterion not in ("natural", "horizontal"):
        raise GraphpoolError(f"criterion must be 'natural' or 'horizontal', not {criterion!r}.")
    if not isinstance(penetrable_limit, int) or penetrable_limit < 0:
        raise GraphpoolError(f"penetrable_limit must be a whole number of at least 0, not {penetrable_limit!r}.")


def _on_eager_cpu(x: Tensor) -> bool:
    """Says whether loops of small steps pay. An accelerator, the compiler and an export want a few large ones."""
    return x.device.type == "cpu" and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def _lower_triangle(x: Tensor, real: Tensor | None, criterion: str, rank: int) -> Tensor:
    """Returns booleans [batch, j, i] that say whether i sees a later j, for x [batch, n, dim] and real [batch, n].

    Call the criterion's left side a height and its right side a target. Then i sees j when j's target exceeds the
    rank-th largest height between them. Both are kept multiplied by |x_i|, which saves a division.
    """
    batch, length, _ = x.shape
    blocks = list(pairwise([*range(0, length, _CPU_BLOCK), length])) if _on_eager_cpu(x) else [(0, length)]
    grams = [x[:, start:end] @ x[:, :end].mT for start, end in blocks]
    own = torch.cat([gram.diagonal(start, 1, 2) for gram, (start, _) in zip(grams, blocks, strict=True)], dim=1)
    norms = own.sqrt() if real is None else own.sqrt().masked_fill(~real, 0)
    tie = _TIE_ROUNDINGS * torch.finfo(x.dtype).eps * norms.amax(dim=1, keepdim=True) * norms
    time = (torch.ones_like(own[:1]) if real is None else real.to(x.dtype)).cumsum(dim=1)

    seen = x.new_zeros(batch, length, length, dtype=torch.bool)
    largest = x.new_full((rank, batch, length), -math.inf)
    for gram, (start, end) in zip(grams, blocks, strict=True):
        if criterion == "natural":
            elapsed = time[:, start:end, None] - time[:, None, :end]
            rise = gram.sub_(own[:, None, :end])
            targets = rise / elapsed
            heights = rise.add_(tie[:, None, :end]).div_(elapsed)
        else:
            targets = torch.minimum(gram, own[:, None, :end])
            heights = gram.add_(tie[:, None, :end])
        not_later = torch.ones(end - start, end - start, dtype=torch.bool, device=x.device).triu()
        # An export would miss a change made through a view.
        (heights[:, :, start:] if start else heights).masked_fill_(not_later, -math.inf)
        if real is not None:
            heights.masked_fill_(~real[:, start:end, None], -math.inf)
        seen[:, start:end, :end] = targets > _thresholds(heights, largest[:, :, :end])
    return seen.tril_(-1)


def _thresholds(heights: Tensor, largest: Tensor) -> Tensor:
    """Returns, as [batch, j, i], the rank-th largest of heights [batch, j, i] above each row j.

    largest [rank, batch, i] carries the largest heights from block to block. The r-th largest so far is the running
    maximum of min(height, the (r-1)-th largest before it).
    """
    heights = heights.transpose(0, 1)
    threshold = heights
    for rank, carried in enumerate(largest):
        running = torch.cat([carried[None], torch.minimum(heights, threshold) if rank else heights])
        if _on_eager_cpu(heights):
            # Several times as fast as cummax, which walks one column at a time.
            for above, row in pairwise(running.unbind()):
                row.clamp_min_(above)
        else:
            running = running.cummax(dim=0).values
        carried.copy_(running[-1])
        threshold = running[:-1]
    return threshold.transpose(0, 1)
