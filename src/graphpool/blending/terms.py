"""All the terms of a blend, fitted side by side."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from transformers import PreTrainedModel

from ..encoding.batching import token_batches
from ..encoding.frozen_pass import FrozenPass, TextVectors
from ..encoding.stored_tokens import StoredTokens, in_slices
from ..modeling.length_groups import ungroup
from ..modeling.token_terms import mean_embedding_shares
from ..task import Task
from .folds import Folds
from .linear_terms import (
    MeanTerm,
    NGramTerm,
    as_targets,
    bucket_count,
    fit_mean_term,
    fit_ngram_term,
    merge_copies,
    ngram_counts,
)
from .node_terms import Nodes, NodeTerms, fit_node_terms
from .streamed_terms import StreamedMeanTerm, StreamedNGramTerm

# The terms that need no layer of the encoder. They come last.
CHEAP_TERMS = ("embeddings", "n-grams")
# What the terms may add to a checkpoint, less the n-grams' two arrays of buckets and the graph.
_MOST_VALUES = 9_000_000
# Of more training texts than this, the graph sees a random sample.
_MOST_GRAPH_TEXTS = 32_000


class Encoded(NamedTuple):
    """Some texts as the encoder's layers see them."""

    frozen: FrozenPass
    vectors: Sequence[TextVectors]

    def nodes(self, rows: Iterable[int]) -> Nodes:
        chosen = [self.vectors[row] for row in rows]
        return Nodes([self.frozen.upper_nodes(one) for one in chosen], [one.sizes for one in chosen])


class Terms(NamedTuple):
    nodes: NodeTerms | None
    node_layers: list[int]
    layers: dict[int, MeanTerm]
    embeddings: MeanTerm
    ngrams: NGramTerm

    @property
    def means(self) -> dict[str, MeanTerm]:
        return {f"layer {layer}": term for layer, term in self.layers.items()} | {"embeddings": self.embeddings}

    def held_out(self) -> dict[str, Tensor]:
        """Each term's out-of-fold outputs [scored rows, outputs], by name."""
        outputs = dict(zip(("graph", "label attention"), self.nodes.held_out, strict=True)) if self.nodes else {}
        return outputs | {name: term.held_out for name, term in self.means.items()} | {"n-grams": self.ngrams.held_out}

    def trust(self) -> Tensor:
        """[terms]: their weights' proportions until the data says otherwise. Upper layers need the fewest examples."""
        if not self.nodes:
            return torch.ones(2)
        depth = max(self.layers) or 1
        return torch.tensor([0.5, 0.5, *((layer / depth) ** 2 for layer in self.layers), 0.02, 0.3])


def fit_terms(
    model: PreTrainedModel, features: StoredTokens, encoded: Encoded | None, labels: Tensor, folds: Folds, seed: int
) -> Terms:
    """labels are class numbers [rows], or floats [rows, outputs]. Without `encoded`, only the cheap terms."""
    outputs, nodes = model.config.num_labels, None
    if encoded:
        rows = np.union1d(folds.scored, np.random.default_rng(seed).permutation(len(labels))[:_MOST_GRAPH_TEXTS])
        some = folds._replace(fold=folds.fold[rows], scored=rows.searchsorted(folds.scored))
        nodes = fit_node_terms(model, encoded.nodes(rows), labels[rows], Task.of(model.config).problem_type, some, seed)

    layers = encoded.frozen.layers if encoded else []
    width = model.config.text_config.hidden_size * (len(layers) + 2)
    dense_values = outputs * (2 * outputs + width) + (nodes.heads.attention.weight.numel() if nodes else 0)
    most_values, buckets = (
        max(_MOST_VALUES - dense_values, _MOST_VALUES // 10),
        bucket_count(int(features.lengths.sum())),
    )
    if folds.is_large:
        streams, ngram_stream = (
            [StreamedMeanTerm(folds) for _ in range(len(layers) + 1)],
            StreamedNGramTerm(folds, buckets),
        )
        for rows, vectors, counts in _linear_inputs(model, features, encoded, range(len(labels)), buckets):
            for stream, x in zip(streams, vectors, strict=True):
                stream.add(rows, x, as_targets(labels[rows], range(outputs)))
            ngram_stream.add(counts)
        means, ngrams = [stream.fit() for stream in streams], ngram_stream.fit(labels, outputs, most_values)
    else:
        _, parts, counted = zip(*_linear_inputs(model, features, encoded, folds.distinct, buckets), strict=True)
        y, copies = merge_copies(labels, outputs, folds)
        means = [fit_mean_term(torch.cat(x), y, copies, folds) for x in zip(*parts, strict=True)]
        ngrams = fit_ngram_term(sparse.vstack(counted, "csr"), y, copies, folds, most_values)
    by_layer = dict(zip(layers, means[:-1], strict=True))
    return Terms(nodes, encoded.frozen.node_layers if encoded else [], by_layer, means[-1], ngrams)


def _linear_inputs(
    model: PreTrainedModel, features: StoredTokens, encoded: Encoded | None, wanted: Iterable[int], buckets: int
) -> Iterator[tuple[NDArray[Any], list[Tensor], sparse.csr_array]]:
    """Slices of rows, with their means [rows, dim] in each layer and in the embeddings, and their n-gram counts."""
    for numbers, some in in_slices(features, wanted):
        groups, embedded, counts = [], [], []
        for rows, tokens in token_batches(model, some):
            groups.append(rows)
            embedded.append(mean_embedding_shares(tokens, model.get_input_embeddings()).cpu())
            counts.append(ngram_counts(tokens, len(rows), buckets))
        means: Any = torch.stack([encoded.vectors[row].layer_means() for row in numbers], dim=1) if encoded else []
        in_order = sparse.vstack(counts, "csr")[np.concatenate(groups).argsort()]
        yield np.array(numbers), [*means, ungroup(torch.cat(embedded), groups)], in_order
