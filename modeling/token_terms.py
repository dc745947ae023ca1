"""The terms of a blend that need no encoder layer: the mean input embedding, and hashed n-grams."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_PRIME, _PAIRING, _MIXING = 2**31 - 1, 1_000_003, 1_597_334_677


class Tokens(NamedTuple):
    """The tokens of a batch, laid end to end."""

    ids: Tensor  # [tokens]
    texts: Tensor  # [tokens]: the text of each, ascending
    starts: Tensor  # [nodes]: where each node's tokens start


def count_ngrams(tokens: Tokens, buckets: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Hash each token, and each with the one before it.

    Returns the text, the bucket and the count [distinct] of each n-gram of each text, and which of those each token's
    two n-grams are [2 * tokens].
    """
    follows = F.pad(tokens.texts, (1, 0), value=-1)[:-1] == tokens.texts
    before = torch.where(follows, F.pad(tokens.ids, (1, 0))[:-1] + 2, 1)
    hashed = torch.stack([tokens.ids, before * _PAIRING + tokens.ids], dim=1) % _PRIME * _MIXING % _PRIME % buckets
    keys, which, counts = (
        (tokens.texts[:, None] * buckets + hashed).flatten().unique(return_inverse=True, return_counts=True)
    )
    return keys // buckets, keys % buckets, counts, which


def mean_embedding_shares(tokens: Tokens, embeddings: nn.Module) -> Tensor:
    """[nodes, dim], which add up to the mean input embedding of each text."""
    distinct, which = tokens.ids.unique(return_inverse=True)
    vectors = embeddings(distinct)
    weights = 1 / torch.bincount(tokens.texts)[tokens.texts].to(vectors.dtype)
    return F.embedding_bag(which, vectors, tokens.starts, mode="sum", per_sample_weights=weights)


class NGrams(nn.Module):
    """x W, where x holds (1 + log count) * idf for each bucket of a text's n-grams, scaled to length 1."""

    idf: Tensor
    rows: Tensor

    def __init__(self, buckets: int, rows: int, width: int) -> None:
        super().__init__()
        self.register_buffer("idf", torch.ones(buckets))
        # Each bucket's row of the table. Row 0 is for all that have no weights.
        self.register_buffer("rows", torch.zeros(buckets, dtype=torch.int32))
        self.table = nn.Parameter(torch.zeros(rows, width))

    def forward(self, tokens: Tokens) -> Tensor:
        """[nodes, width], which add up to x W for each text."""
        texts, buckets, counts, which = count_ngrams(tokens, len(self.idf))
        values = (1 + counts.log()) * self.idf[buckets].float()
        lengths = values.new_zeros(len(tokens.starts)).index_add_(0, texts, values.square()).sqrt()
        weights = (values / lengths[texts] / counts).to(self.table.dtype)
        rows = self.rows[buckets].long()
        return F.embedding_bag(
            rows[which], self.table, 2 * tokens.starts, mode="sum", per_sample_weights=weights[which]
        )
