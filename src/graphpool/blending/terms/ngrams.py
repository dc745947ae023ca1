"""The term that is linear in the TF-IDF of a text's tokens and pairs of tokens."""

from typing import Self

import numpy as np
from scipy import sparse

from ...configuration.configuration_graphpool import BlendShape
from ...modeling.blend_head import BlendHead
from ...modeling.term_module import Tokens
from ...modeling.token_terms import NGrams, count_ngrams
from ..ngram_ridge import NGramFit, ngram_ridge
from ..training_texts import TextSlice, TrainingTexts
from .term import Readout, SlicedTerm

_MOST_BUCKETS = 1 << 20
_BUCKETS_PER_TOKEN = 16
# The values that the terms may add to a checkpoint, not counting the graph and the two arrays of buckets.
_MOST_VALUES = 9_000_000


class NGramTerm(SlicedTerm):
    """The n-grams are hashed into buckets, so a checkpoint holds no word of the training texts."""

    name = "n-grams"
    prior = 0.3
    is_cheap = True
    fit: NGramFit

    def __init__(self, texts: TrainingTexts) -> None:
        # With so many buckets, few n-grams share one.
        tokens = int(texts.features.lengths.sum())
        self._buckets = min(_MOST_BUCKETS, 1 << (_BUCKETS_PER_TOKEN * tokens).bit_length())
        self._ridge = ngram_ridge(texts.ridge_targets, self._buckets, most_rows=_room_for_rows(texts))

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [cls(texts)]

    def add(self, texts: TextSlice) -> None:
        counts = [ngram_matrix(tokens, self._buckets) for _, tokens in texts.token_batches]
        positions = np.concatenate([positions for positions, _ in texts.token_batches])
        self._ridge.add(sparse.vstack(counts, "csr")[positions.argsort()])

    def solve(self) -> None:
        self.fit = self._ridge.solve()
        self.held_out = self.fit.held_out
        # It holds the training texts' counts.
        del self._ridge

    def add_to_shape(self, shape: BlendShape) -> None:
        shape.buckets = self._buckets
        shape.ngram_rows = len(self.fit.table)

    def install(self, head: BlendHead) -> Readout:
        weights = {"idf": self.fit.idf, "rows": self.fit.rows, "table": self.fit.table}
        head.get_submodule(NGrams.name).load_state_dict(weights)
        return self.fast_readout()

    def fast_readout(self) -> Readout:
        return Readout.identity(NGrams.name, outputs=len(self.fit.offset), bias=-self.fit.offset)


def ngram_matrix(tokens: Tokens, buckets: int) -> sparse.csr_array:
    """Returns the n-gram counts [texts, buckets] of tokens in which each text is one node."""
    ngrams, _ = count_ngrams(tokens, buckets)
    rows = ngrams.texts.cpu().int().numpy()
    columns = ngrams.buckets.cpu().int().numpy()
    counts = ngrams.counts.cpu().float().numpy()
    return sparse.csr_array((counts, (rows, columns)), shape=(len(tokens.starts), buckets))


def _room_for_rows(texts: TrainingTexts) -> int:
    """Returns the most rows that the table may have, after the dense weights that also grow with the labels."""
    hidden_size = texts.model.config.text_config.hidden_size
    # The classifier has columns for the mean vectors, for about one more, and for each label twice.
    classifier_columns = hidden_size * (len(texts.layers) + 2) + 2 * texts.outputs
    attention_columns = 2 * hidden_size * len(texts.node_layers)
    dense_values = texts.outputs * (classifier_columns + attention_columns)
    return max(_MOST_VALUES - dense_values, _MOST_VALUES // 10) // texts.outputs
