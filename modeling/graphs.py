"""Batches of weighted graphs, stored densely or as a band around the diagonal."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F


def cluster_windows(x: Tensor, stride: int, dim: int = 1) -> Tensor:
    """Cuts axis `dim`, of n nodes, into ceil(n / stride) zero-padded windows of 2 * stride, on a new last axis."""
    padding = -x.shape[dim] % stride + stride
    return F.pad(x, (0, 0) * (x.ndim - 1 - dim) + (0, padding)).unfold(dim, 2 * stride, stride)


class Graph(ABC):
    """A batch of adjacency matrices A. Row i of `weights` [batch, n, entries] holds the stored entries of A's row i."""

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights

    @abstractmethod
    def diagonal(self) -> Tensor:
        """Returns booleans that broadcast to `weights`, and are true at the entries A[i, i]."""

    @abstractmethod
    def at_columns(self, values: Tensor) -> Tensor:
        """Returns values [batch, n] at each entry's column, in a shape that broadcasts to `weights`."""

    @abstractmethod
    def propagate(self, x: Tensor) -> Tensor:
        """Returns A x, for x [batch, n, dim]."""

    @abstractmethod
    def pooled(self, stride: int) -> Self:
        """Returns S^T A S, where S assigns the nodes to their `cluster_windows`."""

    def dense(self) -> Tensor:
        """Returns A as [batch, n, n]."""
        batch, nodes, _ = self.weights.shape
        identity = torch.eye(nodes, dtype=self.weights.dtype, device=self.weights.device)
        with torch.autocast(identity.device.type, enabled=False):
            return self.propagate(identity.expand(batch, -1, -1))

    def normalized(self) -> Self:
        """Returns D^-1/2 B D^-1/2, where B is A with its diagonal set to 1 and D holds B's row sums."""
        weights = self.weights.masked_fill(self.diagonal(), 1)
        scale = weights.sum(dim=-1).rsqrt()
        return type(self)(scale[:, :, None] * weights * self.at_columns(scale))


class DenseGraph(Graph):
    """Stores every entry: weights[b, i, j] is A[i, j]."""

    def diagonal(self) -> Tensor:
        return torch.eye(self.weights.shape[1], dtype=torch.bool, device=self.weights.device)

    def at_columns(self, values: Tensor) -> Tensor:
        return values[:, None, :]

    def propagate(self, x: Tensor) -> Tensor:
        return self.weights.to(x.dtype) @ x

    def pooled(self, stride: int) -> Self:
        rows = cluster_windows(self.weights, stride, dim=1).sum(dim=-1)
        return type(self)(cluster_windows(rows, stride, dim=2).sum(dim=-1))


class BandGraph(Graph):
    """Stores the entries near the diagonal: weights[b, i, reach + o] is A[i, i + o].

    A chain stays a band when it is pooled, so memory is linear in n.
    """

    @property
    def reach(self) -> int:
        return self.weights.shape[2] // 2

    def _offsets(self, reach: int) -> Tensor:
        return torch.arange(-reach, reach + 1, device=self.weights.device)

    def diagonal(self) -> Tensor:
        return self._offsets(self.reach) == 0

    def at_columns(self, values: Tensor) -> Tensor:
        return F.pad(values, (self.reach, self.reach)).unfold(1, 2 * self.reach + 1, 1)

    def propagate(self, x: Tensor) -> Tensor:
        neighbours = F.pad(x, (0, 0, self.reach, self.reach)).unfold(1, 2 * self.reach + 1, 1)
        return (neighbours * self.weights.to(x.dtype)[:, :, None, :]).sum(dim=-1)

    def pooled(self, stride: int) -> Self:
        # Entry o of a cluster's member a points at node a + o, counted from the cluster's start.
        columns = self._offsets(self.reach)[:, None] + torch.arange(2 * stride, device=self.weights.device)
        offsets = self._offsets((self.reach + 2 * stride - 1) // stride)
        starts = offsets[:, None, None] * stride
        lands_in_cluster = (columns >= starts) & (columns < starts + 2 * stride)  # [new entries, entries, members]
        members = cluster_windows(self.weights, stride)[:, :, None]
        # A cluster numbered -1 would overlap the first nodes, but there is none.
        exists = torch.arange(members.shape[1], device=offsets.device)[:, None] + offsets >= 0
        return type(self)((members * lands_in_cluster).sum(dim=(-2, -1)) * exists)
