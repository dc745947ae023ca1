"""Fitting a blend: encode once, fit each term out of fold, weigh the terms, and put them into one model."""

import logging
import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData, examples_of
from ..encoding.batching import compute_logits
from ..encoding.fast_path import token_shares
from ..encoding.stored_tokens import StoredTokens, in_slices, tokenize_splits
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..runtime.processes import is_main_process
from ..settings.run_settings import Settings
from .assembling import assemble
from .fast_threshold import add_fast_path
from .folds import training_folds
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
    unlabelled = _check_data(data, settings)
    # Only running the encoder uses the cache.
    encoder = FrozenEncoder(data, settings, cache=Path())
    features, _ = tokenize_splits(data, encoder.model, encoder.tokenizer)
    if unlabelled is not None:
        encoder.tokenize(examples_of(unlabelled), "unlabelled texts")
    if data.can_be_checked():
        training_folds(data, features["train"], settings.data_seed)


@torch.no_grad()
def fit_blend(data: LabelledData, settings: Settings, cache: Path) -> Fit | None:
    """Trains a blend. Of several processes, all encode, and only the main one gets the result."""
    unlabelled = _check_data(data, settings)
    encoder = FrozenEncoder(data, settings, cache)
    if encoder.frozen is not None:
        encoder.frozen.share_out(data, encoder.tokenizer, unlabelled)
    if not is_main_process():
        return None
    if not data.can_be_checked():
        return fit_from_names(encoder, data, settings, unlabelled)
    return _fit_out_of_fold(encoder, data, settings, unlabelled)


def _check_data(data: LabelledData, settings: Settings) -> pa.Table | None:
    """Refuses data that no blend can be fitted on, and returns the unlabelled texts to learn from."""
    check_labels_have_words(data, settings)
    unlabelled = usable_unlabelled(data, settings)
    if data.can_be_checked():
        training_targets(data, settings)
    else:
        check_has_texts(data, unlabelled)
    return unlabelled


def _fit_out_of_fold(
    encoder: FrozenEncoder, data: LabelledData, settings: Settings, unlabelled: pa.Table | None
) -> Fit:
    start = encoder.model
    targets = training_targets(data, settings)
    features, seconds = tokenize_splits(data, start, encoder.tokenizer)
    folds = training_folds(data, features["train"], settings.data_seed)
    encoded: dict[str, EncodedTexts] = {}
    if encoder.frozen is not None:
        for split in features:
            vectors, encoding_seconds = encoder.frozen(features[split], f"{split} texts")
            encoded[split] = EncodedTexts(encoder.frozen, vectors)
            seconds[split] += encoding_seconds

    started = time.perf_counter()
    hints = encode_hints(encoder, data, settings, unlabelled, features["train"])
    texts = TrainingTexts(start, features["train"], encoded.get("train"), targets.values, folds, settings.seed, hints)
    terms = fit_terms(texts)
    out_of_fold = OutOfFold(data, settings, targets, terms, folds)
    fast = out_of_fold.fast()
    model = assemble(start, terms, out_of_fold.whole(), fast)
    held_out = {"full": out_of_fold.evaluate(out_of_fold.whole().logits, model.config)}
    described_terms = out_of_fold.describe_terms(start.config)
    _report_terms(described_terms, held_out["full"], has_validation="validation" in data.splits)
    if unlabelled is not None:
        _report_gain(len(unlabelled), described_terms, held_out["full"])
    if fast is not None:
        held_out["fast"] = add_fast_path(model, fast.logits, held_out["full"])
    training_seconds = time.perf_counter() - started + seconds["train"]

    scorer = _SplitScorer(data, features, encoded, start, terms, out_of_fold)
    evaluations = {"validation": held_out["full"]}
    for split in data.evaluation_splits:
        started = time.perf_counter()
        evaluations[split] = scorer.evaluate(model, split)
        seconds[split] += time.perf_counter() - started
    epochs = float(max(term.epochs for term in terms))
    return Fit(
        model,
        encoder.tokenizer,
        best_epoch=epochs,
        evaluations=evaluations,
        held_out=held_out,
        training_seconds=training_seconds,
        prediction_seconds=seconds,
        terms=described_terms,
        without=scorer.without,
        fit_novelty=partial(blend_novelty, texts),
        unlabelled_texts=0 if unlabelled is None else len(unlabelled),
    )


@dataclass
class _SplitScorer:
    """Scores a blend on a split of the data, from the vectors that are already stored."""

    data: LabelledData
    features: dict[str, StoredTokens]
    encoded: dict[str, EncodedTexts]
    start: PreTrainedModel
    terms: list[Term]
    out_of_fold: OutOfFold

    def evaluate(self, model: PreTrainedModel, split: str) -> Evaluation:
        """Returns the answers of a blend of these terms on a split."""
        if self.encoded:
            logits = _logits_from_stored(model, self.features[split], self.encoded[split])
        else:
            logits = compute_logits(model, self.features[split])
        return evaluate_logits(logits, model.config, self.data, split)

    @torch.no_grad()
    def without(self, name: str, split: str) -> Evaluation:
        """Returns the answers on a split once the weights are refitted without one term."""
        others = self.out_of_fold.without(name)
        model = assemble(self.start, self.terms, others, self.out_of_fold.fast())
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
