"""Fitting a blend: encode once, fit each term out of fold, weigh the terms, and put them into one model."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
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
from ..encoding.fast_path import classifier_checksum, sure_rows, token_shares
from ..encoding.features import Features, text_key
from ..encoding.frozen_pass import FrozenPass
from ..encoding.stored_tokens import in_slices, tokenize_splits
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..runtime.messages import option
from ..runtime.processes import default_device, is_main_process
from ..settings.run_settings import Settings
from ..task import decide
from .assembling import assemble
from .fast_threshold import choose_fast_threshold
from .folds import fold_strata, make_folds
from .out_of_fold import OutOfFold, standard_labels
from .terms import Encoded, fit_terms

logger = logging.getLogger(__name__)


def check_blend(data: LabelledData, settings: Settings) -> None:
    """Refuses all that `fit_blend` would refuse before it runs the encoder."""
    labels = standard_labels(data)[0]
    if settings.class_weights == "balanced":
        data.task.problem_type.balanced_weights(labels, len(data.task.labels))
    model, tokenizer = build_model_and_tokenizer(settings, data)
    features, _ = tokenize_splits(data, model, tokenizer)
    make_folds(map(text_key, features["train"]), fold_strata(labels.numpy()), settings.data_seed)


@torch.no_grad()
def fit_blend(data: LabelledData, settings: Settings, cache: Path) -> Fit | None:
    """Of several processes, all encode and only the main one gets the result."""
    labels = standard_labels(data)[0]
    model, tokenizer = build_model_and_tokenizer(settings, data)
    model.to("cpu" if settings.training.get("use_cpu") else default_device())
    frozen = None
    if settings.use_layers:
        frozen = FrozenPass(model, cache, training_backend(model, settings.backend))
        frozen.share_out(data, tokenizer)
    if not is_main_process():
        return None
    features, seconds = tokenize_splits(data, model, tokenizer)
    folds = make_folds(map(text_key, features["train"]), fold_strata(labels.numpy()), settings.data_seed)
    encoded: dict[str, Encoded] = {}
    if frozen:
        if frozen.backend is not TORCH:
            model.config.backend = frozen.backend.name
        for split in features:
            vectors, spent = frozen(features[split], f"{split} texts")
            encoded[split] = Encoded(frozen, vectors)
            seconds[split] += spent

    started = time.perf_counter()
    terms = fit_terms(model, features["train"], encoded.get("train"), labels, folds, settings.seed)
    out_of_fold = OutOfFold(data, settings, terms, folds)
    (mix, logits), (cheap_mix, cheap_logits) = out_of_fold.whole(), out_of_fold.cheap()
    blend = assemble(model, terms, mix, cheap_mix)
    evaluations = {"validation": out_of_fold.evaluate(logits, blend.config)}
    paths, described = {"full": evaluations["validation"]}, out_of_fold.describe_terms(model.config)
    _report(described, evaluations["validation"], "validation" in data.splits)
    if encoded:
        chosen = choose_fast_threshold(cheap_logits, logits, paths["full"].references, blend.config)
        blend.config.fast_path = chosen | {"classifier": classifier_checksum(blend)}
        is_sure = sure_rows(cheap_logits, blend.config)[:, None]
        logits = torch.where(is_sure, cheap_logits, logits)
        paths["fast"] = replace(paths["full"], logits=logits, predictions=decide(logits, blend.config).numpy())
        logger.info(
            f"With {option('fast', True)}, predicting skips the encoder for about {chosen['share']:.0%} of texts."
        )
    training_seconds = time.perf_counter() - started + seconds["train"]

    def tested(one: PreTrainedModel, split: str) -> Evaluation:
        some = features[split]
        logits = _stored_logits(one, some, encoded[split]) if encoded else compute_logits(one, some)
        return evaluate_logits(logits, one.config, data, split)

    @torch.no_grad()
    def without(name: str, split: str) -> Evaluation:
        others, logits = out_of_fold.without(name)
        reduced = assemble(model, terms, others, cheap_mix)
        out_of_fold.evaluate(logits, reduced.config)
        return tested(reduced, split)

    for split in data.evaluation_splits:
        started = time.perf_counter()
        evaluations[split] = tested(blend, split)
        seconds[split] += time.perf_counter() - started
    epochs = terms.nodes.epochs if terms.nodes else 0
    return Fit(blend, tokenizer, float(epochs), evaluations, paths, training_seconds, seconds, described, without)


def _stored_logits(blend: PreTrainedModel, features: Sequence[Features], encoded: Encoded) -> Tensor:
    """[texts, outputs], without running the encoder again."""
    head, logits = blend.base_model.pre_classifier, torch.empty(len(features), blend.config.num_labels)
    used = [encoded.frozen.layers.index(layer) for layer in head.shape.mean_layers]
    for numbers, some in in_slices(features):
        nodes, shares = encoded.nodes(numbers), token_shares(blend, some)
        for group in nodes.groups(np.arange(len(some))):
            rows = [numbers[one] for one in group]
            means = torch.stack([encoded.vectors[row].layer_means()[used].flatten() for row in rows]).to(blend.device)
            joined, _ = head.join(*nodes.batch(group, blend.device), torch.cat([means, shares[group]], dim=1))
            logits[rows] = blend.classifier(joined).cpu()
    return logits


def _report(terms: list[dict[str, Any]], blended: Evaluation, has_validation: bool) -> None:
    metric = blended.data.task.problem_type.main_metric

    def cell(value: float | None, digits: int = 3) -> str:
        return f"{math.nan if value is None else value:>12.{digits}f}"

    lines = [f"{'Term':<16}{metric:>12}{'Weight':>12}{'Without it':>12}"]
    lines += [f"{one['name']:<16}{cell(one['score'])}{cell(one['weight'], 2)}{cell(one['without'])}" for one in terms]
    lines.append(f"{'the blend':<16}{cell(blended.main_score())}")
    note = (
        "" if has_validation else " These serve as the validation scores, which flatter a little: the weights saw them."
    )
    logger.info(f"Out-of-fold scores on {len(blended.references):,} training texts.{note}\n" + "\n".join(lines))
