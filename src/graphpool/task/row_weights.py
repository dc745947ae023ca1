"""Sums over rows, in which a row of weight 3 counts as three rows. Without weights, each row counts once."""

import torch
from torch import Tensor


def weighted_count(rows: int, row_weights: Tensor | None) -> float:
    """Returns what so many rows count for together."""
    return rows if row_weights is None else float(row_weights.sum())


def weighted_sum(values: Tensor, row_weights: Tensor | None) -> Tensor:
    """Returns the sum [...] of values [rows, ...] under row_weights [rows]."""
    if row_weights is None:
        return values.sum(dim=0)
    return torch.tensordot(row_weights.to(values), values, dims=1)


def weighted_mean(values: Tensor, row_weights: Tensor | None) -> Tensor:
    """Returns the mean [...] of values [rows, ...] under row_weights [rows]."""
    if row_weights is None:
        return values.mean(dim=0)
    return weighted_sum(values, row_weights) / weighted_count(len(values), row_weights)
