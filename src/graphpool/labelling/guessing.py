"""Quick guesses for unlabelled texts, from their mean vectors alone. `suggest` shows them, and chooses by them."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..blending.hints import MOST_LABELS_FOR_ALL_TERMS
from ..blending.prototype_fit import Examples, PrototypeFit, fit_prototypes
from ..blending.spreading import GUESS_SCALE, Spreader
from ..novelty.whitening import unit_deviations

# The last labels helped if they changed at least this share of the guessed labels, or of the guessed numbers' spread.
_LEAST_CHANGE_OF_LABELS = 0.02
_LEAST_CHANGE_OF_NUMBERS = 0.1
_RIDGE_PENALTY = 1.0


class Guesses(NamedTuple):
    """What is guessed for each unlabelled text."""

    answers: list[Any]  # a label or a number, or None where nothing is known
    scores: list[float | None]  # the probability of each guessed label
    doubts: Tensor  # [texts]: how much a label for each could teach
    wanted: list[Tensor]  # for each label without an example, a mask [texts] of those that seem to have it


class Guesser(ABC):
    """Guesses for one kind of data. Its texts are mean vectors [texts, dim].

    Attributes:
        guesses: The guesses for the unlabelled texts, from all the labelled ones.
    """

    guesses: Guesses

    @abstractmethod
    def effect_of(self, is_last: NDArray[Any]) -> tuple[str, bool] | None:
        """Says what the labelled texts that a mask [labelled] marks have changed, and whether that is a help."""


class NoGuesser(Guesser):
    """With no labels to tell apart, every text is as doubtful as any other."""

    def __init__(self, texts: int) -> None:
        self.guesses = Guesses([None] * texts, [None] * texts, torch.ones(texts), wanted=[])

    def effect_of(self, is_last: NDArray[Any]) -> None:
        return None


class LabelGuesser(Guesser):
    """Guesses labels with prototypes, which also learn from the names [labels, dim] and the unlabelled texts."""

    def __init__(self, labels: tuple[str, ...], labelled: Examples, unlabelled: Tensor, names: Tensor | None) -> None:
        self._labelled = labelled
        self._unlabelled = unlabelled
        self._names = names
        self._spreader = Spreader(labelled, unlabelled, names) if len(labels) <= MOST_LABELS_FOR_ALL_TERMS else None

        every = np.ones(len(labelled.targets), bool)
        cosines = self._fit(every).cosines(unlabelled)
        self._numbers = cosines.argmax(dim=1)
        # Prototypes that have learnt from their own guesses are too sure of them, so the plain ones get a vote too.
        both = torch.stack([cosines, self._plain_fit(every).cosines(unlabelled)])
        probabilities = (GUESS_SCALE * both).softmax(dim=2).mean(dim=0)
        best, second_best = probabilities.topk(2).values.unbind(dim=1)
        self.guesses = Guesses(
            answers=[labels[number] for number in self._numbers.tolist()],
            scores=probabilities.gather(1, self._numbers[:, None])[:, 0].tolist(),
            doubts=1 - (best - second_best),
            wanted=[self._numbers == number for number in (labelled.counts() == 0).nonzero()[:, 0]],
        )

    def effect_of(self, is_last: NDArray[Any]) -> tuple[str, bool] | None:
        if is_last.all() and self._names is None:
            return None
        earlier = self._fit(~is_last)
        last = self._labelled.only(is_last)
        changed = float((earlier.cosines(self._unlabelled).argmax(dim=1) != self._numbers).float().mean())
        right = int((earlier.cosines(last.vectors).argmax(dim=1) == last.targets).sum())
        effect = f"changed {changed:.1%} of the other guesses, and {right:,} of them had been guessed right"
        return effect, changed >= _LEAST_CHANGE_OF_LABELS

    def _fit(self, is_learnt: NDArray[Any]) -> PrototypeFit:
        """Returns the best prototypes that the labelled texts which a mask [labelled] marks allow."""
        return self._plain_fit(is_learnt) if self._spreader is None else self._spreader.fit(is_learnt)

    def _plain_fit(self, is_learnt: NDArray[Any]) -> PrototypeFit:
        return fit_prototypes(self._labelled.only(is_learnt), self._names, mean=self._unlabelled.mean(dim=0))


class NumberGuesser(Guesser):
    """Guesses targets [labelled] by ridge regression. A number has no doubt of its own, so only variety counts."""

    def __init__(self, labelled: Tensor, targets: Tensor, unlabelled: Tensor) -> None:
        mean = unlabelled.mean(dim=0)
        self._labelled = unit_deviations(labelled, mean).double()
        self._unlabelled = unit_deviations(unlabelled, mean).double()
        self._targets = targets.double()
        self._numbers = self._predict(np.ones(len(targets), bool))
        texts = len(unlabelled)
        self.guesses = Guesses(self._numbers.tolist(), [None] * texts, torch.ones(texts), wanted=[])

    def effect_of(self, is_last: NDArray[Any]) -> tuple[str, bool] | None:
        if is_last.all():
            return None
        moved = float((self._predict(~is_last) - self._numbers).square().mean().sqrt())
        is_help = moved >= _LEAST_CHANGE_OF_NUMBERS * float(self._targets.std())
        return f"moved the other guesses by {moved:.3g} on average", is_help

    def _predict(self, is_learnt: NDArray[Any]) -> Tensor:
        """Returns the numbers [unlabelled] from the labelled texts that a mask [labelled] marks."""
        vectors = self._labelled[is_learnt]
        targets = self._targets[is_learnt]
        centred = vectors - vectors.mean(dim=0)
        gram = centred.T @ centred + _RIDGE_PENALTY * torch.eye(vectors.shape[1])
        weights = torch.linalg.solve(gram, centred.T @ (targets - targets.mean()))
        return (self._unlabelled - vectors.mean(dim=0)) @ weights + targets.mean()
