"""All the terms of a blend, fitted side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedModel

from ..encoding.batching import token_batches
from ..encoding.features import Features, length_of
from ..encoding.frozen_pass import FrozenPass, TextVectors
from ..modeling.length_groups import ungroup
from ..modeling.token_terms import mean_embedding_shares
from ..task import Task
from .folds import Folds
from .linear_terms import MeanTerm, NGramTerm, bucket_count, fit_mean_term, fit_ngram_term, ngram_counts
from .node_terms import Nodes, NodeTerms, fit_node_terms

# The terms that need no layer of the encoder. They come last.
CHEAP_TERMS = ("embeddings", "n-grams")
# What the terms may add to a checkpoint, less the n-grams' two arrays of buckets and the graph.
_MOST_VALUES = 9_000_000


class Encoded(NamedTuple):
    """Some texts as the encoder's layers see them."""

    frozen: FrozenPass
    vectors: Sequence[TextVectors]

    def nodes(self) -> Nodes:
        return Nodes([self.frozen.upper_nodes(one) for one in self.vectors], [one.sizes for one in self.vectors])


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
    model: PreTrainedModel,
    features: Sequence[Features],
    encoded: Encoded | None,
    labels: Tensor,
    folds: Folds,
    seed: int,
) -> Terms:
    """labels are class numbers [rows], or floats [rows, outputs]. Without `encoded`, only the cheap terms."""
    outputs = model.config.num_labels
    targets = F.one_hot(labels, outputs) if labels.ndim == 1 else labels
    nodes, layers, dense_values = None, {}, 2 * outputs**2
    if encoded:
        nodes = fit_node_terms(model, encoded.nodes(), labels, Task.of(model.config).problem_type, folds, seed)
        means = torch.stack([one.layer_means() for one in encoded.vectors], dim=1)
        layers = {
            layer: fit_mean_term(x, targets, folds) for layer, x in zip(encoded.frozen.layers, means, strict=True)
        }
        dense_values += nodes.heads.attention.weight.numel()

    buckets = bucket_count(sum(map(length_of, features)))
    groups, embedded, counts = [], [], []
    for rows, tokens in token_batches(model, features):
        groups.append(rows)
        embedded.append(mean_embedding_shares(tokens, model.get_input_embeddings()).cpu())
        counts.append(ngram_counts(tokens, len(rows), buckets))
    embeddings = fit_mean_term(ungroup(torch.cat(embedded), groups), targets, folds)
    dense_values += sum(term.weights.numel() for term in (*layers.values(), embeddings, embeddings))
    most_values = max(_MOST_VALUES - dense_values, _MOST_VALUES // 10)
    ngrams = fit_ngram_term(sparse.vstack(counts, "csr")[np.concatenate(groups).argsort()], targets, folds, most_values)
    return Terms(nodes, encoded.frozen.node_layers if encoded else [], layers, embeddings, ngrams)
