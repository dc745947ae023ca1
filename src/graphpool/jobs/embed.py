"""The job that gives each text a vector."""

from collections.abc import Iterable

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.texts import Example
from ..encoding.embedding import Embedder
from .blocks import block_characters, compute_all_blocks
from .job import Block, RecordJob, Schema


class EmbedJob(RecordJob[Tensor]):
    """Computes the vectors [texts, width] of each block with the encoder of a model, which is on its back end."""

    description = "Embedding"

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self._embedder = Embedder(model, tokenizer)
        self.width = self._embedder.width
        self.featurizer = self._embedder.featurizer
        self.block_characters = block_characters(model)

    def identity(self) -> tuple[object, ...]:
        return ("embed",)

    def schema(self) -> Schema:
        return {"embedding": [None] * self.width}

    def compute(self, block: Block) -> Tensor:
        return self._embedder(block.features)

    def records(self, result: Tensor) -> list[dict[str, list[float]]]:
        return [{"embedding": vector} for vector in result.tolist()]

    def all_vectors(self, examples: Iterable[Example], total: int) -> Tensor:
        """Runs the job, and returns the vectors [texts, width] of all the examples, of which there are `total`."""
        vectors = [torch.empty(0, self.width)]
        vectors.extend(compute_all_blocks(self, examples, total))
        return torch.cat(vectors)
