"""Mixes of a blend's terms, and how they score on the training texts that each term did not see."""

import math
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from ..data.labelled_data import LabelledData
from ..evaluation.scoring import Evaluation
from ..evaluation.thresholds import shared_threshold
from ..settings.run_settings import Settings
from ..task import decide
from ..task.row_weights import weighted_count
from ..task.target_scale import TargetScale
from .folds import Folds
from .mixing import Mix, fit_mix
from .terms import Term


class TrainingTargets(NamedTuple):
    """The training labels, as the terms and their mix are fitted to them."""

    values: Tensor  # class numbers [rows] or floats [rows, outputs]
    scale: TargetScale  # what leads back to the user's units
    class_weights: Tensor | None  # [outputs]


def training_targets(data: LabelledData, settings: Settings) -> TrainingTargets:
    """Returns the targets of the training split, and refuses class weights that do not suit them."""
    problem_type = data.task.problem_type
    outputs = len(data.task.labels)
    labels = torch.from_numpy(data.references("train"))
    scale = problem_type.target_scale(labels)
    values = problem_type.loss_targets(labels, outputs, scale)
    class_weights = None
    if settings.class_weights == "balanced":
        class_weights = problem_type.balanced_weights(values, outputs)
    return TrainingTargets(values, scale, class_weights)


class MixedTerms(NamedTuple):
    """Some terms with their fitted mix."""

    terms: tuple[Term, ...]
    mix: Mix
    logits: Tensor  # [scored rows, outputs], out of fold

    def scales_of(self, term: Term) -> Tensor:
        """Returns the factors [outputs] of a term's outputs in the logits. They are 0 for a term of another mix."""
        if term not in self.terms:
            return torch.zeros_like(self.mix.bias)
        return self.mix.scales_by_output[self.terms.index(term)]


class Result(NamedTuple):
    """How a blend does on the rows that were held out."""

    score: float  # in the main metric, or NaN where that is undefined
    loss: float  # the mean of that which the mix is fitted to


class OutOfFold:
    """Mixes and scores the terms' out-of-fold outputs. Each mix is fitted once."""

    def __init__(
        self, data: LabelledData, settings: Settings, targets: TrainingTargets, terms: list[Term], folds: Folds
    ) -> None:
        self._data = data
        self.terms = terms
        self._targets = targets
        self._rows = folds.scored
        # The mix is fitted on these of the scored rows, so that near-copies are not taken for more evidence.
        self._counted = folds.evidence.counted_among(folds.scored)
        self._row_weights = folds.evidence.given_to(folds.scored[self._counted])
        self._class_weights = None
        if targets.class_weights is not None:
            counted_targets = targets.values[torch.from_numpy(folds.evidence.is_counted)]
            self._class_weights = data.task.problem_type.balanced_weights(
                counted_targets, len(data.task.labels), folds.evidence.given_to(folds.evidence.is_counted)
            )
        self._references = data.references("train")[folds.scored]
        self._tunes_thresholds = data.task.problem_type.has_thresholds and settings.tune_thresholds
        self._lacks_examples = torch.from_numpy(data.lacks_examples())
        self._mixes: dict[tuple[Term, ...], Mix] = {}

    def whole(self) -> MixedTerms:
        """Returns the mix of all the terms."""
        return self._mixed(self.terms)

    def fast(self) -> MixedTerms | None:
        """Returns the mix of the terms that need no layer, or None if those are all the terms or cannot stand alone."""
        cheap = [term for term in self.terms if term.is_cheap]
        if len(cheap) in (0, len(self.terms)) or self._lacks_examples.any():
            return None
        return self._mixed(cheap)

    def without(self, name: str) -> MixedTerms:
        """Returns the mix of all the terms but one."""
        return self._mixed([term for term in self.terms if term.name != name])

    def evaluate(self, logits: Tensor, config: PreTrainedConfig) -> Evaluation:
        """Scores logits [scored rows, outputs]. This also sets the config's thresholds to those that suit them."""
        if self._tunes_thresholds:
            threshold = shared_threshold(logits.sigmoid().numpy(), self._references)
            config.label_thresholds = [threshold] * config.num_labels
        return Evaluation(self._data, decide(logits, config).numpy(), self._references, logits, "train", self._rows)

    def result(self, config: PreTrainedConfig) -> Result:
        """Returns how the mix of all the terms does. This sets the config's thresholds, as `evaluate` does."""
        logits = self.whole().logits
        score = self.evaluate(logits, config).main_score()
        targets = self._targets.values[self._rows[self._counted]]
        standard = self._targets.scale.standardize(logits[self._counted])
        problem_type = self._data.task.problem_type
        total = problem_type.total_loss(standard, targets, self._class_weights, row_weights=self._row_weights)
        loss = float(total) / weighted_count(len(targets), self._row_weights)
        return Result(math.nan if score is None else score, loss)

    def describe_terms(self, config: PreTrainedConfig) -> list[dict[str, Any]]:
        """Returns each term's score alone, its weight, and the score of the others."""
        whole = self.whole()
        described = []
        for term, weight in zip(self.terms, whole.mix.weights.tolist(), strict=True):
            alone = self.evaluate(self._mixed([term]).logits, config)
            without = None
            if len(self.terms) > 1:
                without = self.evaluate((self.without(term.name) if weight else whole).logits, config).main_score()
            described.append({"name": term.name, "score": alone.main_score(), "weight": weight, "without": without})
        return described

    def _mixed(self, terms: list[Term]) -> MixedTerms:
        key = tuple(terms)
        outputs = torch.stack([term.held_out for term in terms])
        if key not in self._mixes:
            self._mixes[key] = self._fit(terms, outputs[:, self._counted]).in_units(self._targets.scale)
        mix = self._mixes[key]
        return MixedTerms(key, mix, mix.logits(outputs).float())

    def _fit(self, terms: list[Term], outputs: Tensor) -> Mix:
        """Returns the mix of some terms, from their outputs [terms, counted rows, outputs]."""
        # The cheap terms' priors are small only beside the encoder's. By themselves, they start even.
        are_cheap = all(term.is_cheap for term in terms)
        priors = torch.tensor([1.0 if are_cheap else term.prior for term in terms])
        targets = self._targets.values[self._rows[self._counted]]
        fit = partial(
            fit_mix,
            targets=targets,
            problem_type=self._data.task.problem_type,
            class_weights=self._class_weights,
            row_weights=self._row_weights,
        )
        knows_names = torch.tensor([not term.needs_examples for term in terms])
        if not self._lacks_examples.any() or not knows_names.any():
            return fit(outputs, priors=priors)

        # No row has a label that lacks examples, so an ordinary mix would learn never to give it.
        known_outputs = outputs * knows_names[:, None, None]
        unbiased = fit(known_outputs, priors=priors * knows_names, has_bias=False)
        if knows_names.all():
            return unbiased
        ordinary = fit(outputs, priors=priors)
        return ordinary.with_outputs_of(unbiased, self._lacks_examples, outputs)
