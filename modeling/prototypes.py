"""The term that compares a text with one prototype for each output."""

from typing import Self

import torch
from torch import Tensor, nn

from ..configuration.configuration_graphpool import BlendShape
from .term_module import EMBEDDINGS, EncoderSizes, MeanSource, TermInputs, TermModule

# A plain cosine is the same all the way from the mean text to any text, so its gradient could explain nothing. With
# this added to the squared length, which is about 1, it fades to 0 near the mean text.
_SOFTENING = 0.0625


class Prototypes(TermModule):
    """Computes the cosine between z = (x - mean) W and each prototype, where x is a mean vector and W whitens it."""

    name = "prototypes"
    mean: Tensor
    whitening: Tensor

    def __init__(self, source: MeanSource, size: int, outputs: int) -> None:
        super().__init__()
        self.source = source
        self.out_size = outputs
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("whitening", torch.zeros(size, size))
        self.directions = nn.Parameter(torch.zeros(outputs, size))

    @classmethod
    def build(cls, shape: BlendShape, sizes: EncoderSizes) -> Self | None:
        fields = shape.further_terms.get(cls.name)
        if fields is None:
            return None
        source = EMBEDDINGS if fields.get("embeddings") else fields["mean_layers"][0]
        return cls(source, sizes.of(source), shape.outputs)

    def forward(self, inputs: TermInputs) -> Tensor:
        return self.cosines(inputs.means[self.source])

    def cosines(self, vectors: Tensor) -> Tensor:
        """Returns the cosines [batch, outputs] of mean vectors [batch, dim]."""
        whitened = (vectors - self.mean).to(self.whitening.dtype) @ self.whitening
        lengths = ((whitened * whitened).sum(dim=1, keepdim=True) + _SOFTENING).sqrt()
        return whitened @ self.directions.T / lengths

    def training_means(self) -> dict[MeanSource, Tensor]:
        return {self.source: self.mean}
