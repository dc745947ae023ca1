"""The terms that compare a text with one prototype for each output."""

from typing import Self

import torch
from torch import Tensor

from ..configuration.configuration_graphpool import BlendShape
from .term_module import EMBEDDINGS, EncoderSizes, MeanSource, TermInputs, TermModule

# A plain cosine is the same all the way from the mean text to any text, so its gradient could explain nothing. With
# this added to the squared length, which is about 1, it fades to 0 near the mean text.
_SOFTENING = 0.0625


def whitened_direction(vectors: Tensor, mean: Tensor, whitening: Tensor) -> Tensor:
    """Returns z = (x - mean) W at a length of about 1, for x [batch, dim], mean [dim] and W [dim, dim]."""
    whitened = (vectors - mean).to(whitening.dtype) @ whitening
    return whitened / ((whitened * whitened).sum(dim=1, keepdim=True) + _SOFTENING).sqrt()


class Prototypes(TermModule):
    """Gives the whitened direction of a text's mean vector. The classifier's rows hold the prototypes.

    So each logit gets a cosine, and the model grows only in proportion to the number of labels.
    """

    name = "prototypes"
    mean: Tensor
    whitening: Tensor

    def __init__(self, source: MeanSource, size: int) -> None:
        super().__init__()
        self.source = source
        self.out_size = size
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("whitening", torch.zeros(size, size))

    @classmethod
    def build(cls, shape: BlendShape, sizes: EncoderSizes) -> Self | None:
        fields = shape.further_terms.get(cls.name)
        if fields is None:
            return None
        source = EMBEDDINGS if fields.get("embeddings") else fields["mean_layers"][0]
        return cls(source, sizes.of(source))

    def forward(self, inputs: TermInputs) -> Tensor:
        return whitened_direction(inputs.means[self.source], self.mean, self.whitening)

    def training_means(self) -> dict[MeanSource, Tensor]:
        return {self.source: self.mean}


class SpreadPrototypes(Prototypes):
    """The same, for prototypes that unlabelled texts helped to make."""

    name = "spread_prototypes"
