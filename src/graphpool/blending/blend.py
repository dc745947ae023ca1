"""Fitting a blend: encode once, fit each term out of fold, weigh the terms, and put them into one model."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig, PreTrainedModel

from ..assembly.new_model import build_model_and_tokenizer
from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.backends import check_backend, default_backend
from ..encoding.features import Features, length_of, pad_batch, text_key, tokenize_splits
from ..encoding.frozen_pass import FrozenPass, TextVectors
from ..evaluation.metrics import MAIN_METRIC
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..evaluation.thresholds import tune_thresholds
from ..modeling.length_groups import group_by_length, ungroup
from ..modeling.token_terms import Tokens, mean_embedding_shares
from ..runtime.processes import default_device, is_main_process
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task, decide
from .assembling import Terms, assemble
from .folds import Folds, make_folds
from .linear_terms import bucket_count, fit_mean_term, fit_ngram_term, ngram_counts
from .mixing import fit_mix
from .node_terms import Nodes, fit_node_terms

logger = logging.getLogger(__name__)


# What the terms may add to a checkpoint, less the n-grams' two arrays of buckets and the graph.
_MOST_VALUES = 9_000_000
_TOKENS_PER_BATCH = 1 << 18


@torch.no_grad()
def fit_blend(data: LabelledData, settings: Settings, cache: Path) -> Fit | None:
    """Of several processes, all encode and only the main one gets the result."""
    problem_type = data.task.problem_type
    labels = _labels(data)
    balanced = settings.class_weights == "balanced"
    class_weights = problem_type.balanced_weights(labels, len(data.task.labels)) if balanced else None
    model, tokenizer = build_model_and_tokenizer(settings, data)
    model.to("cpu" if settings.training.get("use_cpu") else default_device())
    features, seconds = tokenize_splits(data, model, tokenizer)
    strata = labels if problem_type is SINGLE_LABEL else labels @ torch.arange(1.0, labels.shape[1] + 1)
    folds = make_folds([text_key(one) for one in features["train"]], strata.numpy(), settings.data_seed)

    frozen = FrozenPass(model, cache, check_backend(model, settings.backend or default_backend(model)))
    vectors = {}
    for split in features:
        vectors[split], spent = frozen(features[split], f"{split} texts")
        seconds[split] += spent
    if not is_main_process():
        return None

    started = time.perf_counter()
    mean, deviation = (float(labels.mean()), float(labels.std(correction=0))) if problem_type is REGRESSION else (0, 1)
    labels = (labels - mean) / deviation if problem_type is REGRESSION else labels
    terms = _fit_terms(model, frozen, features["train"], vectors["train"], labels, folds, settings.seed)
    outputs = torch.stack(list(terms.held_out().values()))
    mix = fit_mix(outputs, labels[folds.scored], problem_type, class_weights)
    scales = dict(zip(terms.held_out(), (mix.scales * deviation).tolist(), strict=True))
    blend = assemble(model, terms, scales, mix.bias * deviation + mean)
    if frozen.backend != "torch":
        blend.config.backend = frozen.backend

    def score_out_of_fold(logits: Tensor, config: PreTrainedConfig) -> Evaluation:
        logits, references = (logits * deviation + mean).float(), data.references("train")[folds.scored]
        if problem_type is MULTI_LABEL and settings.tune_thresholds:
            config.label_thresholds = tune_thresholds(logits.sigmoid().numpy(), references)
        return Evaluation(data, decide(logits, config).numpy(), references)

    described = []
    for (name, alone), weight in zip(terms.held_out().items(), mix.weights.tolist(), strict=True):
        logits = fit_mix(alone[None], labels[folds.scored], problem_type, class_weights).logits(alone[None])
        score = score_out_of_fold(logits, model.config).scores()[MAIN_METRIC[problem_type]]
        described.append({"name": name, "score": score, "weight": weight})
    evaluations = {"validation": score_out_of_fold(mix.logits(outputs), blend.config)}
    training_seconds = time.perf_counter() - started + seconds["train"]
    _report(described, evaluations["validation"], "validation" in data.splits)

    for split in data.evaluation_splits:
        started = time.perf_counter()
        logits = _stored_logits(blend, frozen, features[split], vectors[split])
        evaluations[split] = evaluate_logits(logits, blend.config, data, split)
        seconds[split] += time.perf_counter() - started
    return Fit(blend, tokenizer, float(terms.nodes.epochs), evaluations, training_seconds, seconds, described)


def _labels(data: LabelledData) -> Tensor:
    """Class numbers [rows], or floats [rows, outputs]."""
    labels = torch.from_numpy(data.references("train"))
    if data.task.problem_type is SINGLE_LABEL:
        return labels
    return labels.view(len(labels), -1)[:, : len(data.task.labels) or 1].float()


def _token_batches(model: PreTrainedModel, features: Sequence[Features]) -> Iterator[tuple[list[int], Tokens]]:
    """The tokens that the model reads, with each text as one node."""
    for rows in group_by_length([length_of(one) for one in features], _TOKENS_PER_BATCH):
        inputs = pad_batch([features[row] for row in rows], 0)
        tokens = model.base_model.read_tokens(inputs["input_ids"], inputs["attention_mask"])
        yield rows, tokens._replace(starts=torch.searchsorted(tokens.texts, torch.arange(len(rows))))


def _on_device(tokens: Tokens, model: PreTrainedModel) -> Tokens:
    return Tokens(*(tensor.to(model.device) for tensor in tokens))


def _nodes(frozen: FrozenPass, vectors: Sequence[TextVectors]) -> Nodes:
    return Nodes([frozen.upper_nodes(one) for one in vectors], [one.sizes for one in vectors])


def _fit_terms(
    model: PreTrainedModel,
    frozen: FrozenPass,
    features: Sequence[Features],
    vectors: Sequence[TextVectors],
    labels: Tensor,
    folds: Folds,
    seed: int,
) -> Terms:
    """labels are as `_labels` gives them."""
    outputs = model.config.num_labels
    targets = F.one_hot(labels, outputs) if labels.ndim == 1 else labels
    nodes = fit_node_terms(model, _nodes(frozen, vectors), labels, Task.of(model.config).problem_type, folds, seed)
    means = torch.stack([one.layer_means() for one in vectors], dim=1)
    layers = {layer: fit_mean_term(x, targets, folds) for layer, x in zip(frozen.layers, means, strict=True)}

    buckets = bucket_count(sum(map(length_of, features)))
    groups, embedded, counts = [], [], []
    for rows, tokens in _token_batches(model, features):
        groups.append(rows)
        embedded.append(mean_embedding_shares(_on_device(tokens, model), model.get_input_embeddings()).cpu())
        counts.append(ngram_counts(tokens, len(rows), buckets))
    embeddings = fit_mean_term(ungroup(torch.cat(embedded), groups), targets, folds)
    dense_values = (
        sum(term.weights.numel() for term in (*layers.values(), embeddings)) + nodes.heads.attention.weight.numel()
    )
    most_values = max(_MOST_VALUES - dense_values - outputs**2 * 2, _MOST_VALUES // 10)
    ngrams = fit_ngram_term(sparse.vstack(counts, "csr")[np.concatenate(groups).argsort()], targets, folds, most_values)
    return Terms(nodes, frozen.node_layers, layers, embeddings, ngrams)


def _stored_logits(
    blend: PreTrainedModel, frozen: FrozenPass, features: Sequence[Features], vectors: Sequence[TextVectors]
) -> Tensor:
    """[texts, outputs], without running the encoder again."""
    head, nodes = blend.base_model.pre_classifier, _nodes(frozen, vectors)
    batches = list(_token_batches(blend, features))
    shares = torch.cat([head(_on_device(tokens, blend), blend.get_input_embeddings()) for _, tokens in batches])
    shares = ungroup(shares, [rows for rows, _ in batches])
    used = [frozen.layers.index(layer) for layer in head.shape.mean_layers]
    groups, logits = nodes.groups(np.arange(len(vectors))), []
    for rows in groups:
        means = torch.stack([vectors[row].layer_means()[used].flatten() for row in rows]).to(blend.device)
        logits.append(blend.classifier(head.join(*nodes.batch(rows, blend.device), means, shares[rows])[0]).cpu())
    return ungroup(torch.cat(logits), groups)


def _report(terms: list[dict[str, Any]], blended: Evaluation, has_validation: bool) -> None:
    metric = MAIN_METRIC[blended.data.task.problem_type]
    rows = [(term["name"], term["score"], f"{term['weight']:.2f}") for term in terms]
    rows.append(("the blend", blended.scores()[metric], ""))
    lines = [f"{'Term':<16}{metric:>9}{'Weight':>8}"]
    lines += [f"{name:<16}{math.nan if score is None else score:>9.3f}{weight:>8}" for name, score, weight in rows]
    note = (
        "" if has_validation else " These serve as the validation scores, which flatter a little: the weights saw them."
    )
    logger.info(f"Out-of-fold scores on {len(blended.references):,} training texts.{note}\n" + "\n".join(lines))
