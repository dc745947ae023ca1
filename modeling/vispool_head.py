"""VISPool's graph: from token vectors to one vector a text."""

import torch
from torch import Tensor, nn

from ..configuration.configuration_vispool import VISPoolConfig
from .edge_weights import weigh_edges
from .graph_layers import GraphConvolution
from .graphs import DenseGraph
from .readouts import read_out
from .visibility import visibility_graph


class VISPoolHead(nn.Module):
    """Runs two graph convolutions over the tokens' visibility graph, and then a readout."""

    def __init__(self, config: VISPoolConfig, in_size: int) -> None:
        super().__init__()
        self.config = config
        last_size = config.graph_hidden_size // 2
        self.out_size = last_size + (in_size if config.skip_connection else 0)
        self.layers = nn.ModuleList(
            [
                GraphConvolution(config, in_size, config.graph_hidden_size),
                GraphConvolution(config, config.graph_hidden_size, last_size),
            ]
        )

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Returns one vector a text [batch, out_size], and the edge weights [batch, n, n].

        tokens are [batch, n, dim], and their boolean mask is [batch, n].
        """
        config = self.config
        edges = visibility_graph(tokens, mask, config.criterion, config.penetrable_limit, config.directed)
        weights = weigh_edges(edges, tokens, mask, config.edge_weight)
        graph = DenseGraph(weights)
        if config.normalization == "symmetric":
            graph = graph.normalized()
        nodes = tokens.masked_fill(~mask[:, :, None], 0)
        for layer in self.layers:
            nodes = layer(nodes, graph)
        pooled = read_out(nodes, mask, config.readout)
        if config.skip_connection:
            pooled = torch.cat([pooled, read_out(tokens, mask, config.readout)], dim=-1)
        return pooled, weights
