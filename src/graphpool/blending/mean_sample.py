"""The mean vectors of a sample of the training texts, in memory, and the novelty measures that they give."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..encoding.stored_tokens import in_slices
from ..encoding.text_vectors import embedding_means
from ..modeling.term_module import EMBEDDINGS, MeanSource
from ..novelty.clusters import Clusters, fit_clusters
from ..novelty.measure import INPUT_EMBEDDINGS, LAST_LAYER, Novelty, held_out_closeness, measure_of
from ..novelty.sampling import MOST_CLUSTERED, cluster_labels, one_of_each, sample_rows
from .training_texts import TrainingTexts


class MeanSample:
    """Holds one mean vector for each of at most so many distinct texts, and for each scored row.

    Attributes:
        rows: The sampled rows [texts].
        labels: Their numbers [texts], as `cluster_labels` gives them.
        vectors: Their vectors [texts, dim].
    """

    def __init__(self, texts: TrainingTexts, source: MeanSource, most: int) -> None:
        folds = self._folds = texts.folds
        self._seed = texts.seed
        labels = cluster_labels(texts.targets.numpy(), texts.problem_type)
        # Near-copies would make a cluster of their own, whose prototype is all but one text's vector.
        counted = np.flatnonzero(folds.evidence.is_counted)
        self.rows = sample_rows(counted[one_of_each(folds.copy_of[counted])], labels, most, texts.seed)
        self.labels = labels[self.rows]
        scored_texts = folds.distinct[folds.copy_of[folds.scored]]
        needed = np.union1d(self.rows, scored_texts)
        vectors = read_means(texts, source, needed)
        self.vectors = vectors[needed.searchsorted(self.rows)]
        self._scored_vectors = vectors[needed.searchsorted(scored_texts)]

    def splits(self) -> Iterator[tuple[NDArray[Any], NDArray[Any], Tensor]]:
        """Yields three things for each fit.

        They are a mask of the texts that it may learn from, a mask of the scored rows that it answers, and the vectors
        [answered, dim] of those.
        """
        for is_learnt, is_held in self._folds.splits():
            answered: NDArray[Any] = is_held[self._folds.scored]
            if is_learnt[self.rows].any():
                yield is_learnt[self.rows], answered, self._scored_vectors[answered]

    def held_out(self, answer: Callable[[NDArray[Any], Tensor], Tensor], outputs: int) -> Tensor:
        """Returns out-of-fold outputs [scored rows, outputs].

        `answer` takes a mask [texts] of the texts to learn from and vectors [held, dim], and gives [held, outputs].
        """
        held_out = torch.zeros(len(self._scored_vectors), outputs, dtype=torch.float64)
        for is_learnt, answered, vectors in self.splits():
            held_out[answered] = answer(is_learnt, vectors).double()
        return held_out

    def clusters(self, is_learnt: NDArray[Any]) -> Clusters | None:
        """Returns the prototypes for novelty of the texts that a mask [texts] marks, or None if those are too few."""
        return fit_clusters(self.vectors[is_learnt], self.labels[is_learnt], self._seed)

    def closeness(self) -> Tensor:
        """Returns how close [held] the scored rows come to prototypes that were made without them."""
        return held_out_closeness(self.clusters, ((is_learnt, vectors) for is_learnt, _, vectors in self.splits()))


def blend_novelty(texts: TrainingTexts, unseen: Sequence[TrainingTexts] = ()) -> Novelty:
    """Returns a blend's measures of novelty: on the input embeddings, and on the last layer if that is run.

    Where the encoder has learnt from the texts, `unseen` holds them as other encoders read them, each of which did not
    learn from the rows that it scores. Those rows then say how close a new text usually is.
    """
    sources: dict[str, MeanSource] = {INPUT_EMBEDDINGS: EMBEDDINGS}
    if texts.layers:
        sources[LAST_LAYER] = texts.layers[-1]
    novelty = {}
    for kind, source in sources.items():
        sample = MeanSample(texts, source, MOST_CLUSTERED)
        clusters = sample.clusters(np.ones(len(sample.rows), bool))
        if clusters is None:
            return {}
        samples = [MeanSample(other, source, MOST_CLUSTERED) for other in unseen] or [sample]
        measure = measure_of(clusters, torch.cat([one.closeness() for one in samples]))
        if measure is None:
            return {}
        novelty[kind] = measure
    return novelty


def read_means(texts: TrainingTexts, source: MeanSource, rows: NDArray[Any]) -> Tensor:
    """Returns some rows' mean vectors [rows, dim]."""
    means = []
    for slice_rows, features in in_slices(texts.features, rows):
        if texts.encoded is not None and isinstance(source, int):
            means.append(texts.encoded.layer_means(slice_rows)[source].clone())
        else:
            means.append(embedding_means(texts.model, features))
    return torch.cat(means)
