"""Fitting a blend: encode once, fit each term out of fold, weigh the terms, and put them into one model."""

import logging
import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..assembly.new_model import build_model_and_tokenizer
from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.backends import TORCH, training_backend
from ..encoding.batching import compute_logits
from ..encoding.fast_path import token_shares
from ..encoding.frozen_pass import FrozenPass
from ..encoding.stored_tokens import StoredTokens, in_slices, tokenize_splits
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..runtime.processes import default_device, is_main_process
from ..settings.run_settings import Settings
from .assembling import assemble
from .fast_threshold import add_fast_path
from .folds import training_folds
from .mean_sample import blend_novelty
from .out_of_fold import OutOfFold, training_targets
from .terms import Term, fit_terms
from .training_texts import EncodedTexts, TrainingTexts

logger = logging.getLogger(__name__)


def check_blend(data: LabelledData, settings: Settings) -> None:
    """Refuses all that `fit_blend` would refuse before it runs the encoder."""
    training_targets(data, settings)
    start, tokenizer = build_model_and_tokenizer(settings, data)
    if settings.use_layers:
        training_backend(start.to(_device(settings)), settings.backend)
    features, _ = tokenize_splits(data, start, tokenizer)
    training_folds(data, features["train"], settings.data_seed)


@torch.no_grad()
def fit_blend(data: LabelledData, settings: Settings, cache: Path) -> Fit | None:
    """Trains a blend. Of several processes, all encode, and only the main one gets the result."""
    targets = training_targets(data, settings)
    start, tokenizer = build_model_and_tokenizer(settings, data)
    start.to(_device(settings))
    frozen = None
    if settings.use_layers:
        frozen = FrozenPass(start, cache, training_backend(start, settings.backend))
        frozen.share_out(data, tokenizer)
    if not is_main_process():
        return None

    features, seconds = tokenize_splits(data, start, tokenizer)
    folds = training_folds(data, features["train"], settings.data_seed)
    encoded: dict[str, EncodedTexts] = {}
    if frozen is not None:
        if frozen.backend is not TORCH:
            start.config.backend = frozen.backend.name
        for split in features:
            vectors, encoding_seconds = frozen(features[split], f"{split} texts")
            encoded[split] = EncodedTexts(frozen, vectors)
            seconds[split] += encoding_seconds

    started = time.perf_counter()
    texts = TrainingTexts(start, features["train"], encoded.get("train"), targets.values, folds, settings.seed)
    terms = fit_terms(texts)
    out_of_fold = OutOfFold(data, settings, targets, terms, folds)
    model = assemble(start, terms, out_of_fold.whole(), out_of_fold.cheap())
    held_out = {"full": out_of_fold.evaluate(out_of_fold.whole().logits, model.config)}
    described_terms = out_of_fold.describe_terms(start.config)
    _report_terms(described_terms, held_out["full"], has_validation="validation" in data.splits)
    if encoded:
        held_out["fast"] = add_fast_path(model, out_of_fold.cheap().logits, held_out["full"])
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
        tokenizer,
        best_epoch=epochs,
        evaluations=evaluations,
        held_out=held_out,
        training_seconds=training_seconds,
        prediction_seconds=seconds,
        terms=described_terms,
        without=scorer.without,
        fit_novelty=partial(blend_novelty, texts),
    )


def _device(settings: Settings) -> torch.device | str:
    return "cpu" if settings.training.get("use_cpu") else default_device()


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
        model = assemble(self.start, self.terms, others, self.out_of_fold.cheap())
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
    lines = [heading, f"{'Term':<16}{metric:>12}{'Weight':>12}{'Without it':>12}"]
    for term in terms:
        lines.append(f"{term['name']:<16}{cell(term['score'])}{cell(term['weight'], 2)}{cell(term['without'])}")
    lines.append(f"{'the blend':<16}{cell(blended.main_score())}")
    logger.info("\n".join(lines))
