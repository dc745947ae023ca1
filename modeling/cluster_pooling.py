"""HiPool's layer: pool overlapping clusters, attend outside each, and convolve."""

import torch
from torch import Tensor, nn

from ..configuration.configuration_hipool import HiPoolConfig
from .graph_layers import GraphConvolution
from .graphs import Graph, cluster_windows

# Attention scores are computed this many at a time for each document.
_SCORES_PER_BLOCK = 1 << 21


class CrossClusterAttention(nn.Module):
    """Computes softmax(G W H^T / sqrt(d)) H, where each cluster in G sees the nodes in H that lie outside it.

    The kind "linear" has no softmax and no scale.
    """

    def __init__(self, config: HiPoolConfig, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size, size))
        self.stride = config.pool_stride
        self.use_softmax = config.cross_attention == "softmax"

    def forward(self, clusters: Tensor, nodes: Tensor, mask: Tensor) -> Tensor:
        """Returns what clusters [batch, m, dim] read of nodes [batch, n, dim] with mask [batch, n]: [batch, m, dim]."""
        rows = max(1, _SCORES_PER_BLOCK // nodes.shape[1])
        if clusters.shape[1] <= rows:
            return self.weigh(clusters, nodes, mask) @ nodes
        blocks = clusters.split(rows, dim=1)
        return torch.cat([self.weigh(block, nodes, mask, i * rows) @ nodes for i, block in enumerate(blocks)], dim=1)

    def weigh(self, clusters: Tensor, nodes: Tensor, mask: Tensor, first: int = 0) -> Tensor:
        """Returns the attention [batch, m, n] of the m clusters that start with cluster number `first`."""
        starts = torch.arange(first, first + clusters.shape[1], device=mask.device)[:, None] * self.stride
        position = torch.arange(nodes.shape[1], device=mask.device)
        hidden = ((position >= starts) & (position < starts + 2 * self.stride)) | ~mask[:, None, :]
        queries = clusters @ self.weight
        if not self.use_softmax:
            return (queries @ nodes.mT).masked_fill(hidden, 0)
        scores = (queries * nodes.shape[2] ** -0.5) @ nodes.mT
        # A finite floor: a cluster with no outside node gets zeros, where -inf would give NaN.
        return scores.masked_fill(hidden, torch.finfo(scores.dtype).min).softmax(dim=-1).masked_fill(hidden, 0)


class ClusterPooling(nn.Module):
    """Turns nodes H with adjacency A into about 1 / stride as many. S assigns the nodes to overlapping clusters.

    G = S^T H,   G += attention(G, H),   A' = S^T A S,   H' = convolution(G, normalized A')
    """

    def __init__(self, config: HiPoolConfig, in_size: int) -> None:
        super().__init__()
        self.stride = config.pool_stride
        self.attention = None if config.cross_attention == "none" else CrossClusterAttention(config, in_size)
        self.convolution = GraphConvolution(config, in_size, config.graph_hidden_size)

    def forward(
        self, nodes: Tensor, mask: Tensor, graph: Graph, output_attention: bool = False
    ) -> tuple[Tensor, Tensor, Graph, Tensor | None]:
        """Returns the clusters' vectors, mask, graph and, on request, attention.

        nodes are [batch, n, dim], and their boolean mask is [batch, n].
        """
        nodes = nodes.masked_fill(~mask[:, :, None], 0)
        clusters = cluster_windows(nodes, self.stride).sum(dim=-1)
        attention = None
        if self.attention is not None:
            if output_attention:
                attention = self.attention.weigh(clusters, nodes, mask) * mask[:, :: self.stride, None]
            clusters = clusters + self.attention(clusters, nodes, mask)
        graph = graph.pooled(self.stride)
        return self.convolution(clusters, graph.normalized()), mask[:, :: self.stride], graph, attention
