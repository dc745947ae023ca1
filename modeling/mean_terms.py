"""The terms that are linear in a mean vector of the text: one for each of some layers, and the input embeddings."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration.configuration_graphpool import BlendShape
from .term_module import EMBEDDINGS, EncoderSizes, MeanSource, TermInputs, TermModule, Tokens, consecutive_slices


class StandardMeans(TermModule):
    """Joins the mean vectors and standardises them. The classifier holds the terms' weights."""

    name = "mean_scale"
    mean: Tensor
    deviation: Tensor

    def __init__(self, widths: dict[MeanSource, int]) -> None:
        super().__init__()
        self.columns = consecutive_slices(widths)
        self.out_size = sum(widths.values())
        self.register_buffer("mean", torch.zeros(self.out_size))
        self.register_buffer("deviation", torch.ones(self.out_size))

    @classmethod
    def build(cls, shape: BlendShape, sizes: EncoderSizes) -> Self:
        # Every blend stores this module, even one in which it has no columns.
        sources: list[MeanSource] = list(shape.mean_layers)
        if shape.embeddings:
            sources.append(EMBEDDINGS)
        return cls({source: sizes.of(source) for source in sources})

    def forward(self, inputs: TermInputs) -> Tensor:
        joined = torch.cat([inputs.means[source] for source in self.columns], dim=1)
        return (joined - self.mean) / self.deviation

    def training_means(self) -> dict[MeanSource, Tensor]:
        return {source: self.mean[columns] for source, columns in self.columns.items()}


def mean_embedding_shares(tokens: Tokens, embeddings: nn.Module) -> Tensor:
    """Returns each node's share [nodes, dim] of its text's mean input embedding."""
    distinct_ids, positions = tokens.ids.unique(return_inverse=True)
    vectors = embeddings(distinct_ids)
    text_lengths = torch.bincount(tokens.texts)
    weights = 1 / text_lengths[tokens.texts].to(vectors.dtype)
    return F.embedding_bag(positions, vectors, tokens.starts, mode="sum", per_sample_weights=weights)
