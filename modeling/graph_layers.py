"""Layers that mix each node with its neighbours and keep every node."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration.configuration_graphpool import GraphpoolConfig
from .graphs import Graph


class GraphConvolution(nn.Module):
    """Computes dropout(ReLU(LayerNorm(A H W + b))), after Kipf and Welling (2017)."""

    def __init__(self, config: GraphpoolConfig, in_size: int, out_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_size, in_size))
        self.bias = nn.Parameter(torch.empty(out_size))
        self.norm = nn.LayerNorm(out_size) if config.layer_norm else nn.Identity()
        self.dropout = nn.Dropout(config.graph_dropout)

    def forward(self, nodes: Tensor, graph: Graph) -> Tensor:
        """Maps nodes [batch, n, in_size] to [batch, n, out_size]."""
        mixed = self.mix(F.linear(nodes, self.weight), graph)
        return self.dropout(F.relu(self.norm(mixed + self.bias)))

    def mix(self, projected: Tensor, graph: Graph) -> Tensor:
        """Returns each node's weighted sum of its neighbours in projected [batch, n, out_size]."""
        return graph.propagate(projected)


class GraphAttention(GraphConvolution):
    """Learns A, with one attention head over the edges and self-loops, after Velickovic et al. (2018)."""

    def __init__(self, config: GraphpoolConfig, in_size: int, out_size: int) -> None:
        super().__init__(config, in_size, out_size)
        self.attention = nn.Parameter(torch.empty(2, out_size))

    def mix(self, projected: Tensor, graph: Graph) -> Tensor:
        reader, source = F.linear(projected, self.attention).unbind(dim=-1)
        scores = F.leaky_relu(reader[:, :, None] + graph.at_columns(source), negative_slope=0.2)
        joined = (graph.weights != 0) | graph.diagonal()
        return type(graph)(scores.masked_fill(~joined, -math.inf).softmax(dim=-1)).propagate(projected)
