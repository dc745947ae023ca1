"""Layers that treat the chunks as a sequence: the HiPool paper's alternatives to a graph."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration.configuration_hipool import HiPoolConfig

_ATTENTION_HEADS = 4


class ChunkConvolution(nn.Module):
    """Computes dropout(ReLU(LayerNorm(x))), where x is a convolution over three chunks."""

    def __init__(self, config: HiPoolConfig, in_size: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(in_size, config.graph_hidden_size, kernel_size=3, padding=1)
        self.norm = nn.LayerNorm(config.graph_hidden_size) if config.layer_norm else nn.Identity()
        self.dropout = nn.Dropout(config.graph_dropout)

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:
        """Maps nodes [batch, n, in_size] with mask [batch, n] to [batch, n, hidden]."""
        mixed = self.convolution(nodes.masked_fill(~mask[:, :, None], 0).mT).mT
        return self.dropout(F.relu(self.norm(mixed)))


class ChunkTransformer(nn.Module):
    """Runs torch's encoder layer. The first of a stack projects the chunks to its width and adds their positions."""

    def __init__(self, config: HiPoolConfig, in_size: int, first: bool) -> None:
        super().__init__()
        size = config.graph_hidden_size
        self.projection = nn.Linear(in_size, size) if first else None
        # torch.relu, unlike F.relu, keeps torch off its fused path, which needs both LayerNorms.
        self.layer = nn.TransformerEncoderLayer(
            size, math.gcd(size, _ATTENTION_HEADS), 4 * size, config.graph_dropout, torch.relu, batch_first=True
        )
        if not config.layer_norm:
            self.layer.add_module("norm1", nn.Identity())
            self.layer.add_module("norm2", nn.Identity())

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:
        """Maps nodes [batch, n, in_size] with mask [batch, n] to [batch, n, hidden]."""
        if self.projection is not None:
            nodes = self.projection(nodes)
            nodes = nodes + _sinusoids(nodes.shape[1], nodes.shape[2], nodes.device).to(nodes.dtype)
        return self.layer(nodes, src_key_padding_mask=~mask)


def _sinusoids(length: int, size: int, device: torch.device) -> Tensor:
    """Returns the position vectors [length, size] of Vaswani et al. (2017)."""
    frequencies = 10_000 ** (-torch.arange(0, size, 2, device=device) / size)
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :size]
