"""The term that is linear in the mean of a text's input embeddings."""

from typing import Self

from torch import Tensor

from ...configuration.configuration_graphpool import BlendShape
from ...modeling.mean_terms import mean_embedding_shares
from ...modeling.term_module import EMBEDDINGS
from ..training_texts import TextSlice, TrainingTexts
from .mean_term import MeanTerm
from .term import Readout


class EmbeddingsTerm(MeanTerm):
    """It reads only the encoder's table of token vectors."""

    name = "embeddings"
    prior = 0.02
    is_cheap = True

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [cls(texts, source=EMBEDDINGS)]

    def mean_vectors(self, texts: TextSlice) -> Tensor:
        embeddings = texts.texts.model.get_input_embeddings()
        return texts.map_tokens(lambda tokens: mean_embedding_shares(tokens, embeddings))

    def add_to_shape(self, shape: BlendShape) -> None:
        shape.embeddings = True

    def fast_readout(self) -> Readout:
        # The fast path reads the mean before it is standardised.
        weight = self.fit.weights.T / self.fit.deviation
        return Readout(EMBEDDINGS, weight, bias=-weight @ self.fit.mean.double())
