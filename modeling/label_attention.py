"""Pooling in which each label chooses its own nodes, after Mullenbach et al. (2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LabelAttention(nn.Module):
    """For each label l, the sum over nodes i of softmax_i(a_l x_i + log tokens_i) * (v_l x_i)."""

    def __init__(self, in_size: int, labels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2 * labels, in_size))

    def forward(self, nodes: Tensor, sizes: Tensor, mask: Tensor) -> Tensor:
        """nodes [batch, n, dim], their sizes in tokens and their mask [batch, n] -> [batch, labels]."""
        scores, values = F.linear(nodes, self.weight).chunk(2, dim=-1)
        scores = scores + sizes.clamp(min=1).log()[:, :, None].to(scores.dtype)
        return (scores.masked_fill(~mask[:, :, None], torch.finfo(scores.dtype).min).softmax(dim=1) * values).sum(dim=1)
