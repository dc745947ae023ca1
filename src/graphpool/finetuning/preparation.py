"""Prepares a run of Trainer in two steps: all that is quick and can be refused, and then any pass of the encoder."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainingArguments

from ..assembly.lora import add_lora
from ..assembly.new_model import build_model_and_tokenizer
from ..data.labelled_data import LabelledData
from ..encoding.backends import TORCH, Backend, training_backend
from ..encoding.features import Features
from ..encoding.frozen_pass import FrozenPass, TextVectors
from ..encoding.stored_tokens import LazySequence, StoredTokens, tokenize_splits
from ..settings.trainer_settings import TrainerSettings
from .inputs import Inputs
from .trainer import check_trainer_parts, training_arguments

logger = logging.getLogger(__name__)


@dataclass
class PreparedRun:
    """A prepared run has passed every check, and its encoder has not read any text yet."""

    args: TrainingArguments
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    tokens: dict[str, StoredTokens]  # by split
    tokenizing_seconds: dict[str, float]  # by split
    labels: dict[str, Tensor]  # by split: [texts] or [texts, labels]
    class_weights: Tensor | None  # [labels]
    backend: Backend | None  # runs the encoder once, before training; None where it runs in every step


def prepare_run(data: LabelledData, settings: TrainerSettings, folder: Path) -> PreparedRun:
    """Checks the settings against the data and the encoder, builds the model and tokenizes. It writes nothing."""
    args = training_arguments(settings, data.task, folder)
    labels = {split: _label_tensor(data, split) for split in data.splits}
    class_weights = None
    if settings.class_weights == "balanced":
        class_weights = data.task.problem_type.balanced_weights(
            labels["train"], len(data.task.labels), data.row_weights()
        )

    model, tokenizer = build_trainable_model(settings, data)
    check_trainer_parts(args, model)
    backend = None
    if settings.encodes_once:
        model.to(args.device)
        backend = _choose_backend(model, settings, args)

    tokens, seconds = tokenize_splits(data, model, tokenizer)
    if settings.min_steps is not None:
        _add_epochs(args, len(tokens["train"]), settings.min_steps)
    return PreparedRun(args, model, tokenizer, tokens, seconds, labels, class_weights, backend)


def build_trainable_model(
    settings: TrainerSettings, data: LabelledData
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Returns a new model with any adapters that the settings ask for, and its tokenizer."""
    model, tokenizer = build_model_and_tokenizer(settings, data)
    if settings.lora:
        add_lora(model, settings.lora_rank)
    return model, tokenizer


def prepare_inputs(run: PreparedRun, data: LabelledData, cache: Path) -> Inputs:
    """Returns each split as Trainer reads it. A run that encodes its texts only once does that now."""
    unlabelled: dict[str, Sequence[Features]] = dict(run.tokens)
    lengths = {split: tokens.lengths for split, tokens in run.tokens.items()}
    seconds = dict(run.tokenizing_seconds)
    if run.backend is not None:
        frozen = FrozenPass(run.model, cache, run.backend, _autocast_dtype(run.args))
        if frozen.backend is not TORCH:
            run.model.config.update({"backend": frozen.backend.name, "format_version": 2})
        frozen.share_out(data, run.tokenizer)
        for split, tokens in run.tokens.items():
            vectors, encoding_seconds = frozen(tokens, f"{split} texts")
            unlabelled[split] = LazySequence(len(vectors), partial(_last_layer, vectors))
            lengths[split] = np.fromiter((len(text.sizes) for text in vectors), int)
            seconds[split] += encoding_seconds

    features: dict[str, Sequence[Features]] = {
        split: LazySequence(len(rows), partial(_with_label, rows, run.labels[split]))
        for split, rows in unlabelled.items()
    }
    return Inputs(features, run.labels, run.class_weights, lengths, seconds, data.row_weights())


def _label_tensor(data: LabelledData, split: str) -> Tensor:
    """Returns the labels [texts] or [texts, labels] of a split, in the type that the loss takes."""
    labels = torch.from_numpy(data.references(split))
    if labels.ndim == 2 and split == "train":
        # The last columns stand for labels that only other splits have.
        labels = labels[:, : len(data.task.labels)]
    return labels.to(data.task.problem_type.label_dtype)


def _choose_backend(model: PreTrainedModel, settings: TrainerSettings, args: TrainingArguments) -> Backend:
    """Returns what runs the frozen encoder. That is nearly all the work, so it follows any mixed precision."""
    if settings.backend is None and _autocast_dtype(args) is not None:
        return TORCH
    return training_backend(model, settings.backend)


def _autocast_dtype(args: TrainingArguments) -> torch.dtype | None:
    if args.mixed_precision == "bf16":
        return torch.bfloat16
    # Accelerate ignores fp16 on a CPU.
    if args.mixed_precision == "fp16" and args.device.type != "cpu":
        return torch.float16
    return None


def _add_epochs(args: TrainingArguments, texts: int, min_steps: int) -> None:
    """Raises the number of epochs where so many training texts would make fewer than `min_steps` steps."""
    texts_per_step = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    steps_per_epoch = math.ceil(texts / texts_per_step)
    if steps_per_epoch * args.num_train_epochs < min_steps:
        args.num_train_epochs = math.ceil(min_steps / steps_per_epoch)
        logger.info(f"With so few texts, it takes {args.num_train_epochs} epochs to make {min_steps} steps.")


def _last_layer(vectors: Sequence[TextVectors], row: int) -> Features:
    return {"chunk_vectors": vectors[row].nodes[:, -1].float()}


def _with_label(features: Sequence[Features], labels: Tensor, row: int) -> Features:
    """Returns one row's features together with its row of labels [texts, ...]."""
    return features[row] | {"labels": labels[row]}
