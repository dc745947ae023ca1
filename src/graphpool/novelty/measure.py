"""Turning closeness into novelty, and storing what that needs beside a model."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor

from .clusters import Clusters

NOVELTY_FILE = "novelty.safetensors"
# A model has a measure on its last layer, or on its input embeddings, or both. The fast path uses the second.
LAST_LAYER = "last_layer"
INPUT_EMBEDDINGS = "embeddings"

_QUANTILES = 201
# With fewer held-out texts than this, nothing can be said of what is usual.
_FEWEST_HELD_OUT = 2
# Further folds are skipped once so many texts were held out.
_ENOUGH_HELD_OUT = 1000


class NoveltyMeasure(NamedTuple):
    """Prototypes, with how close ordinary texts come to them."""

    clusters: Clusters
    usual_closeness: Tensor  # [quantiles], ascending, of texts that the prototypes were not made from

    def novelty(self, vectors: Tensor) -> Tensor:
        """Returns, for each of the vectors [texts, dim], the share [texts] of held-out texts that were closer."""
        closeness = self.clusters.closeness(vectors).numpy()
        shares_closer = np.linspace(1, 0, len(self.usual_closeness))
        return torch.from_numpy(np.interp(closeness, self.usual_closeness.numpy(), shares_closer))


# A model's measures, by the kind of vector that each reads.
Novelty = dict[str, NoveltyMeasure]


def fit_measure(
    fit: Callable[[NDArray[Any]], Clusters | None], splits: Iterable[tuple[NDArray[Any], Tensor]], texts: int
) -> NoveltyMeasure | None:
    """Returns the measure whose prototypes come from all the texts, or None if there are too few.

    Args:
        fit: Returns the prototypes of the texts that a mask [texts] marks.
        splits: For each fit, a mask [texts] of the texts to learn from, and vectors [held, dim] that are new to those.
        texts: The number of texts.
    """
    clusters = fit(np.ones(texts, bool))
    if clusters is None:
        return None
    return measure_of(clusters, held_out_closeness(lambda mask: clusters if mask.all() else fit(mask), splits))


def held_out_closeness(
    fit: Callable[[NDArray[Any]], Clusters | None], splits: Iterable[tuple[NDArray[Any], Tensor]]
) -> Tensor:
    """Returns how close [held] new texts come to prototypes. The arguments are as in `fit_measure`."""
    closeness = torch.zeros(0)
    for is_learnt, held_vectors in splits:
        partial = fit(is_learnt)
        if partial is not None:
            closeness = torch.cat([closeness, partial.closeness(held_vectors)])
        if len(closeness) >= _ENOUGH_HELD_OUT:
            break
    return closeness


def measure_of(clusters: Clusters, closeness: Tensor) -> NoveltyMeasure | None:
    """Returns the measure for which the closeness [held] of some new texts is usual, or None if they are too few."""
    if len(closeness) < _FEWEST_HELD_OUT:
        return None
    # Of n texts, the k-th least close has a new text below it with a chance of k / (n + 1), as these quantiles assume.
    quantiles = np.quantile(closeness.numpy(), np.linspace(0, 1, _QUANTILES), method="weibull")
    return NoveltyMeasure(clusters, torch.from_numpy(quantiles).float())


def save_novelty(novelty: Novelty, path: Path) -> None:
    """Writes a model's measures to one file."""
    tensors: dict[str, Tensor] = {}
    for kind, measure in novelty.items():
        parts = measure.clusters._asdict() | {"usual_closeness": measure.usual_closeness}
        tensors |= {f"{kind}.{name}": tensor.contiguous() for name, tensor in parts.items()}
    save_file(tensors, path)


def load_novelty(path: Path) -> Novelty:
    """Reads what `save_novelty` wrote."""
    # A copy leaves the file free, so that Windows can replace it.
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    novelty = {}
    for kind in sorted({name.partition(".")[0] for name in tensors}):
        clusters = Clusters(*(tensors[f"{kind}.{name}"] for name in Clusters._fields))
        novelty[kind] = NoveltyMeasure(clusters, tensors[f"{kind}.usual_closeness"])
    return novelty
