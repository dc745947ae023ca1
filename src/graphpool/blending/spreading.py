"""Learning from unlabelled texts: guess their labels, smooth the guesses over a graph of the texts, and fit again."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from ..novelty.whitening import unit_deviations
from .prototype_fit import Examples, PrototypeFit, fit_prototypes

# Cosines times this are the logits of a guess.
GUESS_SCALE = 20.0
_ROUNDS = 2
# With few labels to hold on to, the guesses need more rounds to settle.
_ROUNDS_FROM_NAMES = 3

_NEIGHBOURS = 7
_EDGE_POWER = 3
_SIMILARITIES_AT_ONCE = 1 << 23
_SPREADING_STEPS = 6
# In each step, a text takes this share of its guess from its neighbours.
_NEIGHBOURS_SHARE = 0.7
# In the graph and in the new prototypes, a labelled text counts as so many guessed ones.
_LABEL_WEIGHT_IN_GRAPH = 15.0
_LABEL_WEIGHT_IN_FIT = 5.0
_NAME_WEIGHT_IN_FIT = 3.0
# Thousands of texts estimate the covariance better than a few examples do.
_SHRINKAGE = 0.6
# How sharply a text stops counting as its closeness falls below that of labelled texts.
_BELONGING_SCALE = 30.0


def text_graph(vectors: Tensor) -> sparse.csr_array:
    """Returns the adjacency [texts, texts] that joins each of vectors [texts, dim] to its nearest neighbours.

    An edge weighs its cosine cubed. The matrix is made symmetric, and normalised as D^-1/2 A D^-1/2, as in a GCN.
    """
    count = len(vectors)
    neighbours = min(_NEIGHBOURS, count - 1)
    units = unit_deviations(vectors, vectors.mean(dim=0))
    cosines = torch.empty(count, neighbours)
    nearest = torch.empty(count, neighbours, dtype=torch.long)
    for rows in torch.arange(count).split(max(_SIMILARITIES_AT_ONCE // count, 1)):
        similarities = units[rows] @ units.T
        similarities[torch.arange(len(rows)), rows] = -1
        cosines[rows], nearest[rows] = similarities.topk(neighbours)

    weights = cosines.clamp(min=0).pow(_EDGE_POWER).flatten().numpy()
    directed = sparse.csr_array((weights, nearest.flatten().numpy(), np.arange(count + 1) * neighbours), (count, count))
    edges = directed + directed.T
    inverse_roots = sparse.diags_array((edges.sum(axis=1) + np.float32(1e-9)) ** -0.5)
    return (inverse_roots @ edges @ inverse_roots).tocsr()


class Spreader:
    """Fits prototypes on some labelled texts together with unlabelled ones. All its fits share one graph.

    Args:
        labelled: Examples with class numbers. There may be none.
        unlabelled: The other texts' mean vectors [texts, dim].
        names: The unit vectors [labels, dim] of the labels' names, or None to leave the names out.
        least_closeness: A text that has no prototype as close as this cosine probably fits no label, and counts less.
            None takes every text to have one of the labels.
    """

    def __init__(
        self, labelled: Examples, unlabelled: Tensor, names: Tensor | None, least_closeness: float | None = None
    ) -> None:
        self._labelled = labelled
        self._unlabelled = unlabelled
        self._names = torch.zeros(labelled.outputs, unlabelled.shape[1]) if names is None else names
        self._least_closeness = least_closeness
        self._graph = text_graph(torch.cat([labelled.vectors, unlabelled]))

    @torch.no_grad()
    def fit(self, is_learnt: NDArray[Any] | None = None) -> PrototypeFit:
        """Returns the prototypes that learn from the labelled texts that a mask [labelled] marks, or from them all.

        The other labelled texts stay in the graph, where they only pass guesses on.
        """
        if is_learnt is None:
            is_learnt = np.ones(len(self._labelled.targets), bool)
        learnt = self._labelled.only(is_learnt)
        marks = F.one_hot(self._labelled.targets, learnt.outputs).float() * torch.from_numpy(is_learnt)[:, None]
        class_means = _class_means(learnt, self._unlabelled.mean(dim=0))
        fit = fit_prototypes(learnt, self._names, mean=class_means.mean(dim=0))
        # A label without an example and without a name would get the texts that are close to no prototype.
        is_known = fit.directions.any(dim=1)
        cosines = fit.cosines(self._unlabelled)
        belonging = self._belonging(cosines, marks)

        vectors = torch.cat([learnt.vectors, self._unlabelled])
        weights = torch.cat([_LABEL_WEIGHT_IN_FIT * learnt.weights(), belonging])
        seeds = _LABEL_WEIGHT_IN_GRAPH * marks * self._labelled.weights()[:, None]
        rounds = _ROUNDS if learnt.counts().all() else _ROUNDS_FROM_NAMES
        for number in range(rounds):
            if number:
                cosines = fit.cosines(self._unlabelled)
            guesses = self._spread(seeds, (GUESS_SCALE * cosines).softmax(dim=1) * is_known)
            # Dividing by each label's total keeps a label that is close to many texts from taking ever more of them.
            guesses = guesses / (belonging @ guesses).clamp(min=1e-9)
            guesses = F.normalize(F.normalize(guesses, p=1, dim=1).square(), p=1, dim=1)
            examples = Examples(vectors, torch.cat([marks[is_learnt], guesses]), learnt.outputs, weights)
            # From the middle of the labels, and not of the texts, directions stay apart where one label has most texts.
            middle = _class_means(examples, fit.mean).mean(dim=0)
            fit = fit_prototypes(
                examples, self._names, name_weight=_NAME_WEIGHT_IN_FIT, mean=middle, shrinkage=_SHRINKAGE
            )
        return fit

    def _belonging(self, cosines: Tensor, marks: Tensor) -> Tensor:
        """Returns how likely [unlabelled] each text is to have any label, from cosines [unlabelled, labels].

        marks are [labelled, labels], with zeros for the texts that are not learnt from.
        """
        if self._least_closeness is None:
            return torch.ones(len(cosines))
        belongs = torch.sigmoid(_BELONGING_SCALE * (cosines.amax(dim=1) - self._least_closeness))
        is_learnt = marks.sum(dim=1)
        spread = self._spread(
            torch.stack([is_learnt, torch.zeros_like(is_learnt)], dim=1), torch.stack([belongs, 1 - belongs], dim=1)
        )
        return F.normalize(spread, p=1, dim=1)[:, 0].square()

    def _spread(self, labelled: Tensor, unlabelled: Tensor) -> Tensor:
        """Returns values [unlabelled, width] once they and those [labelled, width] are smoothed over the graph."""
        start = torch.cat([labelled, unlabelled]).numpy()
        values = start
        for _ in range(_SPREADING_STEPS):
            values = _NEIGHBOURS_SHARE * (self._graph @ values) + (1 - _NEIGHBOURS_SHARE) * start
        return torch.from_numpy(values[len(labelled) :]).float()


def learn_prototypes(labelled: Examples, unlabelled: Tensor | None, names: Tensor | None) -> PrototypeFit:
    """Returns the prototypes from whatever there is, with no check. The arguments are as in `Spreader`."""
    if unlabelled is not None:
        return Spreader(labelled, unlabelled, names).fit()
    return fit_prototypes(labelled, names)


def _class_means(examples: Examples, otherwise: Tensor) -> Tensor:
    """Returns each label's weighted mean vector [labels, dim]. A label without texts gets `otherwise` [dim]."""
    weights = examples.weights()[:, None]
    totals = examples.sums(weights)
    means = examples.sums(weights * examples.vectors) / totals.clamp(min=1e-9)
    return torch.where(totals > 1e-6, means, otherwise)
