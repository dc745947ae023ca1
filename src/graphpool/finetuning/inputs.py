"""A run's splits as model inputs, and the order in which Trainer reads them."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback, TrainingArguments

from ..data.labelled_data import LabelledData
from ..encoding.backends import check_backend, default_backend
from ..encoding.batching import shuffled_batches
from ..encoding.features import Features, length_of, tokenize_splits
from ..encoding.frozen_pass import FrozenPass
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, SINGLE_LABEL

logger = logging.getLogger(__name__)


@dataclass
class Inputs:
    features: dict[str, list[Features]]  # by split, with labels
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
    inputs = Inputs(*tokenize_splits(data, model, tokenizer))
    if settings.model == "hipool" and settings.freeze_encoder:
        autocast = _autocast_dtype(args)
        backend = settings.backend or ("torch" if autocast else default_backend(model.to(args.device)))
        frozen = FrozenPass(model.to(args.device), cache, check_backend(model, backend), autocast)
        if frozen.backend != "torch":
            model.config.update({"backend": frozen.backend, "format_version": 2})
        for split, features in inputs.features.items():
            vectors, seconds = frozen(features, f"{split} texts")
            inputs.features[split] = [{"chunk_vectors": one.nodes[:, -1].float()} for one in vectors]
            inputs.seconds[split] += seconds
    steps = math.ceil(
        len(inputs.features["train"]) / (args.train_batch_size * args.gradient_accumulation_steps * args.world_size)
    )
    if settings.min_steps and steps * args.num_train_epochs < settings.min_steps:
        args.num_train_epochs = math.ceil(settings.min_steps / steps)
        logger.info(f"With so few texts, it takes {args.num_train_epochs} epochs to make {settings.min_steps} steps.")

    for split, features in inputs.features.items():
        labels = torch.from_numpy(data.references(split))
        if data.task.problem_type is MULTI_LABEL and split == "train":
            labels = labels[:, : len(data.task.labels)]
        for one, label in zip(
            features, labels if data.task.problem_type is SINGLE_LABEL else labels.float(), strict=True
        ):
            one["labels"] = label
    return inputs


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

    def __init__(self, features: list[Features]) -> None:
        self._features = features
        self._lengths = np.array([length_of(one) for one in features])
        self._order = np.arange(len(features))

    def __len__(self) -> int:
        return len(self._features)

    def __getitem__(self, index: int) -> Features:
        return self._features[self._order[index]]

    def on_epoch_begin(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        random = np.random.default_rng([args.seed if args.data_seed is None else args.data_seed, int(state.epoch or 0)])
        size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self._order = np.concatenate(shuffled_batches(self._lengths, size, random))
