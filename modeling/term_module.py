"""What a term of a blend becomes inside a model. How a term is fitted is not part of a checkpoint's code."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self, TypeVar

import torch
from torch import Tensor, nn

from ..configuration.configuration_graphpool import BlendShape

# A mean vector comes from a layer of the encoder, counted from 1, or from its input embeddings.
MeanSource = int | str
EMBEDDINGS = "embeddings"
Key = TypeVar("Key")


class EncoderSizes(NamedTuple):
    """The widths of an encoder's vectors. They differ in some encoders, such as ALBERT."""

    hidden: int
    embedding: int

    def of(self, source: MeanSource) -> int:
        """Returns the width of the mean vector from that source."""
        return self.embedding if source == EMBEDDINGS else self.hidden


class Tokens(NamedTuple):
    """The tokens of a batch, laid end to end."""

    ids: Tensor  # [tokens]
    texts: Tensor  # [tokens]: the text that each token belongs to, ascending
    starts: Tensor  # [nodes]: where each node's tokens start


class TermInputs(NamedTuple):
    """All that a term can read of a batch of texts."""

    nodes: Tensor | None  # [batch, n, dim]: standardised chunk or token vectors; None if no layer is read
    sizes: Tensor  # [batch, n]: the tokens in each node
    mask: Tensor  # [batch, n]: true for real nodes
    means: dict[MeanSource, Tensor]  # [batch, dim] for each source that the blend's shape lists
    token_sums: dict[str, Tensor]  # [batch, out_size] for each `TokenModule`, by its name


class TermModule(nn.Module, ABC):
    """Turns a batch of texts into some of the columns that the classifier weighs."""

    name: ClassVar[str]  # its weights are stored under this name
    out_size: int

    @classmethod
    @abstractmethod
    def build(cls, shape: BlendShape, sizes: EncoderSizes) -> Self | None:
        """Returns the untrained module for a blend of this shape, or None if the blend lacks the term."""

    @abstractmethod
    def forward(self, inputs: TermInputs) -> Tensor:
        """Returns the term's columns [batch, out_size]."""

    def training_means(self) -> dict[MeanSource, Tensor]:
        """Returns the training texts' average [dim] of each mean that it reads. Explanations start from these."""
        return {}


class TokenModule(TermModule):
    """A term that is a sum over a text's tokens. It needs no layer of the encoder, and its evidence splits exactly."""

    @abstractmethod
    def node_shares(self, tokens: Tokens) -> Tensor:
        """Returns each node's share [nodes, out_size]. The shares of a text's nodes add up to its columns."""

    @abstractmethod
    def traced_sum(self, ids: Tensor) -> Tensor:
        """Returns the columns [out_size] of one text, ids [length], in operations that export to ONNX."""

    def forward(self, inputs: TermInputs) -> Tensor:
        return inputs.token_sums[self.name]


class Standardize(nn.Module):
    """Computes (x - mean) / deviation, with the training texts' statistics."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        """Returns x [..., size] in standard units."""
        return ((x - self.mean) / self.deviation).to(self.mean.dtype)


def consecutive_slices(widths: dict[Key, int]) -> dict[Key, slice]:
    """Returns where each part lies when parts of these widths are joined in order."""
    slices = {}
    start = 0
    for key, width in widths.items():
        slices[key] = slice(start, start + width)
        start += width
    return slices
