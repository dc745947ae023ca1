"""Dividing the evidence of chunks among the sentences in them."""

import math
from typing import Any

import torch
from torch import Tensor

from ..encoding.features import pad_batch
from ..modeling.chunking import cut_chunks
from ..modeling.encoders import hidden_layers
from ..modeling.length_groups import group_by_length, ungroup
from ..modeling.readouts import read_out
from ..modeling.term_module import Tokens

_TOKENS_PER_PASS = 2048


class SentenceScorer:
    """Scores the sentences of one text. A piece is the part of a sentence that lies in one chunk.

    Each piece is seen twice: as the mean of its tokens inside the chunk, into which attention has mixed its
    neighbours, and with its sentence encoded alone, which lacks their context. The mean of both is the most faithful.
    """

    def __init__(self, hipool: Any, inputs: dict[str, Tensor], read: range, first_tokens: list[int]) -> None:
        """Takes inputs [1, length], the positions of the tokens that are read, and each sentence's first position."""
        self._hipool = hipool
        self._config = hipool.config
        self._blend = hipool.config.blend_shape
        self._inputs = inputs
        self._ids = inputs["input_ids"][0, read.start : read.stop]
        # These three are [sentences], and count from the first token that is read.
        self._starts = self._ids.new_tensor([0, *(token - read.start for token in first_tokens[1:])])
        self._sizes = self._starts.diff(append=self._ids.new_tensor([len(read)]))
        self.token_shares = self._sizes / len(read)
        self._find_pieces()
        self._vectors_in_context: Tensor | None = None  # [pieces, dim]

    def _find_pieces(self) -> None:
        """Sets each piece's chunk, sentence, length and share of its chunk, and the piece of each chunk's tokens."""
        capacity = self._config.chunk_capacity
        stride = self._config.chunk_stride
        device = self._ids.device
        chunk_count = 1 + max(math.ceil((len(self._ids) - capacity) / stride), 0)
        sentence_count = len(self._starts)

        chunk_numbers = torch.arange(chunk_count, device=device)[:, None]
        positions = chunk_numbers * stride + torch.arange(capacity, device=device)  # [chunks, capacity]
        is_read = positions < len(self._ids)
        sentence_of_token = torch.repeat_interleave(self._sizes)
        keys = chunk_numbers.expand_as(positions)[is_read] * sentence_count + sentence_of_token[positions[is_read]]
        pieces, piece_numbers, self._piece_lengths = keys.unique(return_inverse=True, return_counts=True)
        self._piece_chunks = pieces // sentence_count
        self._piece_sentences = pieces % sentence_count
        self._piece_shares = self._piece_lengths / is_read.sum(dim=1)[self._piece_chunks]
        self._piece_at = torch.full_like(positions, -1).masked_scatter(is_read, piece_numbers)

    def encode(self) -> Tensor:
        """Returns the model's chunk vectors [chunks, dim]. Where they are means, that pass also gives the pieces'."""
        hipool, inputs, config = self._hipool, self._inputs, self._config
        layers = self._blend.layers if self._blend else [-1]
        if config.chunk_pooling != "mean" or not layers:
            chunk_vectors, _ = hipool.encode_chunks(**inputs)
            return chunk_vectors[0]

        token_types = inputs.get("token_type_ids") if hipool.takes_token_types else None
        chunks = cut_chunks(inputs["input_ids"], inputs["attention_mask"].bool(), token_types, config)
        lengths = chunks.attention_mask.sum(dim=1).tolist()
        prefix_length = len(config.chunk_prefix_ids or ())
        sums = self._piece_shares.new_zeros(len(self._piece_chunks), len(layers) * config.text_config.hidden_size)
        groups = group_by_length(lengths, _TOKENS_PER_PASS)
        vectors = []
        for rows in groups:
            selected = chunks.select(rows, lengths[rows[0]])
            states = hidden_layers(hipool.encoder(**selected, output_hidden_states=bool(self._blend), return_dict=True))
            tokens = torch.cat([states[layer] for layer in layers], dim=2)
            vectors.append(read_out(tokens, selected["attention_mask"].bool(), "mean"))
            pieces = self._piece_at[rows, : tokens.shape[1] - prefix_length]
            content = tokens[:, prefix_length : prefix_length + pieces.shape[1]]
            sums.index_add_(0, pieces[pieces >= 0], content[pieces >= 0].float())
        self._vectors_in_context = sums.div_(self._piece_lengths[:, None])
        pooled = ungroup(torch.cat(vectors), groups)
        return hipool.blend_nodes(chunks, pooled) if self._blend else pooled

    def scores(self, gradients: Tensor, chunks: Tensor, start: Tensor) -> Tensor:
        """Returns the sentences' scores [labels, sentences], which add up to the chunks' scores.

        gradients [labels, chunks, dim] are the mean ones on the way from start to chunks [chunks, dim].
        """
        change = chunks.float() - start.float()
        if not self._blend:
            return self._vector_scores(gradients, change)
        head = self._hipool.pre_classifier
        layout = head.layout
        scores = self._vector_scores(layout.vectors(gradients), layout.vectors(change))

        # The sums over tokens split exactly, and have the same gradient at every chunk.
        sentences = Tokens(self._ids, torch.zeros_like(self._ids), self._starts)
        shares = head(sentences, self._hipool.get_input_embeddings())
        shares = shares - self.token_shares[:, None] * layout.shares(start).sum(dim=0)
        return scores + layout.shares(gradients)[:, 0] @ shares.float().T

    def _vector_scores(self, gradients: Tensor, change: Tensor) -> Tensor:
        """Returns [labels, sentences] from the gradients [labels, chunks, dim] and the change [chunks, dim]."""
        scores = gradients.new_zeros(len(gradients), len(self._starts))
        if change.shape[1] == 0:
            return scores
        products = self._piece_products(gradients)
        # Only the differences between a chunk's pieces count, as short texts all differ alike from long ones.
        deviations = products - self._sum_in_chunk(self._piece_shares * products)
        chunk_scores = (gradients * change).sum(dim=2)[:, self._piece_chunks]
        piece_scores = self._piece_shares * deviations + self._credit(deviations, chunk_scores) * chunk_scores
        return scores.index_add_(1, self._piece_sentences, piece_scores)

    def _credit(self, deviations: Tensor, chunk_scores: Tensor) -> Tensor:
        """Returns each piece's share [labels, pieces] of its chunk's score, from two tensors of that shape.

        The score goes to the pieces that lean its way. Dividing it by length would favour long sentences, and those
        that two chunks share, because a tuned encoder lets one short sentence decide a whole chunk's vector.
        """
        weights = self._piece_shares * (deviations * chunk_scores.sign()).clamp(min=0) ** 2
        totals = self._sum_in_chunk(weights)
        return torch.where(totals > 0, weights / totals, self._piece_shares)

    def _sum_in_chunk(self, values: Tensor) -> Tensor:
        """Returns, for each piece, the sum of values [labels, pieces] over the pieces of its chunk."""
        sums = values.new_zeros(len(values), len(self._piece_at)).index_add_(1, self._piece_chunks, values)
        return sums[:, self._piece_chunks]

    def _piece_products(self, gradients: Tensor) -> Tensor:
        """Returns each piece's vector times its chunk's gradient [labels, chunks, dim], as [labels, pieces]."""
        ranges, range_of_piece = self._ranges_read_alone().cpu().unique(dim=0, return_inverse=True)
        ids = self._ids.cpu()
        texts = [ids[start : start + size] for start, size in ranges.tolist()]
        products = gradients.new_zeros(len(gradients), len(range_of_piece))
        for rows in group_by_length([len(text) for text in texts], _TOKENS_PER_PASS, padding=0.5):
            inputs = pad_batch([{"input_ids": texts[row]} for row in rows], 0)
            alone, _ = self._hipool.encode_chunks(**{name: part.to(products.device) for name, part in inputs.items()})
            place_in_batch = torch.full((len(ranges),), -1)
            place_in_batch[rows] = torch.arange(len(rows))
            places = place_in_batch[range_of_piece]
            (pieces,) = (places >= 0).nonzero(as_tuple=True)
            # A blend's node begins with its vectors.
            vectors = alone[places[pieces], 0, : gradients.shape[2]].float()
            if self._vectors_in_context is not None:
                vectors = (vectors + self._vectors_in_context[pieces]) / 2
            products[:, pieces] = (gradients[:, self._piece_chunks[pieces]] * vectors).sum(dim=2)
        return products

    def _ranges_read_alone(self) -> Tensor:
        """Returns the start and the size [pieces, 2] of the tokens that are encoded alone for each piece."""
        starts = self._starts[self._piece_sentences]
        sizes = self._sizes[self._piece_sentences]
        sentences = torch.stack([starts, sizes], dim=1)
        # A sentence that is longer than a chunk is read piece by piece.
        piece_starts = torch.maximum(starts, self._piece_chunks * self._config.chunk_stride)
        pieces = torch.stack([piece_starts, self._piece_lengths], dim=1)
        return torch.where(sizes[:, None] > self._config.chunk_capacity, pieces, sentences)
