"""A model's work on one unpadded text, in parts that trace into ONNX graphs for any length."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel

from ..configuration.configuration_graphpool import BlendShape
from ..modeling.encoders import hidden_layers, takes_token_types
from ..modeling.node_layout import NodeLayout
from ..modeling.readouts import read_out
from .graphs import trace
from .rewrites import ExportableOperations

# The head is traced on this many chunks, which no stride divides, so that it pads as it may have to.
_TRACED_CHUNKS = 11


class TracedParts(NamedTuple):
    """The ONNX graphs that make up a model."""

    reader: bytes  # holds the encoder, and is the part that may be quantised
    head: bytes | None = None  # turns the reader's nodes into logits
    reads_one_chunk: bool = False  # if true, the reader is the body of a loop over the chunks


class TracedReader(nn.Module, ABC):
    """The part of a model that runs its encoder. Each family of models has its own."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model
        self.config = model.config

    @abstractmethod
    def trace(self, inputs: dict[str, Tensor]) -> TracedParts:
        """Returns the model's graphs, traced on input_ids and token_type_ids [1, length]."""

    @property
    def takes_token_types(self) -> bool:
        """This is true if the model itself may be called with token_type_ids."""
        return True

    @property
    def has_visibility_edges(self) -> bool:
        """This is true if rounding can flip an edge of the model's graph, and so change a text's logits."""
        return False


class PlainReader(TracedReader):
    """Runs a whole model of transformers."""

    @property
    def takes_token_types(self) -> bool:
        return takes_token_types(self.model)

    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        """Returns the logits [1, labels] for two tensors [1, length]."""
        types = {"token_type_ids": token_type_ids} if self.takes_token_types else {}
        return self.model(input_ids, **types, return_dict=True).logits

    def trace(self, inputs: dict[str, Tensor]) -> TracedParts:
        return TracedParts(trace(self, inputs, ["logits"]))


class _NodeReader(TracedReader):
    """Gives the nodes of a graph. A blend's nodes lack the shares of its `TokenModule`s, which `_Head` adds.

    The mean embedding's shares come from here, so that the table of embeddings is in one graph only.
    """

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        self.blend: BlendShape | None = model.config.blend_shape

    def read_ids(self, ids: Tensor) -> Tensor:
        """Returns those of a text's ids [length] that a blend's sums over tokens read."""
        return ids

    def _encode(self, ids: Tensor, token_types: Tensor) -> list[Tensor]:
        """Returns the vectors [1, length, dim] in each layer that the head reads, for two tensors [1, length]."""
        layers = self.blend.layers if self.blend else [-1]
        if not layers:
            return []
        base = self.model.base_model
        types = {"token_type_ids": token_types} if base.takes_token_types else {}
        states = hidden_layers(base.encoder(ids, output_hidden_states=True, return_dict=True, **types))
        return [states[layer] for layer in layers]

    def _trace_head(self, nodes: Tensor, input_ids: Tensor) -> bytes:
        return trace(_Head(self), {"nodes": nodes, "input_ids": input_ids}, ["logits"])


class TokenReader(_NodeReader):
    """Gives VISPool's nodes."""

    @property
    def has_visibility_edges(self) -> bool:
        return True

    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        """Returns the nodes [1, length, width] for two tensors [1, length]."""
        vectors = self._encode(input_ids, token_type_ids)
        if self.blend is None:
            return torch.cat(vectors, dim=-1)
        shares = []
        if self.blend.reads_embeddings:
            shares.append(self.model.get_input_embeddings()(input_ids) / input_ids.shape[1])
        return NodeLayout.join(vectors, torch.ones_like(input_ids), shares, torch.float32)

    def trace(self, inputs: dict[str, Tensor]) -> TracedParts:
        reader = trace(self, inputs, ["nodes"])
        return TracedParts(reader, self._trace_head(self(**inputs), inputs["input_ids"]))


class ChunkReader(_NodeReader):
    """Gives one of HiPool's nodes at a time. It cuts a text as `cut_chunks` cuts a batch."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        self._prefix: list[int] = list(model.config.chunk_prefix_ids or [])
        self._suffix: list[int] = list(model.config.chunk_suffix_ids or [])

    @property
    def has_visibility_edges(self) -> bool:
        return self.config.adjacency == "visibility"

    def forward(self, number: Tensor, input_ids: Tensor, token_type_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Returns whether more chunks follow the one of that number, and its node [width]. Inputs are [1, length]."""
        config = self.config
        ids = input_ids[0]
        content_start, content_end = self._content(ids)
        read_end = self._read_end(content_start, content_end)
        start = content_start + number * config.chunk_stride
        end = torch.minimum(start + config.chunk_capacity, content_end)
        chunk = self._with_special_tokens(ids[start:end])[None]

        # The text's own special tokens keep their types; added ones take their neighbour's.
        lowest = start * (number > 0)
        highest = torch.where(end == content_end, _traced_length(ids), end) - 1
        source = torch.arange(start - len(self._prefix), end + len(self._suffix))  # type: ignore[call-overload]
        token_types = token_type_ids[:, torch.minimum(torch.maximum(source, lowest), highest)]

        mask = torch.ones_like(chunk, dtype=torch.bool)
        vectors = [read_out(layer, mask, config.chunk_pooling)[0] for layer in self._encode(chunk, token_types)]
        if self.blend is None:
            return end < read_end, torch.cat(vectors)
        shares = []
        if self.blend.reads_embeddings:
            # A token that two chunks share belongs to the first.
            overlap = (number > 0) * (config.chunk_capacity - config.chunk_stride)
            shares.append(self._embedding_share(ids[start + overlap : end], read_end - content_start))
        return end < read_end, NodeLayout.join(vectors, _traced_length(chunk), shares, torch.float32)

    def read_ids(self, ids: Tensor) -> Tensor:
        content_start, content_end = self._content(ids)
        return ids[content_start : self._read_end(content_start, content_end)]

    def trace(self, inputs: dict[str, Tensor]) -> TracedParts:
        first = torch.tensor(0)
        reader = trace(self, {"number": first, **inputs}, ["more", "node"])
        _, node = self(first, **inputs)
        head = self._trace_head(node.repeat(1, _TRACED_CHUNKS, 1), inputs["input_ids"])
        return TracedParts(reader, head, reads_one_chunk=True)

    def _content(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Returns where the text starts and ends between the special tokens of ids [length]."""
        prefix, suffix = self._prefix, self._suffix
        end = _traced_length(ids)
        start = 0 * end
        padded = F.pad(ids, (0, len(prefix) + len(suffix)), value=-1)
        if prefix:
            has_prefix = (padded[: len(prefix)] == ids.new_tensor(prefix)).all()
            start = len(prefix) * has_prefix.long()
        if suffix:
            positions = torch.maximum(end - len(suffix), start) + torch.arange(len(suffix))
            has_suffix = (padded[positions] == ids.new_tensor(suffix)).all()
            end = end - len(suffix) * has_suffix.long()
        return start, end

    def _read_end(self, content_start: Tensor, content_end: Tensor) -> Tensor:
        """Returns where the last chunk ends."""
        config = self.config
        if config.max_chunks is None:
            return content_end
        most_tokens = config.chunk_capacity + (config.max_chunks - 1) * config.chunk_stride
        return torch.minimum(content_end, content_start + most_tokens)

    def _with_special_tokens(self, ids: Tensor) -> Tensor:
        parts = [ids]
        if self._prefix:
            parts.insert(0, ids.new_tensor(self._prefix))
        if self._suffix:
            parts.append(ids.new_tensor(self._suffix))
        return torch.cat(parts)

    def _embedding_share(self, ids: Tensor, text_length: Tensor) -> Tensor:
        """Returns the share [dim] that some ids [n] have of their text's mean input embedding."""
        # One token more, at no weight, keeps an empty text from being an empty sum.
        weights = F.pad(torch.ones_like(ids), (0, 1)) / text_length.clamp(min=1)
        return (weights[:, None] * self.model.get_input_embeddings()(F.pad(ids, (0, 1)))).sum(dim=0)


class _Head(nn.Module):
    """Runs the graph, a blend's other terms and the classifier."""

    def __init__(self, reader: _NodeReader) -> None:
        super().__init__()
        self.reader = reader

    def forward(self, nodes: Tensor, input_ids: Tensor) -> Tensor:
        """Returns the logits [1, labels] for a reader's nodes [1, n, width] and input_ids [1, length]."""
        model = self.reader.model
        head = model.base_model.pre_classifier
        mask = torch.ones_like(nodes[:, :, 0], dtype=torch.bool)
        if self.reader.blend is not None:
            ids = self.reader.read_ids(input_ids[0])
            # The head only adds the nodes' shares up, so each may get an equal one.
            shares = [mask[:, :, None] * term.traced_sum(ids) / nodes.shape[1] for term in head.token_terms()]
            nodes = torch.cat([nodes, *shares], dim=-1)
        with ExportableOperations():
            joined, _ = head(nodes, mask)
            return model.classifier(joined)


def _traced_length(ids: Tensor) -> Tensor:
    """Returns the number of ids in a form that tracing does not take for a constant."""
    return torch.ones_like(ids).sum()
