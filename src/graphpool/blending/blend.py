"""Fitting a blend: encode once, fit each term out of fold, weigh the terms, and put them into one model."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData, examples_of
from ..encoding.batching import compute_logits
from ..encoding.fast_path import token_shares
from ..encoding.stored_tokens import StoredTokens, in_slices, tokenize_splits
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..novelty.measure import Novelty
from ..runtime.processes import is_main_process
from ..settings.run_settings import Settings
from .assembling import assemble
from .fast_threshold import add_fast_path
from .folds import Folds, training_folds
from .from_names import check_has_texts, fit_from_names
from .frozen_encoder import FrozenEncoder
from .hints import check_labels_have_words, encode_hints, usable_unlabelled
from .mean_sample import blend_novelty
from .out_of_fold import OutOfFold, training_targets
from .terms import SpreadTerm, Term, fit_terms
from .training_texts import EncodedTexts, TrainingTexts

logger = logging.getLogger(__name__)


def check_blend(data: LabelledData, settings: Settings) -> None:
    """Refuses all that `fit_blend` would refuse before it runs the encoder."""
    # Only running the encoder uses the cache.
    run = BlendRun(data, settings, cache=Path())
    features = run.features
    if run.unlabelled is not None:
        run.encoder.tokenize(examples_of(run.unlabelled), "unlabelled texts")
    if data.can_be_checked():
        training_folds(data, features["train"], settings.data_seed)


@torch.no_grad()
def fit_blend(data: LabelledData, settings: Settings, cache: Path) -> Fit | None:
    """Trains a blend. Of several processes, all encode, and only the main one gets the result."""
    run = BlendRun(data, settings, cache)
    run.share_out(data)
    if not is_main_process():
        return None
    if not data.can_be_checked():
        return fit_from_names(run.encoder, data, settings, run.unlabelled)
    texts = run.training_texts()
    return run.finish(run.mix(fit_terms(texts), texts.folds), partial(blend_novelty, texts))


class BlendRun:
    """Holds the steps from checked data to a blend, and what they share.

    Attributes:
        unlabelled: The unlabelled texts to learn from, if there are any.
        encoder: The encoder that the terms read, under an untrained model.
    """

    def __init__(self, data: LabelledData, settings: Settings, cache: Path) -> None:
        self.data = data
        self.settings = settings
        check_labels_have_words(data, settings)
        self.unlabelled = usable_unlabelled(data, settings)
        if data.can_be_checked():
            self.targets = training_targets(data, settings)
        else:
            check_has_texts(data, self.unlabelled)
        self.encoder = FrozenEncoder(data, settings, cache)
        self._started = time.perf_counter()
        # What a split's texts cost, even where the cache has spared this run the work.
        self._seconds: dict[str, float] = {}

    @cached_property
    def features(self) -> dict[str, StoredTokens]:
        """The tokens of each split."""
        features, self._seconds = tokenize_splits(self.data, self.encoder.model, self.encoder.tokenizer)
        self._started = time.perf_counter()
        return features

    @cached_property
    def folds(self) -> Folds:
        """The folds of the training split."""
        return training_folds(self.data, self.features["train"], self.settings.data_seed)

    def share_out(self, data: LabelledData) -> None:
        """Has each of several processes encode its share of some splits, and of the unlabelled texts."""
        if self.encoder.frozen is not None:
            self.encoder.frozen.share_out(data, self.encoder.tokenizer, self.unlabelled)

    def training_texts(self) -> TrainingTexts:
        """Encodes the training texts and the hints, with the encoder as it is now."""
        features = self.features["train"]
        folds = self.folds
        encoded = self._encode("train")
        hints = encode_hints(self.encoder, self.data, self.settings, self.unlabelled, features)
        return TrainingTexts(
            self.encoder.model, features, encoded, self.targets.values, folds, self.settings.seed, hints
        )

    def mix(self, terms: list[Term], folds: Folds) -> OutOfFold:
        """Returns the mixes of fitted terms, whose held-out outputs are for the scored rows of `folds`."""
        return OutOfFold(self.data, self.settings, self.targets, terms, folds)

    def finish(self, out_of_fold: OutOfFold, fit_novelty: Callable[[], Novelty]) -> Fit:
        """Puts the terms and the encoder into one model, reports on it, and scores it on the other splits."""
        start = self.encoder.model
        fast = out_of_fold.fast()
        model = assemble(start, out_of_fold.terms, out_of_fold.whole(), fast)
        held_out = {"full": out_of_fold.evaluate(out_of_fold.whole().logits, model.config)}
        described_terms = out_of_fold.describe_terms(start.config)
        _report_terms(described_terms, held_out["full"], has_validation="validation" in self.data.splits)
        if self.unlabelled is not None:
            _report_gain(len(self.unlabelled), described_terms, held_out["full"])
        if fast is not None:
            held_out["fast"] = add_fast_path(model, fast.logits, held_out["full"])
        training_seconds = time.perf_counter() - self._started + self._seconds["train"]

        encoded = {split: self._encode(split) for split in self.data.evaluation_splits}
        scorer = _SplitScorer(self.data, self.features, encoded, start, out_of_fold)
        evaluations = {"validation": held_out["full"]}
        for split in self.data.evaluation_splits:
            started = time.perf_counter()
            evaluations[split] = scorer.evaluate(model, split)
            self._seconds[split] += time.perf_counter() - started
        return Fit(
            model,
            self.encoder.tokenizer,
            best_epoch=float(max(term.epochs for term in out_of_fold.terms)),
            evaluations=evaluations,
            held_out=held_out,
            training_seconds=training_seconds,
            prediction_seconds=self._seconds,
            terms=described_terms,
            without=scorer.without,
            fit_novelty=fit_novelty,
            unlabelled_texts=0 if self.unlabelled is None else len(self.unlabelled),
        )

    def _encode(self, split: str) -> EncodedTexts | None:
        """Returns a split's vectors, or None where no layer is run."""
        started = time.perf_counter()
        frozen = self.encoder.frozen
        if frozen is None:
            return None
        vectors, seconds = frozen(self.features[split], f"{split} texts")
        self._seconds[split] += seconds
        # The store knows what the vectors cost, so the run's own clock skips this time.
        self._started += time.perf_counter() - started
        return EncodedTexts(frozen, vectors)


@dataclass
class _SplitScorer:
    """Scores a blend on a split of the data, from the vectors that are already stored."""

    data: LabelledData
    features: dict[str, StoredTokens]
    encoded: dict[str, EncodedTexts | None]
    start: PreTrainedModel
    out_of_fold: OutOfFold

    def evaluate(self, model: PreTrainedModel, split: str) -> Evaluation:
        """Returns the answers of a blend of these terms on a split."""
        encoded = self.encoded[split]
        if encoded is not None:
            logits = _logits_from_stored(model, self.features[split], encoded)
        else:
            logits = compute_logits(model, self.features[split])
        return evaluate_logits(logits, model.config, self.data, split)

    @torch.no_grad()
    def without(self, name: str, split: str) -> Evaluation:
        """Returns the answers on a split once the weights are refitted without one term."""
        others = self.out_of_fold.without(name)
        model = assemble(self.start, self.out_of_fold.terms, others, self.out_of_fold.fast())
        # This sets the smaller blend's own thresholds.
        self.out_of_fold.evaluate(others.logits, model.config)
        return self.evaluate(model, split)


def _logits_from_stored(model: PreTrainedModel, features: StoredTokens, encoded: EncodedTexts) -> Tensor:
    """Returns a blend's logits [texts, outputs] without running its encoder again."""
    head = model.base_model.pre_classifier
    logits = torch.empty(len(features), model.config.num_labels)
    for slice_rows, slice_features in in_slices(features):
        nodes = encoded.nodes(slice_rows)
        shares = token_shares(model, slice_features)
        for group in nodes.groups(np.arange(len(slice_rows))):
            rows = [slice_rows[position] for position in group]
            means = {layer: mean.to(model.device) for layer, mean in encoded.layer_means(rows).items()}
            joined, _ = head.join(*nodes.batch(group, model.device), means, shares[group])
            logits[rows] = model.classifier(joined).cpu()
    return logits


def _report_terms(terms: list[dict[str, Any]], blended: Evaluation, has_validation: bool) -> None:
    """Logs the table of each term's score and weight."""

    def cell(value: float | None, digits: int = 3) -> str:
        return f"{math.nan if value is None else value:>12.{digits}f}"

    heading = f"Out-of-fold scores on {len(blended.references):,} training texts."
    if not has_validation:
        heading += " These serve as the validation scores, which flatter a little: the weights saw them."
    metric = blended.data.task.problem_type.main_metric
    lines = [heading, f"{'Term':<18}{metric:>12}{'Weight':>12}{'Without it':>12}"]
    for term in terms:
        lines.append(f"{term['name']:<18}{cell(term['score'])}{cell(term['weight'], 2)}{cell(term['without'])}")
    lines.append(f"{'the blend':<18}{cell(blended.main_score())}")
    logger.info("\n".join(lines))


def _report_gain(count: int, terms: list[dict[str, Any]], blended: Evaluation) -> None:
    """Logs what so many unlabelled texts added to the out-of-fold score."""
    without = next(term["without"] for term in terms if term["name"] == SpreadTerm.name)
    metric = blended.data.task.problem_type.main_metric
    logger.info(
        f"Out of fold, the {metric} is {blended.main_score():.3f} with the {count:,} unlabelled texts, "
        f"and {without:.3f} without them."
    )
