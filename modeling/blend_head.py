"""The head of a blend: the model's graph beside further terms. The classifier on top holds their weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..configuration.configuration_graphpool import BlendShape
from ..configuration.errors import GraphpoolError
from .label_attention import LabelAttention
from .mean_terms import StandardMeans, mean_embedding_shares
from .node_layout import NodeLayout
from .prototypes import Prototypes, SpreadPrototypes
from .standalone_code import LeftOut
from .term_module import (
    EMBEDDINGS,
    EncoderSizes,
    MeanSource,
    Standardize,
    TermInputs,
    TermModule,
    TokenModule,
    Tokens,
    consecutive_slices,
)
from .token_terms import NGrams

# Stored classifiers have their columns in this order, after the graph's. A new module goes last.
TERM_MODULES: list[type[TermModule]] = [LabelAttention, StandardMeans, NGrams, Prototypes, SpreadPrototypes]
# A checkpoint's copy of the code lacks the modules of the terms that its blend does not have.
TERM_MODULES = [kind for kind in TERM_MODULES if not issubclass(kind, LeftOut)]


class BlendHead(nn.Module):
    """Turns a text's nodes, as `NodeLayout` describes them, into the joined columns of all its terms."""

    fast_weight: Tensor
    fast_bias: Tensor

    def __init__(self, shape: BlendShape, build_graph: Callable[[int], Any], encoder: Any) -> None:
        super().__init__()
        _check_terms_are_known(shape)
        self.shape = shape
        sizes = EncoderSizes(encoder.config.hidden_size, encoder.get_input_embeddings().weight.shape[1])
        node_size = len(shape.node_layers) * sizes.hidden
        self.node_scale = Standardize(node_size)
        self.graph = build_graph(node_size) if node_size else None

        self._term_names: list[str] = []
        for kind in TERM_MODULES:
            module = kind.build(shape, sizes)
            setattr(self, kind.name, module)
            if module is not None and module.out_size:
                self._term_names.append(kind.name)

        widths = {"graph": self.graph.out_size} if self.graph is not None else {}
        widths |= {term.name: term.out_size for term in self.terms()}
        self.columns = consecutive_slices(widths)
        self.out_size = sum(widths.values())

        share_widths = {EMBEDDINGS: sizes.embedding} if shape.reads_embeddings else {}
        share_widths |= {term.name: term.out_size for term in self.token_terms()}
        self.layout = NodeLayout(shape.layers, sizes.hidden, share_widths)
        if shape.fast_path:
            # These lead from a text's summed `token_shares` to logits. Training leaves them as they are.
            self.register_buffer("fast_weight", torch.zeros(shape.outputs, self.layout.share_width))
            self.register_buffer("fast_bias", torch.zeros(shape.outputs))

    def terms(self) -> list[TermModule]:
        """Returns the modules that the blend has beside its graph, in the order of their columns."""
        return [getattr(self, name) for name in self._term_names]

    def token_terms(self) -> list[TokenModule]:
        """Returns the modules that are sums over tokens, in the order of their shares."""
        return [term for term in self.terms() if isinstance(term, TokenModule)]

    def term_columns(self) -> list[slice]:
        """Returns the classifier's columns for each term. One module may hold several terms."""
        by_term = []
        for name, columns in self.columns.items():
            module = getattr(self, name)
            if isinstance(module, StandardMeans):
                parts = module.columns.values()
                by_term += [slice(columns.start + part.start, columns.start + part.stop) for part in parts]
            else:
                by_term.append(columns)
        return by_term

    def forward(self, nodes: Tensor | Tokens, *arguments: Any) -> Any:
        """Takes nodes [batch, n, width], their boolean mask [batch, n] and the graph's other arguments. See `join`.

        Given `Tokens` and the input embeddings instead, this is `token_shares`: PEFT passes on only calls of forward.
        """
        if isinstance(nodes, Tokens):
            return self.token_shares(nodes, *arguments)
        mask, *graph_arguments = arguments
        layout = self.layout
        nodes = nodes.masked_fill(~mask[:, :, None], 0)
        sizes = layout.sizes(nodes)
        weights = (sizes / sizes.sum(dim=1, keepdim=True).clamp(min=1))[:, :, None]
        layer_means = {layer: (weights * layout.layer(nodes, layer)).sum(dim=1) for layer in self.shape.averaged_layers}
        graph_nodes = None
        if self.graph is not None:
            graph_nodes = torch.cat([layout.layer(nodes, layer) for layer in self.shape.node_layers], dim=-1)
        return self.join(graph_nodes, sizes, mask, layer_means, layout.shares(nodes).sum(dim=1), *graph_arguments)

    @torch.compiler.disable
    def token_shares(self, tokens: Tokens, embeddings: nn.Module) -> Tensor:
        """Returns the last part of each node: its shares [nodes, share_width] of the sums over tokens."""
        shares = [self.node_scale.mean.new_zeros(len(tokens.starts), 0)]
        if self.shape.reads_embeddings:
            shares.append(mean_embedding_shares(tokens, embeddings))
        shares += [term.node_shares(tokens) for term in self.token_terms()]
        return torch.cat(shares, dim=1)

    def join(
        self,
        graph_nodes: Tensor | None,
        sizes: Tensor,
        mask: Tensor,
        layer_means: dict[int, Tensor],
        summed_shares: Tensor,
        *graph_arguments: Any,
    ) -> tuple[Tensor, Any]:
        """Returns the columns of all the terms [batch, out_size], and what the graph gives beside its vector.

        graph_nodes are [batch, n, dim], sizes and mask [batch, n], each layer's mean [batch, dim], and summed_shares
        [batch, share_width].
        """
        token_sums = {name: summed_shares[:, columns] for name, columns in self.layout.share_columns.items()}
        means: dict[MeanSource, Tensor] = dict(layer_means.items())
        if EMBEDDINGS in token_sums:
            means[EMBEDDINGS] = token_sums.pop(EMBEDDINGS)

        parts = []
        graph_details = []
        if self.graph is not None:
            graph_nodes = self.node_scale(graph_nodes)
            pooled, graph_details = self.graph(graph_nodes, mask, *graph_arguments)
            parts.append(pooled)
        inputs = TermInputs(graph_nodes, sizes, mask, means, token_sums)
        parts += [term(inputs) for term in self.terms()]
        return torch.cat([part.to(self.node_scale.mean.dtype) for part in parts], dim=1), graph_details

    def training_means(self) -> dict[MeanSource, Tensor]:
        """Returns the training texts' average [dim] in each layer that is read, and in the input embeddings."""
        means: dict[MeanSource, Tensor] = {}
        if self.graph is not None:
            layers = self.shape.node_layers
            means.update(zip(layers, self.node_scale.mean.chunk(len(layers)), strict=True))
        for term in self.terms():
            means |= term.training_means()
        return means


def _check_terms_are_known(shape: BlendShape) -> None:
    known = {kind.name for kind in TERM_MODULES}
    for name in shape.further_terms:
        if name not in known:
            raise GraphpoolError(f"This blend has a term {name!r}, which this graphpool lacks. Upgrade graphpool.")
