"""Refits a model's calibration, thresholds, prototypes and promises on labelled texts that it was not trained on."""

import copy
import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..blending.adjusting import OutputLayer, adjust_layer
from ..blending.fast_threshold import FewChunks, add_fast_path
from ..blending.folds import Folds, split_folds
from ..configuration.configuration_graphpool import FORMAT_VERSION
from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..encoding.batching import map_batches
from ..encoding.fast_path import token_shares
from ..encoding.features import Featurizer
from ..encoding.few_chunks import Documents, chosen_chunks
from ..encoding.text_vectors import compute_outputs, embedding_means
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..evaluation.thresholds import shared_threshold
from ..families import family_of, reads_layers
from ..novelty.clusters import Clusters, fit_clusters
from ..novelty.measure import INPUT_EMBEDDINGS, LAST_LAYER, Novelty, NoveltyMeasure, fit_measure
from ..novelty.sampling import MOST_CLUSTERED, cluster_labels, one_of_each, sample_rows
from ..publishing.run_record import describe_calibration
from ..task import decide
from .blocks import block_characters, compute_all_blocks
from .job import Block, Job

logger = logging.getLogger(__name__)

_SPLIT = "test"
_SEED = 0
_FEWEST_GROUPS = 10


class Calibrated(NamedTuple):
    """A model that was calibrated, with its record and its prototypes."""

    model: PreTrainedModel
    training: dict[str, Any]
    novelty: Novelty


class _Readings(NamedTuple):
    """All that calibrating needs of some texts."""

    logits: Tensor  # [texts, outputs]
    term_outputs: dict[str, Tensor]  # [terms, texts, outputs], for the "full" path and any "fast" one
    vectors: dict[str, Tensor]  # [texts, dim], by the kind of novelty measure that reads them
    # Where the fast path reads a few chunks, these are what that adds to the classifier's columns [texts, width], and
    # the tokens [texts, 2] that the encoder then reads and that it would read.
    column_shifts: Tensor
    tokens: Tensor


class _ReadingJob(Job[_Readings]):
    """Runs a model once on each text. `runner` is the model on its back end."""

    description = "Reading"

    def __init__(self, model: PreTrainedModel, runner: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self._model = model
        self._runner = runner
        self._layers = _output_layers(model)
        self.featurizer = Featurizer(tokenizer, model.config)
        self.block_characters = block_characters(model)

    def compute(self, block: Block) -> _Readings:
        outputs = compute_outputs(self._runner, block.features)
        vectors = {LAST_LAYER: outputs.vectors} if reads_layers(self._model) else {}
        if getattr(self._model.config, "blend_shape", None) is None:
            term_outputs = {"full": (outputs.logits - self._layers["full"].stored_bias())[None]}
        else:
            vectors[INPUT_EMBEDDINGS] = embedding_means(self._model, block.features)
            term_outputs = {"full": self._layers["full"].term_outputs(outputs.columns)}
        if "fast" in self._layers:
            shares = token_shares(self._model, block.features).float().cpu()
            term_outputs["fast"] = self._layers["fast"].term_outputs(shares)
        return _Readings(outputs.logits, term_outputs, vectors, *self._few_chunks(block, outputs.columns))

    def _few_chunks(self, block: Block, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Returns `column_shifts` and `tokens`, from the classifier's columns [texts, width] for the whole texts."""
        count = _chunks_on_fast_path(self._model)
        if count is None:
            return torch.zeros(0), torch.zeros(0)

        def read(runner: PreTrainedModel, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            documents = Documents(runner, inputs)
            chosen = chosen_chunks(documents.is_real, count)
            documents.encode(chosen)
            tokens = [documents.tokens(chosen), documents.tokens(documents.is_real)]
            return documents.outputs(chosen).columns.float().cpu(), torch.stack(tokens, dim=1).float().cpu()

        shifts = -columns
        tokens = torch.empty(len(columns), 2)
        for rows, (few_columns, batch_tokens) in map_batches(read, self._runner, block.features):
            shifts[rows] += few_columns
            tokens[rows] = batch_tokens
        return shifts, tokens

    def read_all(self, data: LabelledData) -> _Readings:
        """Runs the job, and returns the readings of all the texts."""
        blocks = list(compute_all_blocks(self, data.examples(_SPLIT), len(data.splits[_SPLIT])))
        return _Readings(
            logits=torch.cat([block.logits for block in blocks]),
            term_outputs={path: torch.cat([block.term_outputs[path] for block in blocks], 1) for path in self._layers},
            vectors={kind: torch.cat([block.vectors[kind] for block in blocks]) for kind in blocks[0].vectors},
            column_shifts=torch.cat([block.column_shifts for block in blocks]),
            tokens=torch.cat([block.tokens for block in blocks]),
        )


@torch.no_grad()
def calibrate(
    earlier: Calibrated, runner: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, data: LabelledData
) -> Calibrated:
    """Returns a calibrated copy of a model, from the split "test" of the data.

    Args:
        earlier: The model, with its record and its prototypes if they describe its present weights.
        runner: The model on its back end.
        tokenizer: The model's tokenizer.
        data: Texts that the model was not trained on.
    """
    _check_enough(data)
    folds = split_folds(data, _SPLIT, _SEED)
    readings = _ReadingJob(earlier.model, runner, tokenizer).read_all(data)
    before = _of_scored_rows(evaluate_logits(readings.logits, earlier.model.config, data, _SPLIT), folds)

    model = copy.deepcopy(earlier.model)
    labels = torch.from_numpy(data.references(_SPLIT))
    logits = {
        path: adjust_layer(layer, readings.term_outputs[path], labels, data.task.problem_type, folds)
        for path, layer in _output_layers(model).items()
    }
    if data.task.problem_type.has_thresholds:
        threshold = shared_threshold(logits["full"].sigmoid().numpy(), before.references)
        model.config.label_thresholds = [threshold] * model.config.num_labels
    held_out = {
        "full": replace(before, logits=logits["full"], predictions=decide(logits["full"], model.config).numpy())
    }
    if "fast" in logits:
        held_out["fast"] = add_fast_path(model, logits["fast"], held_out["full"], _few_chunks(model, readings, folds))
    if family_of(model.config).has_graph:
        model.config.format_version = FORMAT_VERSION

    novelty = _refit_novelty(earlier.novelty, readings, data, folds)
    _report(before, held_out["full"])
    return Calibrated(model, describe_calibration(earlier.training, model, before, held_out, novelty), novelty)


def _chunks_on_fast_path(model: PreTrainedModel) -> int | None:
    """Returns how many chunks the second stage of a model's fast path reads, or None if it has no such stage."""
    fast_path = getattr(model.config, "fast_path", None) or {}
    return fast_path["few_chunks"]["count"] if "few_chunks" in fast_path else None


def _few_chunks(model: PreTrainedModel, readings: _Readings, folds: Folds) -> list[FewChunks]:
    """Returns what that stage does to the scored rows, under the model's new classifier."""
    count = _chunks_on_fast_path(model)
    if count is None:
        return []
    shifts = readings.column_shifts[folds.scored] @ model.classifier.weight.float().cpu().T
    return [FewChunks(count, shifts, *readings.tokens[folds.scored].unbind(dim=1))]


def _check_enough(data: LabelledData) -> None:
    groups = len(np.unique(data.groups(_SPLIT)))
    if groups < _FEWEST_GROUPS:
        raise GraphpoolError(
            f"Calibrating needs at least {_FEWEST_GROUPS} independent texts, and these are {groups}, as copies and "
            "rows of one group count once. Label more texts. A promise of 0.95 takes about a hundred."
        )
    references = data.references(_SPLIT)
    if (references == references[0]).all():
        raise GraphpoolError(
            "All these texts have the same answer, so a model that is calibrated on them would always give it. "
            "Use a random sample of the texts that it will get."
        )


def _output_layers(model: PreTrainedModel) -> dict[str, OutputLayer]:
    """Returns the layer that gives the logits of the "full" path, and that of any "fast" one."""
    shape = getattr(model.config, "blend_shape", None)
    if shape is None:
        layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
        last = [layer for layer in layers if layer.out_features == model.config.num_labels][-1]
        return {"full": OutputLayer(last.weight, last.bias, terms=[slice(None)])}
    head = model.base_model.pre_classifier
    paths = {"full": OutputLayer(model.classifier.weight, model.classifier.bias, head.term_columns())}
    if shape.fast_path:
        paths["fast"] = OutputLayer(head.fast_weight, head.fast_bias, list(head.layout.share_columns.values()))
    return paths


def _of_scored_rows(evaluation: Evaluation, folds: Folds) -> Evaluation:
    rows = folds.scored
    return replace(
        evaluation,
        predictions=evaluation.predictions[rows],
        references=evaluation.references[rows],
        logits=evaluation.logits[rows],
        positions=rows,
    )


def _refit_novelty(earlier: Novelty, readings: _Readings, data: LabelledData, folds: Folds) -> Novelty:
    """Returns measures in which these texts are the usual ones. They add to any prototypes that the model has."""
    labels = cluster_labels(data.references(_SPLIT), data.task.problem_type)
    distinct = one_of_each(data.grouping(_SPLIT).families)
    if data.task.problem_type.has_exclusive_labels:
        # A text of a label that the model lacks should stay novel.
        distinct = distinct[labels[distinct] < len(data.task.labels)]
    rows = sample_rows(distinct, labels, MOST_CLUSTERED, _SEED)

    def refit(vectors: Tensor, start: NoveltyMeasure | None) -> NoveltyMeasure | None:
        def fit(is_learnt: Any) -> Clusters | None:
            if start is None:
                return fit_clusters(vectors[rows[is_learnt]], labels[rows[is_learnt]], _SEED)
            return start.clusters.extended(vectors[rows[is_learnt]], labels[rows[is_learnt]], _SEED)

        splits = ((is_learnt[rows], vectors[rows[is_held[rows]]]) for is_learnt, is_held in folds.splits())
        return fit_measure(fit, splits, texts=len(rows))

    measures = {kind: refit(vectors, earlier.get(kind)) for kind, vectors in readings.vectors.items()}
    novelty = {kind: measure for kind, measure in measures.items() if measure is not None}
    return novelty if len(novelty) == len(measures) else {}


def _report(before: Evaluation, after: Evaluation) -> None:
    scores = [evaluation.main_score() for evaluation in (before, after)]
    was, now = ("undefined" if score is None else f"{score:.3f}" for score in scores)
    logger.info(
        f"Calibrated on {len(before.data.splits[_SPLIT]):,} texts. Their {before.problem_type.main_metric} was {was}, "
        f"and is now {now}, out of fold."
    )
