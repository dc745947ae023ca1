"""The columns of a blend's node, which is a chunk in HiPool and a token in VISPool."""

import torch
from torch import Tensor

from .term_module import consecutive_slices


class NodeLayout:
    """A node is [its vector in each layer that is read, its size in tokens, its shares of the sums over tokens].

    The sums over tokens are the mean input embedding and each `TokenModule`. As nodes carry everything that the head
    reads, the gradient at a node says how much that part of the text counts.
    """

    def __init__(self, layers: list[int], hidden_size: int, share_widths: dict[str, int]) -> None:
        self.layer_columns = consecutive_slices(dict.fromkeys(layers, hidden_size))
        self.share_columns = consecutive_slices(share_widths)  # counted from the start of `shares`
        self.vector_width = len(layers) * hidden_size
        self.share_width = sum(share_widths.values())

    def vectors(self, nodes: Tensor) -> Tensor:
        """Returns a view [..., layers * dim] of the vectors in nodes [..., width]."""
        return nodes[..., : self.vector_width]

    def layer(self, nodes: Tensor, layer: int) -> Tensor:
        """Returns a view [..., dim] of one layer's vectors in nodes [..., width]."""
        return nodes[..., self.layer_columns[layer]]

    def sizes(self, nodes: Tensor) -> Tensor:
        """Returns a view [...] of the sizes in nodes [..., width]."""
        return nodes[..., self.vector_width]

    def shares(self, nodes: Tensor) -> Tensor:
        """Returns a view [..., share_width] of the shares in nodes [..., width]."""
        return nodes[..., self.vector_width + 1 :]

    @staticmethod
    def join(vectors: list[Tensor], sizes: Tensor, shares: list[Tensor], dtype: torch.dtype) -> Tensor:
        """Returns nodes [..., width] from their vectors [..., dim], sizes [...] and shares [..., width], in order."""
        return torch.cat([*vectors, sizes.unsqueeze(-1).to(dtype), *shares], dim=-1)
