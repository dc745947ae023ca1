"""The head of a blend: the model's graph beside terms that are linear in the text."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..configuration.configuration_graphpool import BlendShape, GraphpoolConfig
from .label_attention import LabelAttention
from .token_terms import NGrams, Tokens, mean_embedding_shares


class Standardize(nn.Module):
    """(x - mean) / deviation, with the training texts' statistics."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        """x [..., size]."""
        return ((x - self.mean) / self.deviation).to(self.mean.dtype)


class BlendHead(nn.Module):
    """Joins [graph, label attention, layer means, mean embedding, n-grams]. The classifier holds their weights.

    A node, which is a chunk or a token, is [its vector in each layer that is read, its tokens, its share of the mean
    embedding, its share of the n-gram term].
    """

    def __init__(self, shape: BlendShape, build_graph: Callable[[int], Any], encoder: Any) -> None:
        super().__init__()
        self.shape, self.hidden_size = shape, encoder.config.hidden_size
        node_size = len(shape.node_layers) * self.hidden_size
        embedding_size = encoder.get_input_embeddings().weight.shape[1] if shape.embeddings else 0
        self.node_scale = Standardize(node_size)
        self.graph = build_graph(node_size)
        self.attention = LabelAttention(node_size, shape.outputs) if shape.attention else None
        self.mean_scale = Standardize(len(shape.mean_layers) * self.hidden_size + embedding_size)
        self.ngrams = NGrams(shape.buckets, shape.ngram_rows, shape.outputs) if shape.buckets else None
        scored_terms = bool(self.attention) + bool(self.ngrams)
        self.out_size = self.graph.out_size + len(self.mean_scale.mean) + scored_terms * shape.outputs

    def forward(self, nodes: Tensor | Tokens, *arguments: Any) -> Any:
        """nodes [batch, n, width], their boolean mask [batch, n], and the graph's other arguments -> `join`.

        Given `Tokens` and the input embeddings instead, this is `token_shares`: PEFT passes on only calls of forward.
        """
        if isinstance(nodes, Tokens):
            return self.token_shares(nodes, *arguments)
        mask, *others = arguments
        nodes = nodes.masked_fill(~mask[:, :, None], 0)
        read = self.shape.layers
        end = len(read) * self.hidden_size
        layers, sizes, shares = nodes[..., :end].unflatten(-1, (len(read), -1)), nodes[..., end], nodes[..., end + 1 :]
        weights = sizes / sizes.sum(dim=1, keepdim=True).clamp(min=1)
        means = (weights[:, :, None, None] * layers[:, :, [read.index(layer) for layer in self.shape.mean_layers]]).sum(
            dim=1
        )
        upper = layers[:, :, [read.index(layer) for layer in self.shape.node_layers]].flatten(2)
        return self.join(upper, sizes, mask, means.flatten(1), shares.sum(dim=1), *others)

    @torch.compiler.disable
    def token_shares(self, tokens: Tokens, embeddings: nn.Module) -> Tensor:
        """The last part of each node: [nodes, width]."""
        shares = [self.mean_scale.mean.new_zeros(len(tokens.starts), 0)]
        shares += [mean_embedding_shares(tokens, embeddings)] if self.shape.embeddings else []
        return torch.cat(shares + ([self.ngrams(tokens)] if self.ngrams else []), dim=1)

    def join(
        self, nodes: Tensor, sizes: Tensor, mask: Tensor, means: Tensor, shares: Tensor, *others: Any
    ) -> tuple[Tensor, Any]:
        """The joined terms [batch, out_size], and what the graph gives beside its vector.

        nodes are [batch, n, dim], sizes and mask [batch, n], and the layer means and summed shares [batch, dim].
        """
        nodes = self.node_scale(nodes)
        pooled, details = self.graph(nodes, mask, *others)
        attended = [self.attention(nodes, sizes, mask)] if self.attention else []
        linear, end = torch.cat([means, shares], dim=1), len(self.mean_scale.mean)
        terms = [pooled, *attended, self.mean_scale(linear[:, :end]), linear[:, end:]]
        return torch.cat([term.to(nodes.dtype) for term in terms], dim=1), details


def build_head(config: GraphpoolConfig, build_graph: Callable[[int], Any], encoder: Any) -> Any:
    """The graph on the encoder's last layer, or the blend that the config describes."""
    shape = config.blend_shape
    return BlendHead(shape, build_graph, encoder) if shape else build_graph(encoder.config.hidden_size)
