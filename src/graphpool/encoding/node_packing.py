"""How one text's vectors lie in a flat array of the store. Caches of earlier runs depend on both layouts."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..families import family_of


class TextVectors(NamedTuple):
    """One text's vectors. Apart from the sizes, they are float16 views of the store."""

    nodes: Tensor  # [n, layers, dim]: chunks in every stored layer, or tokens in the node layers
    sizes: Tensor  # [n]: the tokens in each node
    means: Tensor | None  # [layers, dim]; None where they follow from the nodes

    def layer_means(self) -> Tensor:
        """Returns the text's mean vector in each stored layer, as float32 [layers, dim]."""
        if self.means is not None:
            return self.means.float()
        return torch.tensordot(self.sizes / self.sizes.sum(), self.nodes.float(), dims=1)


class NodePacking(ABC):
    """A layout for the vectors of some layers, of which a graph reads the `node_layers`."""

    def __init__(self, config: PreTrainedConfig, layers: list[int], node_layers: list[int]) -> None:
        self._config = config
        self._layer_count = len(layers)
        self._node_positions = [layers.index(layer) for layer in node_layers]

    @abstractmethod
    def pack(self, nodes: Tensor) -> Tensor:
        """Returns the rows [rows, dim] to store for a text's nodes [n, layers, dim]."""

    @abstractmethod
    def unpack(self, rows: Tensor, length: int) -> TextVectors:
        """Returns the vectors of a text of so many tokens, from its stored rows [rows, dim]."""

    @abstractmethod
    def node_sizes(self, length: int, count: int) -> Tensor:
        """Returns the tokens [count] in each of the first nodes of a text of so many tokens."""

    @abstractmethod
    def graph_nodes(self, text: TextVectors) -> Tensor:
        """Returns the nodes [n, node layers * dim] that a blend's graph reads."""

    def from_deeper(self, rows: NDArray[np.float16], layer_count: int) -> NDArray[np.float16] | None:
        """Returns the rows to store, from rows [rows, dim] of a layout with more layers, or None if those lack some."""
        return None


class ChunkPacking(NodePacking):
    """Chunks are few, so each is stored in every layer."""

    def pack(self, nodes: Tensor) -> Tensor:
        return nodes.flatten(0, 1)

    def unpack(self, rows: Tensor, length: int) -> TextVectors:
        nodes = rows.unflatten(0, (-1, self._layer_count))[: self._config.max_chunks]
        return TextVectors(nodes, self.node_sizes(length, len(nodes)), means=None)

    def node_sizes(self, length: int, count: int) -> Tensor:
        config = self._config
        special_tokens = config.chunk_length - config.chunk_capacity
        remaining = length - torch.arange(count) * config.chunk_stride
        return remaining.clamp(max(special_tokens, 1), config.chunk_length).float()

    def graph_nodes(self, text: TextVectors) -> Tensor:
        return text.nodes[:, self._node_positions].flatten(1)

    def from_deeper(self, rows: NDArray[np.float16], layer_count: int) -> NDArray[np.float16] | None:
        if len(rows) % layer_count:
            # This is the one mean vector of an unlabelled text.
            return None
        return rows.reshape(-1, layer_count, rows.shape[1])[:, : self._layer_count].reshape(-1, rows.shape[1])


class TokenPacking(NodePacking):
    """Tokens are many, so the store holds each layer's mean, and then the tokens in the node layers alone."""

    def pack(self, nodes: Tensor) -> Tensor:
        return torch.cat([nodes.mean(dim=0), nodes[:, self._node_positions].flatten(0, 1)])

    def unpack(self, rows: Tensor, length: int) -> TextVectors:
        means = rows[: self._layer_count]
        nodes = rows[self._layer_count :].unflatten(0, (length, -1))
        return TextVectors(nodes, self.node_sizes(length, length), means)

    def node_sizes(self, length: int, count: int) -> Tensor:
        return torch.ones(count)

    def graph_nodes(self, text: TextVectors) -> Tensor:
        return text.nodes.flatten(1)


def packing_for(config: PreTrainedConfig, layers: list[int], node_layers: list[int]) -> NodePacking:
    """Returns the layout for the model that has this config."""
    kind = ChunkPacking if family_of(config).reads_in_chunks else TokenPacking
    return kind(config, layers, node_layers)
