"""A run's splits as model inputs, and the order in which Trainer reads them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback, TrainingArguments

from ..data.labelled_data import LabelledData
from ..encoding.backends import TORCH, training_backend
from ..encoding.batching import shuffled_batches
from ..encoding.features import Features
from ..encoding.frozen_pass import FrozenPass, TextVectors
from ..encoding.stored_tokens import Computed, tokenize_splits
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, SINGLE_LABEL

logger = logging.getLogger(__name__)


@dataclass
class Inputs:
    features: dict[str, Sequence[Features]]  # by split, with labels
    labels: dict[str, Tensor]  # by split: [texts] or [texts, labels]
    lengths: dict[str, NDArray[Any]]  # by split: [texts], in tokens or chunks
    seconds: dict[str, float]  # by split: tokenizing and, for a frozen HiPool, encoding


def prepare_inputs(
    data: LabelledData,
    settings: Settings,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    cache: Path,
    args: TrainingArguments,
) -> Inputs:
    """Encoding is nearly all the work of a frozen run, so it follows Trainer's device and mixed precision."""
    tokens, seconds = tokenize_splits(data, model, tokenizer)
    unlabelled: dict[str, Sequence[Features]] = dict(tokens)
    lengths = {split: one.lengths for split, one in tokens.items()}
    if settings.model == "hipool" and settings.freeze_encoder:
        autocast = _autocast_dtype(args)
        model.to(args.device)
        backend = training_backend(model, settings.backend or (TORCH.name if autocast else None))
        frozen = FrozenPass(model, cache, backend, autocast)
        if frozen.backend is not TORCH:
            model.config.update({"backend": frozen.backend.name, "format_version": 2})
        frozen.share_out(data, tokenizer)
        for split, features in tokens.items():
            vectors, spent = frozen(features, f"{split} texts")
            unlabelled[split] = Computed(len(vectors), partial(_last_layer, vectors))
            lengths[split] = np.fromiter((len(one.sizes) for one in vectors), int)
            seconds[split] += spent
    steps = math.ceil(
        len(tokens["train"]) / (args.train_batch_size * args.gradient_accumulation_steps * args.world_size)
    )
    if settings.min_steps and steps * args.num_train_epochs < settings.min_steps:
        args.num_train_epochs = math.ceil(settings.min_steps / steps)
        logger.info(f"With so few texts, it takes {args.num_train_epochs} epochs to make {settings.min_steps} steps.")

    inputs = Inputs({}, {}, lengths, seconds)
    for split, rows in unlabelled.items():
        labels = torch.from_numpy(data.references(split))
        if data.task.problem_type is MULTI_LABEL and split == "train":
            labels = labels[:, : len(data.task.labels)]
        inputs.labels[split] = labels if data.task.problem_type is SINGLE_LABEL else labels.float()
        inputs.features[split] = Computed(len(rows), partial(_with_label, rows, inputs.labels[split]))
    return inputs


def _last_layer(vectors: Sequence[TextVectors], row: int) -> Features:
    return {"chunk_vectors": vectors[row].nodes[:, -1].float()}


def _with_label(features: Sequence[Features], labels: Tensor, row: int) -> Features:
    """labels are [texts, ...]."""
    return features[row] | {"labels": labels[row]}


def _autocast_dtype(args: TrainingArguments) -> torch.dtype | None:
    if args.mixed_precision == "bf16":
        return torch.bfloat16
    # Accelerate ignores fp16 on a CPU.
    return torch.float16 if args.mixed_precision == "fp16" and args.device.type != "cpu" else None


class LengthOrderedDataset(torch.utils.data.Dataset, TrainerCallback):
    """Read in sequence, it gives shuffled batches of similar length.

    Trainer's own grouping draws on the global random state, so a resumed run, or another process, would see another
    order. This one follows from the seed and the epoch alone.
    """

    def __init__(self, features: Sequence[Features], lengths: NDArray[Any], order: NDArray[Any] | None = None) -> None:
        """Until an epoch begins, the rows come in `order`."""
        self._features, self._lengths = features, lengths
        self._order = np.arange(len(features)) if order is None else order

    def __len__(self) -> int:
        return len(self._features)

    def __getitem__(self, index: int) -> Features:
        return self._features[self._order[index]]

    def on_epoch_begin(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        random = np.random.default_rng([args.seed if args.data_seed is None else args.data_seed, int(state.epoch or 0)])
        size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self._order = np.concatenate(shuffled_batches(self._lengths, size, random))
