"""Dividing the evidence of chunks among the sentences in them."""

from typing import Any

import torch
from torch import Tensor

from ..encoding.features import pad_batch
from ..modeling.chunking import cut_chunks
from ..modeling.encoders import hidden_layers
from ..modeling.length_groups import group_by_length, ungroup
from ..modeling.readouts import read_out
from ..modeling.token_terms import Tokens

_TOKENS_PER_PASS = 2048


class SentenceScorer:
    """For one text. A piece is the part of a sentence that lies in one chunk.

    Each piece is seen twice: as the mean of its tokens inside the chunk, into which attention has mixed its
    neighbours, and with its sentence encoded alone, which lacks their context. The mean of both measured best.
    """

    def __init__(self, hipool: Any, inputs: dict[str, Tensor], read: range, first_tokens: list[int]) -> None:
        """inputs are [1, length]. Each sentence has its first token among those `read`."""
        self._hipool, self._inputs, config = hipool, inputs, hipool.config
        self._shape = getattr(config, "blend_shape", None)
        self._ids = inputs["input_ids"][0, read.start : read.stop]
        self._starts = self._ids.new_tensor([0, *(token - read.start for token in first_tokens[1:])])
        self._sizes = self._starts.diff(append=self._ids.new_tensor([len(read)]))
        self.token_shares = self._sizes / len(read)  # [sentences]
        self._traced: Tensor | None = None

        ends = range(config.chunk_capacity, len(read) + config.chunk_stride, config.chunk_stride)
        numbers = torch.arange(max(len(ends), 1), device=self._ids.device)[:, None]
        tokens = numbers * config.chunk_stride + torch.arange(config.chunk_capacity, device=self._ids.device)
        is_read, count = tokens < len(read), len(first_tokens)
        keys = numbers.expand_as(tokens)[is_read] * count + torch.repeat_interleave(self._sizes)[tokens[is_read]]
        pieces, which, self._lengths = keys.unique(return_inverse=True, return_counts=True)
        self._chunk, self._sentence = pieces // count, pieces % count
        self._piece_of = torch.full_like(tokens, -1).masked_scatter(is_read, which)
        self._shares = self._lengths / is_read.sum(dim=1)[self._chunk]

    def encode(self) -> Tensor:
        """The model's chunk vectors [chunks, dim]. Where they are means, the same pass gives those of the pieces."""
        hipool, inputs, config = self._hipool, self._inputs, self._hipool.config
        layers = self._shape.layers if self._shape else [-1]
        if config.chunk_pooling != "mean" or not layers:
            return hipool.encode_chunks(**inputs)[0][0]
        types = inputs.get("token_type_ids") if hipool.takes_token_types else None
        chunks = cut_chunks(inputs["input_ids"], inputs["attention_mask"].bool(), types, config)
        lengths, first = chunks.attention_mask.sum(dim=1).tolist(), len(config.chunk_prefix_ids or ())
        sums = self._shares.new_zeros(len(self._chunk), len(layers) * config.text_config.hidden_size)
        groups, vectors = group_by_length(lengths, _TOKENS_PER_PASS), []
        for rows in groups:
            selected = chunks.select(rows, lengths[rows[0]])
            states = hidden_layers(hipool.encoder(**selected, output_hidden_states=bool(self._shape), return_dict=True))
            tokens = torch.cat([states[layer] for layer in layers], dim=2)
            vectors.append(read_out(tokens, selected["attention_mask"].bool(), "mean"))
            piece = self._piece_of[rows, : tokens.shape[1] - first]
            sums.index_add_(0, piece[piece >= 0], tokens[:, first : first + piece.shape[1]][piece >= 0].float())
        self._traced, pooled = sums.div_(self._lengths[:, None]), ungroup(torch.cat(vectors), groups)
        return hipool.blend_nodes(chunks, pooled) if self._shape else pooled

    def scores(self, gradients: Tensor, chunks: Tensor, start: Tensor) -> Tensor:
        """[labels, sentences], which add up to the chunks' scores.

        gradients [labels, chunks, dim] are the mean ones on the way from start to chunks [chunks, dim].
        """
        hipool = self._hipool
        width = len(self._shape.layers) * hipool.config.text_config.hidden_size if self._shape else chunks.shape[1]
        scores = gradients.new_zeros(len(gradients), len(self._starts))
        if width:
            said = self._products(gradients[:, :, :width])
            # Only the differences between a chunk's pieces count, as short texts all differ alike from long ones.
            usual = said.new_zeros(gradients.shape[:2]).index_add_(1, self._chunk, self._shares * said)
            whole = (gradients * (chunks.float() - start.float()))[:, :, :width].sum(dim=2)
            scores.index_add_(1, self._sentence, self._shares * (said + (whole - usual)[:, self._chunk]))
        if self._shape:
            # The terms that are linear in the tokens split exactly.
            tokens = Tokens(self._ids, torch.zeros_like(self._ids), self._starts)
            own = hipool.pre_classifier(tokens, hipool.get_input_embeddings())
            own = own - self.token_shares[:, None] * start[:, width + 1 :].sum(dim=0)
            scores += gradients[:, 0, width + 1 :] @ own.float().T
        return scores

    def _products(self, gradients: Tensor) -> Tensor:
        """Each piece's vector times its chunk's gradient [labels, chunks, dim]: [labels, pieces]."""
        config, starts, sizes = self._hipool.config, self._starts[self._sentence], self._sizes[self._sentence]
        # A sentence that is longer than a chunk is read piece by piece.
        own = torch.stack([torch.maximum(starts, self._chunk * config.chunk_stride), self._lengths], dim=1)
        ranges = torch.where(sizes[:, None] > config.chunk_capacity, own, torch.stack([starts, sizes], dim=1))
        ranges, which = ranges.cpu().unique(dim=0, return_inverse=True)
        products, ids = gradients.new_zeros(len(gradients), len(which)), self._ids.cpu()
        texts, place = [ids[start : start + size] for start, size in ranges.tolist()], torch.empty(len(ranges)).long()
        for rows in group_by_length(list(map(len, texts)), _TOKENS_PER_PASS, padding=0.5):
            inputs = pad_batch([{"input_ids": texts[row]} for row in rows], 0)
            alone, _ = self._hipool.encode_chunks(**{name: one.to(products.device) for name, one in inputs.items()})
            place.fill_(-1)[rows] = torch.arange(len(rows))
            (pieces,) = (place[which] >= 0).nonzero(as_tuple=True)
            vectors = alone[place[which[pieces]], 0, : gradients.shape[2]].float()
            vectors = vectors if self._traced is None else (vectors + self._traced[pieces]) / 2
            products[:, pieces] = (gradients[:, self._chunk[pieces]] * vectors).sum(dim=2)
        return products
