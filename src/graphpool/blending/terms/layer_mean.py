"""The terms that are linear in the text's mean vector in one layer of the encoder."""

from typing import Self

from torch import Tensor

from ...configuration.configuration_graphpool import BlendShape
from ..training_texts import TextSlice, TrainingTexts
from .mean_term import MeanTerm


def prior_of_layer(layer: int, depth: int) -> float:
    """Returns the prior of a layer's term in an encoder of some depth. Upper layers need the fewest examples."""
    return (layer / depth) ** 2


class LayerMeanTerm(MeanTerm):
    """There is one of these for each stored layer."""

    def __init__(self, texts: TrainingTexts, layer: int) -> None:
        super().__init__(texts, source=layer)
        self.layer = layer
        self.name = f"layer {layer}"
        self.prior = prior_of_layer(layer, depth=max(*texts.layers, 1))

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [cls(texts, layer) for layer in texts.layers]

    def mean_vectors(self, texts: TextSlice) -> Tensor:
        return texts.layer_means[self.layer]

    def add_to_shape(self, shape: BlendShape) -> None:
        shape.mean_layers.append(self.layer)
