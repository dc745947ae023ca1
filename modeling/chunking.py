"""Cutting a batch of token ids into overlapping chunks."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..configuration.configuration_hipool import HiPoolConfig
from ..configuration.errors import GraphpoolError
from .term_module import Tokens

MAX_DOCUMENT_TOKENS = 2_000_000


@dataclass
class Chunks:
    """The chunks of all texts, in order, padded on the right."""

    input_ids: Tensor  # [chunks, width]
    attention_mask: Tensor  # [chunks, width]
    token_type_ids: Tensor | None  # [chunks, width]
    counts: Tensor  # [batch]: how many chunks each text has

    @torch.compiler.disable
    def tokens(self, config: HiPoolConfig) -> Tokens:
        """Returns each token of the texts once, without special tokens. A shared one belongs to its first chunk."""
        texts = torch.repeat_interleave(self.counts)
        is_later = F.pad(texts, (1, 0), value=-1)[:-1] == texts
        first = len(config.chunk_prefix_ids or ()) + is_later * (config.chunk_capacity - config.chunk_stride)
        end = self.attention_mask.sum(dim=1) - len(config.chunk_suffix_ids or ())
        column = torch.arange(self.input_ids.shape[1], device=texts.device)
        owned = (column >= first[:, None]) & (column < end[:, None])
        sizes = owned.sum(dim=1)
        return Tokens(self.input_ids[owned], texts.repeat_interleave(sizes), sizes.cumsum(dim=0) - sizes)

    @torch.compiler.disable
    def select(self, rows: list[int], width: int) -> dict[str, Tensor]:
        """Returns the encoder's inputs [rows, width] for some of the chunks."""
        inputs = {"input_ids": self.input_ids[rows, :width], "attention_mask": self.attention_mask[rows, :width].long()}
        if self.token_type_ids is not None:
            inputs["token_type_ids"] = self.token_type_ids[rows, :width]
        return inputs


def count_chunks(content_lengths: Tensor, config: HiPoolConfig) -> Tensor:
    """Returns how many chunks are read of texts with content_lengths [batch] tokens between their special tokens."""
    beyond_first = (content_lengths - config.chunk_capacity).clamp(min=0)
    counts = 1 + (beyond_first + config.chunk_stride - 1) // config.chunk_stride
    return counts if config.max_chunks is None else counts.clamp(max=config.max_chunks)


def check_document_length(tokens: int, config: HiPoolConfig, subject: str = "A text") -> None:
    """Refuses a document of which more tokens would be read than HiPool supports."""
    read = tokens if config.max_chunks is None else min(tokens, config.max_chunks * config.chunk_length)
    if read > MAX_DOCUMENT_TOKENS:
        raise GraphpoolError(
            f"{subject} has at least {tokens:,} tokens, and HiPool reads at most {MAX_DOCUMENT_TOKENS:,}. "
            "Split it into several documents, or set max_chunks to read only its beginning."
        )


def cut_chunks(input_ids: Tensor, mask: Tensor, token_type_ids: Tensor | None, config: HiPoolConfig) -> Chunks:
    """Strips each text's special tokens, cuts the rest, and puts them on every chunk. Inputs are [batch, length]."""
    lengths = mask.sum(dim=1)
    check_document_length(int(lengths.max()), config)
    prefix = input_ids.new_tensor(config.chunk_prefix_ids or [])
    suffix = input_ids.new_tensor(config.chunk_suffix_ids or [])

    # Positions below index the real tokens of all texts laid end to end.
    tokens = input_ids[mask]
    text_end = lengths.cumsum(dim=0)
    text_start = text_end - lengths
    content_start = text_start + len(prefix) * _stands_at(tokens, prefix, text_start, lengths)
    content_end = text_end - len(suffix) * _stands_at(tokens, suffix, text_end - len(suffix), text_end - content_start)

    counts = count_chunks(content_end - content_start, config)
    text = torch.repeat_interleave(counts)
    number = torch.arange(len(text), device=text.device) - (counts.cumsum(dim=0) - counts)[text]
    start = content_start[text] + number * config.chunk_stride
    end = torch.minimum(start + config.chunk_capacity, content_end[text])
    sizes = (end - start + len(prefix) + len(suffix))[:, None]

    column = torch.arange(max(int(sizes.max()), 1), device=text.device)
    source = start[:, None] - len(prefix) + column
    chunk_ids = _take(tokens, source)
    chunk_ids[:, : len(prefix)] = prefix
    chunk_ids.scatter_(1, sizes - len(suffix) + column[: len(suffix)], suffix.expand(len(text), -1))
    chunk_mask = column < sizes
    chunk_ids.masked_fill_(~chunk_mask, getattr(config.text_config, "pad_token_id", None) or 0)

    chunk_types = None
    if token_type_ids is not None:
        # The text's own special tokens keep their types; added ones take their neighbour's.
        lowest = torch.where(number == 0, text_start[text], start)
        highest = torch.where(end == content_end[text], text_end[text], end) - 1
        chunk_types = _take(token_type_ids[mask], source.clamp(lowest[:, None], highest[:, None]))
        chunk_types *= (lengths > 0)[text, None]
    return Chunks(chunk_ids, chunk_mask, chunk_types, counts)


def _take(values: Tensor, positions: Tensor) -> Tensor:
    """Returns values [tokens] at `positions` of any shape. Callers discard what lies out of range."""
    return F.pad(values, (0, 1))[positions.clamp(0, len(values))]


def _stands_at(tokens: Tensor, pattern: Tensor, starts: Tensor, room: Tensor) -> Tensor:
    """Says for each text whether pattern [k] fits in room [batch] and stands at starts [batch] of tokens [tokens]."""
    found = _take(tokens, starts[:, None] + torch.arange(len(pattern), device=tokens.device))
    return (found == pattern).all(dim=1) & (room >= len(pattern))
