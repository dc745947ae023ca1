"""The n-gram term: TF-IDF of a text's hashed tokens and pairs of tokens, times a table of weights."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration.configuration_graphpool import BlendShape
from .term_module import EncoderSizes, TokenModule, Tokens

# Stored tables depend on these three numbers.
_PRIME = 2**31 - 1
_PAIRING = 1_000_003
_MIXING = 1_597_334_677


class NGramCounts(NamedTuple):
    """The distinct n-grams of each text, ordered by text and then by bucket."""

    texts: Tensor  # [distinct]
    buckets: Tensor  # [distinct]
    counts: Tensor  # [distinct]


def count_ngrams(tokens: Tokens, buckets: int) -> tuple[NGramCounts, Tensor]:
    """Hashes each token, and each token with the one before it, and counts them in each text.

    The second result [2 * tokens] says which of the distinct n-grams each token's two are.
    """
    has_previous = F.pad(tokens.texts, (1, 0), value=-1)[:-1] == tokens.texts
    # 0 would give the token alone, and 1 stands for the start of a text.
    previous = torch.where(has_previous, F.pad(tokens.ids, (1, 0))[:-1] + 2, 1)
    ngrams = torch.stack([tokens.ids, previous * _PAIRING + tokens.ids], dim=1)
    hashed = ngrams % _PRIME * _MIXING % _PRIME % buckets
    keys = (tokens.texts[:, None] * buckets + hashed).flatten()
    # On Apple's GPUs, `unique` can give wrong positions for keys over 2**24.
    counted = (keys.cpu() if keys.is_mps else keys).unique(return_inverse=True, return_counts=True)
    distinct, positions, counts = (part.to(keys.device) for part in counted)
    return NGramCounts(distinct // buckets, distinct % buckets, counts), positions


def tfidf(ngrams: NGramCounts, idf: Tensor, text_count: int) -> Tensor:
    """Returns (1 + log count) * idf for each n-gram [distinct], with each text scaled to length 1. idf is [buckets]."""
    values = (1 + ngrams.counts.float().log()) * idf.index_select(0, ngrams.buckets).float()
    squared_lengths = values.new_zeros(text_count).scatter_add(0, ngrams.texts, values * values)
    return values / squared_lengths.sqrt().index_select(0, ngrams.texts)


class NGrams(TokenModule):
    """Computes x W, where x is the `tfidf` of a text."""

    name = "ngrams"
    idf: Tensor
    rows: Tensor

    def __init__(self, buckets: int, rows: int, outputs: int) -> None:
        super().__init__()
        self.out_size = outputs
        self.register_buffer("idf", torch.ones(buckets))
        # Each bucket's row of the table. Row 0 is for all the buckets that have no weights.
        self.register_buffer("rows", torch.zeros(buckets, dtype=torch.int32))
        self.table = nn.Parameter(torch.zeros(rows, outputs))

    @classmethod
    def build(cls, shape: BlendShape, sizes: EncoderSizes) -> Self | None:
        if not shape.buckets:
            return None
        return cls(shape.buckets, shape.ngram_rows, shape.outputs)

    def node_shares(self, tokens: Tokens) -> Tensor:
        ngrams, positions = count_ngrams(tokens, len(self.idf))
        # There are at least as many nodes as texts.
        values = tfidf(ngrams, self.idf, text_count=len(tokens.starts))
        # The occurrences of an n-gram share its value equally.
        weights = (values / ngrams.counts).to(self.table.dtype)
        # On a CPU, index_select is four times as quick as indexing.
        rows = self.rows.index_select(0, ngrams.buckets).long()
        return F.embedding_bag(
            rows.index_select(0, positions),
            self.table,
            2 * tokens.starts,
            mode="sum",
            per_sample_weights=weights.index_select(0, positions),
        )

    def traced_sum(self, ids: Tensor) -> Tensor:
        # ONNX Runtime fails on empty tensors, so a second text of one token is added and then ignored.
        texts = F.pad(torch.zeros_like(ids), (0, 1), value=1)
        ngrams, _ = count_ngrams(Tokens(F.pad(ids, (0, 1)), texts, starts=ids[:0]), len(self.idf))
        values = tfidf(ngrams, self.idf, text_count=2) * (ngrams.texts == 0)
        return values @ self.table[self.rows[ngrams.buckets].long()]
