"""The term in which each label chooses its own nodes, after Mullenbach et al. (2018)."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration.configuration_graphpool import BlendShape
from .term_module import EncoderSizes, TermInputs, TermModule


class LabelAttention(TermModule):
    """Computes, for each label l, the sum over nodes i of softmax_i(a_l x_i + log tokens_i) * (v_l x_i)."""

    name = "attention"

    def __init__(self, in_size: int, labels: int) -> None:
        super().__init__()
        self.out_size = labels
        # The rows of a, then those of v.
        self.weight = nn.Parameter(torch.zeros(2 * labels, in_size))

    @classmethod
    def build(cls, shape: BlendShape, sizes: EncoderSizes) -> Self | None:
        if not shape.attention:
            return None
        return cls(len(shape.node_layers) * sizes.hidden, shape.outputs)

    def forward(self, inputs: TermInputs) -> Tensor:
        assert inputs.nodes is not None
        scores, values = F.linear(inputs.nodes, self.weight).chunk(2, dim=-1)
        scores = scores + inputs.sizes.clamp(min=1).log()[:, :, None].to(scores.dtype)
        scores = scores.masked_fill(~inputs.mask[:, :, None], torch.finfo(scores.dtype).min)
        return (scores.softmax(dim=1) * values).sum(dim=1)
