"""HiPool's graph: from chunk vectors to one vector a document."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..configuration.configuration_hipool import HiPoolConfig
from .chunk_graphs import chunk_graph
from .cluster_pooling import ClusterPooling
from .graph_layers import GraphAttention, GraphConvolution
from .graphs import Graph
from .length_groups import group_by_length, ungroup
from .readouts import read_out, readout_size
from .sequence_layers import ChunkConvolution, ChunkTransformer

# A batch with more padded nodes than this is pooled in groups of similar length.
_NODE_BUDGET = 4096


class Level(NamedTuple):
    """Holds the chunks, or what one layer made of them."""

    nodes: Tensor  # [batch, n, dim]
    mask: Tensor  # [batch, n]
    graph: Graph | None
    attention: Tensor | None = None  # [batch, n, nodes of the level below]


def _build_layer(config: HiPoolConfig, in_size: int, first: bool) -> nn.Module:
    match config.hierarchy:
        case "hipool":
            return ClusterPooling(config, in_size)
        case "gcn":
            return GraphConvolution(config, in_size, config.graph_hidden_size)
        case "gat":
            return GraphAttention(config, in_size, config.graph_hidden_size)
        case "cnn":
            return ChunkConvolution(config, in_size)
    return ChunkTransformer(config, in_size, first)


class HiPoolHead(nn.Module):
    """Runs the layers of the configured hierarchy, and then a readout."""

    def __init__(self, config: HiPoolConfig, in_size: int) -> None:
        super().__init__()
        self.config = config
        depth = 0 if config.hierarchy == "none" else config.num_graph_layers
        sizes = [in_size] + [config.graph_hidden_size] * depth
        self.layers = nn.ModuleList(_build_layer(config, sizes[index], first=index == 0) for index in range(depth))
        self.out_size = readout_size(config.readout, sizes[-1]) + (in_size if config.skip_connection else 0)

    def forward(self, chunks: Tensor, mask: Tensor, output_levels: bool = False) -> tuple[Tensor, list[Level]]:
        """Returns one vector a document [batch, out_size], and on request each level.

        chunks are [batch, n, dim], and their boolean mask [batch, n] has the real ones first.
        """
        if output_levels or mask.numel() <= _NODE_BUDGET:
            return self._pool(chunks, mask, output_levels)
        counts = mask.sum(dim=1).tolist()
        groups = group_by_length(counts, _NODE_BUDGET)
        pooled = []
        for rows in groups:
            longest = counts[rows[0]]
            vectors, _ = self._pool(chunks[rows, :longest], mask[rows, :longest])
            pooled.append(vectors)
        return ungroup(torch.cat(pooled), groups), []

    def _pool(self, nodes: Tensor, mask: Tensor, output_levels: bool = False) -> tuple[Tensor, list[Level]]:
        hierarchy = self.config.hierarchy
        nodes = nodes.masked_fill(~mask[:, :, None], 0)
        graph = chunk_graph(nodes, mask, self.config.adjacency) if hierarchy in ("hipool", "gcn", "gat") else None
        levels = [Level(nodes, mask, graph)]
        for layer in self.layers:
            attention = None
            if graph is None:
                nodes = layer(nodes, mask)
            elif hierarchy == "hipool":
                nodes, mask, graph, attention = layer(nodes, mask, graph, output_levels)
            else:
                nodes = layer(nodes, graph.normalized() if hierarchy == "gcn" else graph)
            levels.append(Level(nodes, mask, graph, attention))
        pooled = read_out(nodes, mask, self.config.readout)
        if self.config.skip_connection:
            pooled = torch.cat([pooled, read_out(levels[0].nodes, levels[0].mask, "mean")], dim=-1)
        return pooled, levels if output_levels else []
