"""Prototypes of small clusters of texts, and how close a text comes to them."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .whitening import unit_deviations, whitening_matrix

_TEXTS_PER_CLUSTER = 6
# With more texts, the clusters grow instead.
_MOST_CLUSTERS = 1000
_CLUSTERING_STEPS = 4
# A prototype is never the vector of one text.
_FEWEST_IN_CLUSTER = 2


class Clusters(NamedTuple):
    """The prototypes of some texts, in the whitened space in which a text is compared with them."""

    mean: Tensor  # [dim]
    whitening: Tensor  # [dim, dim]
    prototypes: Tensor  # [clusters, dim], each of length 1

    def closeness(self, vectors: Tensor) -> Tensor:
        """Returns the highest cosine [texts] of each of the vectors [texts, dim] to a prototype."""
        whitened = F.normalize((vectors - self.mean) @ self.whitening, dim=1)
        return (whitened @ self.prototypes.T).amax(dim=1)

    def extended(self, vectors: Tensor, labels: NDArray[Any], seed: int) -> "Clusters":
        """Returns these prototypes together with those of further texts. The arguments are as in `fit_clusters`."""
        centres, _ = _cluster(unit_deviations(vectors, self.mean), labels, seed)
        added = F.normalize(centres @ self.whitening, dim=1)
        return self._replace(prototypes=torch.cat([self.prototypes, added]))


def fit_clusters(vectors: Tensor, labels: NDArray[Any], seed: int) -> Clusters | None:
    """Returns the prototypes of distinct texts' vectors [texts, dim], or None if there are too few texts for any.

    Only texts with the same number in labels [texts] share a cluster. A label with several topics gets several.
    """
    mean = vectors.mean(dim=0)
    centres, residuals = _cluster(unit_deviations(vectors, mean), labels, seed)
    if not len(centres):
        return None
    whitening = whitening_matrix(residuals)
    return Clusters(mean, whitening, F.normalize(centres @ whitening, dim=1))


def _cluster(units: Tensor, labels: NDArray[Any], seed: int) -> tuple[Tensor, Tensor]:
    """Returns the clusters' means [clusters, dim], and how their members differ from them [members, dim]."""
    cluster_of = torch.from_numpy(_assign(units.numpy(), labels, seed))
    sizes = torch.bincount(cluster_of)
    centres = units.new_zeros(len(sizes), units.shape[1]).index_add(0, cluster_of, units) / sizes.clamp(min=1)[:, None]
    is_kept = sizes >= _FEWEST_IN_CLUSTER
    residuals = (units - centres[cluster_of])[is_kept[cluster_of]]
    return centres[is_kept], residuals


def _assign(units: NDArray[np.float32], labels: NDArray[Any], seed: int) -> NDArray[np.int64]:
    """Returns each text's cluster [texts], from k-means within each label."""
    # SciPy takes a while to import, which predicting should not wait for.
    from scipy.cluster.vq import kmeans2

    _, label_of, label_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    # Labels that are too small for a cluster of their own are clustered together.
    label_of = np.where(label_sizes[label_of] < _FEWEST_IN_CLUSTER, -1, label_of)
    cluster_size = max(_TEXTS_PER_CLUSTER, math.ceil(len(units) / _MOST_CLUSTERS))
    random = np.random.default_rng(seed)
    cluster_of = np.zeros(len(units), np.int64)
    clusters_so_far = 0
    for label in np.unique(label_of):
        rows = np.flatnonzero(label_of == label)
        count = max(round(len(rows) / cluster_size), 1)
        cluster_of[rows] = clusters_so_far
        if count > 1:
            starts = units[random.choice(rows, count, replace=False)]
            # It warns of a cluster that ends up empty, which is then simply left out.
            with warnings.catch_warnings(action="ignore"):
                cluster_of[rows] += kmeans2(units[rows], starts, iter=_CLUSTERING_STEPS, minit="matrix")[1]
        clusters_so_far += count
    return cluster_of
