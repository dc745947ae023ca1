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
        self.graph = build_graph(node_size) if node_size else None
        self.attention = LabelAttention(node_size, shape.outputs) if shape.attention else None
        self.mean_scale = Standardize(len(shape.mean_layers) * self.hidden_size + embedding_size)
        self.ngrams = NGrams(shape.buckets, shape.ngram_rows, shape.outputs) if shape.buckets else None
        scored_terms = bool(self.attention) + bool(self.ngrams)
        graph_size = self.graph.out_size if self.graph else 0
        self.out_size = graph_size + len(self.mean_scale.mean) + scored_terms * shape.outputs
        if shape.fast_path:
            # From a text's summed `token_shares` to logits. Training leaves these as they are.
            width = embedding_size + bool(self.ngrams) * shape.outputs
            self.register_buffer("fast_weight", torch.zeros(shape.outputs, width))
            self.register_buffer("fast_bias", torch.zeros(shape.outputs))

    def forward(self, nodes: Tensor | Tokens, *arguments: Any) -> Any:
        """nodes [batch, n, width], their boolean mask [batch, n], and the graph's other arguments -> `join`.

        Given `Tokens` and the input embeddings instead, this is `token_shares`: PEFT passes on only calls of forward.
        """
        if isinstance(nodes, Tokens):
            return self.token_shares(nodes, *arguments)
        mask, *others = arguments
        nodes = nodes.masked_fill(~mask[:, :, None], 0)
        size, read = self.hidden_size, self.shape.layers
        layers = {layer: nodes[:, :, index * size : (index + 1) * size] for index, layer in enumerate(read)}
        sizes, shares = nodes[:, :, len(read) * size], nodes[:, :, len(read) * size + 1 :]
        weights = (sizes / sizes.sum(dim=1, keepdim=True).clamp(min=1))[:, :, None]
        means = [(weights * layers[layer]).sum(dim=1) for layer in self.shape.mean_layers]
        upper = torch.cat([layers[layer] for layer in self.shape.node_layers], dim=-1) if self.graph else None
        return self.join(upper, sizes, mask, torch.cat([*means, shares.sum(dim=1)], dim=1), *others)

    @torch.compiler.disable
    def token_shares(self, tokens: Tokens, embeddings: nn.Module) -> Tensor:
        """The last part of each node: [nodes, width]."""
        shares = [self.mean_scale.mean.new_zeros(len(tokens.starts), 0)]
        shares += [mean_embedding_shares(tokens, embeddings)] if self.shape.embeddings else []
        return torch.cat(shares + ([self.ngrams(tokens)] if self.ngrams else []), dim=1)

    def join(
        self, nodes: Tensor | None, sizes: Tensor, mask: Tensor, linear: Tensor, *others: Any
    ) -> tuple[Tensor, Any]:
        """The joined terms [batch, out_size], and what the graph gives beside its vector.

        nodes are [batch, n, dim], sizes and mask [batch, n], and linear [batch, dim] the layer means and summed shares.
        """
        end, details = len(self.mean_scale.mean), []
        terms = [self.mean_scale(linear[:, :end]), linear[:, end:]]
        if self.graph:
            nodes = self.node_scale(nodes)
            pooled, details = self.graph(nodes, mask, *others)
            terms = [pooled, *([self.attention(nodes, sizes, mask)] if self.attention else []), *terms]
        return torch.cat([term.to(self.mean_scale.mean.dtype) for term in terms], dim=1), details


def build_head(config: GraphpoolConfig, build_graph: Callable[[int], Any], encoder: Any) -> Any:
    """The graph on the encoder's last layer, or the blend that the config describes."""
    shape = config.blend_shape
    return BlendHead(shape, build_graph, encoder) if shape else build_graph(encoder.config.hidden_size)
