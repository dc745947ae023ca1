"""The fast path's second stage: the encoder reads a few chunks of a document, and the rest only if in doubt."""

from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..families import family_of
from ..families.family import TextOutputs
from ..modeling.chunking import cut_chunks
from .fast_path import is_sure

_COUNTS_TO_TRY = [1, 2, 3, 4, 8]


def chunk_counts_to_try(config: PreTrainedConfig) -> list[int]:
    """Returns the numbers of chunks that the stage may read, which are none for a model that has no chunks."""
    return _COUNTS_TO_TRY if family_of(config).reads_in_chunks else []


def chosen_chunks(is_real: Tensor, count: int) -> Tensor:
    """Marks [batch, n] at most so many of the real chunks [batch, n]: the first, the last, and some evenly between."""
    last = is_real.sum(dim=1, keepdim=True) - 1
    places = (last * torch.linspace(0, 1, count, device=is_real.device)).round().long()
    return torch.zeros_like(is_real).scatter(1, places, True)


class StagedOutputs(NamedTuple):
    """What a blend gives for some documents, each from as many chunks as it needed."""

    outputs: TextOutputs
    is_early: Tensor  # [texts]: true where some chunk was not read


def read_in_stages(model: PreTrainedModel, inputs: dict[str, Tensor]) -> StagedOutputs:
    """Runs a blend that has this stage on a padded batch. No chunk is encoded twice."""
    stage = model.config.fast_path["few_chunks"]
    documents = Documents(model, inputs)
    first = chosen_chunks(documents.is_real, stage["count"])
    documents.encode(first)
    unread = documents.is_real & ~first
    is_early = unread.any(dim=1) & is_sure(documents.outputs(first).logits, stage["least_margin"], model.config)
    later = unread & ~is_early[:, None]
    documents.encode(later)
    return StagedOutputs(documents.outputs(first | later), is_early)


class Documents:
    """The chunks of a padded batch, which a blend's encoder reads only as they are asked for.

    Attributes:
        is_real: Marks [batch, n] the chunks that are not padding.
    """

    def __init__(self, model: PreTrainedModel, inputs: dict[str, Tensor]) -> None:
        self._model = model
        self._layout = model.base_model.pre_classifier.layout
        mask = inputs["attention_mask"].bool()
        self._chunks = cut_chunks(inputs["input_ids"], mask, inputs.get("token_type_ids"), model.config)
        counts = self._chunks.counts
        self.is_real = torch.arange(int(counts.max()), device=mask.device) < counts[:, None]
        unread = model.classifier.weight.new_zeros(int(counts.sum()), self._layout.vector_width)
        nodes = model.base_model.blend_nodes(self._chunks, unread)
        self._nodes = nodes.new_zeros(*self.is_real.shape, nodes.shape[1])
        self._nodes[self.is_real] = nodes

    def encode(self, wanted: Tensor) -> None:
        """Runs the encoder on the chunks that wanted [batch, n] marks."""
        rows = wanted[self.is_real].nonzero()[:, 0].tolist()
        if rows:
            # Given one chunk as a text, the model cuts it into that same chunk.
            inputs = self._chunks.select(rows, width=self._chunks.input_ids.shape[1])
            vectors, _ = self._model.base_model.read_layers(self._model.config.blend_shape.layers, **inputs)
            self._layout.vectors(self._nodes)[wanted] = vectors[:, 0].to(self._nodes.dtype)

    def tokens(self, is_counted: Tensor) -> Tensor:
        """Returns each document's tokens [batch] in the chunks that is_counted [batch, n] marks."""
        return (self._layout.sizes(self._nodes) * is_counted).sum(dim=1)

    def outputs(self, is_read: Tensor) -> TextOutputs:
        """Returns the outputs from the encoded chunks that is_read [batch, n] marks. The n-grams read every chunk."""
        order = (~is_read).int().argsort(dim=1, stable=True)[:, : int(is_read.sum(dim=1).max())]
        mask = is_read.gather(1, order)
        nodes = self._nodes.take_along_dim(order[:, :, None], dim=1) * mask[:, :, None]
        unread_shares = self._layout.shares(self._nodes) * ~is_read[:, :, None]
        self._layout.shares(nodes)[:, 0] += unread_shares.sum(dim=1)
        return family_of(self._model.config).read_texts(self._model, {"chunk_vectors": nodes, "chunk_mask": mask})
