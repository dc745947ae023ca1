"""A model's work on one unpadded text, in parts that trace into ONNX graphs for any length."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from ..modeling.encoders import hidden_layers, takes_token_types
from ..modeling.readouts import read_out
from ..modeling.token_terms import NGrams, Tokens, count_ngrams

# A running maximum takes a step for each doubling of the length, and so covers 65,536 nodes.
_DOUBLINGS = 16


class _Part(nn.Module):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model, self.config, self.blend = model, model.config, getattr(model.config, "blend_shape", None)

    def encode(self, ids: Tensor, types: Tensor) -> list[Tensor]:
        """ids and types [1, length] -> [1, length, dim] for each layer that the head reads."""
        if self.blend and not self.blend.layers:
            return []
        base = self.model.base_model
        extra = {"token_type_ids": types} if base.takes_token_types else {}
        states = hidden_layers(base.encoder(ids, output_hidden_states=True, return_dict=True, **extra))
        return [states[layer] for layer in (self.blend.layers if self.blend else [-1])]

    def span(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Where the text lies between the special tokens of ids [length]."""
        prefix, suffix = self.config.chunk_prefix_ids or [], self.config.chunk_suffix_ids or []
        length, padded = torch.ones_like(ids).sum(), F.pad(ids, (0, len(prefix) + len(suffix)), value=-1)
        start = len(prefix) * (padded[: len(prefix)] == ids.new_tensor(prefix)).all().long() if prefix else 0 * length
        if not suffix:
            return start, length
        last = torch.maximum(length - len(suffix), start) + torch.arange(len(suffix))
        return start, length - len(suffix) * (padded[last] == ids.new_tensor(suffix)).all().long()

    def read_until(self, start: Tensor, end: Tensor) -> Tensor:
        config = self.config
        if config.max_chunks is None:
            return end
        return torch.minimum(end, start + config.chunk_capacity + (config.max_chunks - 1) * config.chunk_stride)


class TracedReader(_Part):
    pass


class PlainReader(TracedReader):
    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        """Both [1, length] -> logits [1, labels]."""
        extra = {"token_type_ids": token_type_ids} if takes_token_types(self.model) else {}
        return self.model(input_ids, **extra, return_dict=True).logits


class TokenReader(TracedReader):
    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        """Both [1, length] -> VISPool's nodes [1, length, width], without the n-gram term."""
        parts = self.encode(input_ids, token_type_ids)
        if self.blend:
            parts.append(torch.ones_like(input_ids)[:, :, None].float())
            if self.blend.embeddings:
                parts.append(self.model.get_input_embeddings()(input_ids) / input_ids.shape[1])
        return torch.cat(parts, dim=-1)


class ChunkReader(TracedReader):
    def forward(self, number: Tensor, input_ids: Tensor, token_type_ids: Tensor) -> tuple[Tensor, Tensor]:
        """For [1, length] tensors: whether more chunks follow that number, and its node [width] without the n-grams."""
        config, ids = self.config, input_ids[0]
        prefix, suffix = config.chunk_prefix_ids or [], config.chunk_suffix_ids or []
        first, last = self.span(ids)
        start, until = first + number * config.chunk_stride, self.read_until(first, last)
        end = torch.minimum(start + config.chunk_capacity, last)
        parts = [ids.new_tensor(prefix)] * bool(prefix) + [ids[start:end]] + [ids.new_tensor(suffix)] * bool(suffix)
        chunk = torch.cat(parts)[None]
        # The text's own special tokens keep their types; added ones take their neighbour's.
        lowest, highest = start * (number > 0), torch.where(end == last, torch.ones_like(ids).sum(), end) - 1
        source = torch.arange(start - len(prefix), end + len(suffix))  # type: ignore[call-overload]
        types = token_type_ids[:, torch.minimum(torch.maximum(source, lowest), highest)]

        mask = torch.ones_like(chunk, dtype=torch.bool)
        node = [read_out(layer, mask, config.chunk_pooling)[0] for layer in self.encode(chunk, types)]
        if self.blend:
            node.append(mask.float().sum(dim=1))
            if self.blend.embeddings:
                owned = ids[start + (number > 0) * (config.chunk_capacity - config.chunk_stride) : end]
                # One token more, at no weight, keeps an empty text from being an empty sum.
                weights = F.pad(torch.ones_like(owned), (0, 1)) / (until - first).clamp(min=1)
                node.append((weights[:, None] * self.model.get_input_embeddings()(F.pad(owned, (0, 1)))).sum(dim=0))
        return end < until, torch.cat(node)


class Head(_Part):
    def forward(self, nodes: Tensor, input_ids: Tensor) -> Tensor:
        """A reader's nodes [1, n, width], and input_ids [1, length] -> logits [1, labels]."""
        head, ids = self.model.base_model.pre_classifier, input_ids[0]
        mask = torch.ones_like(nodes[:, :, 0], dtype=torch.bool)
        if self.blend and head.ngrams:
            if self.config.model_type == "hipool":
                first, last = self.span(ids)
                ids = ids[first : self.read_until(first, last)]
            nodes = torch.cat([nodes, mask[:, :, None] * _ngram_term(head.ngrams, ids) / nodes.shape[1]], dim=-1)
        with _InOnnxOperators():
            return self.model.classifier(head(nodes, mask)[0])


def _ngram_term(ngrams: NGrams, ids: Tensor) -> Tensor:
    """ids [length] -> [outputs]. A second text of one token stands by, as the first may have none."""
    tokens = Tokens(F.pad(ids, (0, 1)), F.pad(torch.zeros_like(ids), (0, 1), value=1), ids[:0])
    texts, buckets, counts, _ = count_ngrams(tokens, len(ngrams.idf))
    values = (1 + counts.float().log()) * ngrams.idf[buckets] * (texts == 0)
    return (values / values.norm().clamp(min=1e-9)) @ ngrams.table[ngrams.rows[buckets].long()]


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    positions = torch.arange(0, x.shape[dim] - size + 1, step)[:, None] + torch.arange(size)
    return x[(slice(None),) * dim + (positions,)].permute(*range(dim + 1), *range(dim + 2, x.ndim + 1), dim + 1)


def _cummax(x: Tensor, dim: int) -> Any:
    positions = torch.arange(x.shape[dim])
    for doubling in range(_DOUBLINGS):
        x = torch.maximum(x, x.index_select(dim, (positions - 2**doubling).clamp(min=0)))
    return torch.return_types.cummax((x, x))


def _self_attention(x: Tensor, *arguments: Any, **_: Any) -> tuple[Tensor, None]:
    """x [n, 1, dim], with the other arguments of torch's multi_head_attention_forward."""
    size, heads, in_weight, in_bias = arguments[2:6]
    query, key, value = F.linear(x, in_weight, in_bias).reshape(-1, 3, heads, size // heads).permute(1, 2, 0, 3)
    mixed = (query @ key.transpose(1, 2) * (size // heads) ** -0.5).softmax(dim=-1) @ value
    return F.linear(mixed.transpose(0, 1).reshape(-1, 1, size), *arguments[10:12]), None


_REWRITES: dict[Any, Any] = {
    Tensor.unfold: _unfold,
    Tensor.cummax: _cummax,
    F.multi_head_attention_forward: _self_attention,
    torch.eye: lambda n, dtype, device: (torch.arange(n)[:, None] == torch.arange(n)).to(dtype),
    Tensor.mT.__get__: lambda x: x.transpose(-2, -1),  # type: ignore[attr-defined]
}


class _InOnnxOperators(TorchFunctionMode):
    """Rewrites the operations of the graphs that do not export."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _REWRITES.get(func, func)(*args, **(kwargs or {}))
