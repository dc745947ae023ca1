"""A run's splits as model inputs, and the order in which Trainer reads them."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback, TrainingArguments

from ..data.labelled_data import LabelledData
from ..encoding.chunk_cache import ChunkCache
from ..encoding.features import Features, Featurizer, length_of
from ..runtime.processes import process_group
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, SINGLE_LABEL

# Texts are sorted by length within random pools of this many batches.
_BATCHES_PER_POOL = 50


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
    mixed_precision: str = "no",
) -> Inputs:
    """Tokenize every split first, so that a text over the limit is refused before any long work.

    Encoding is nearly all the work of a frozen run, so it follows Trainer's `mixed_precision`.
    """
    inputs = Inputs({}, {})
    for split in data.splits:
        started = time.perf_counter()
        featurizer = Featurizer(tokenizer, model.config)
        inputs.features[split] = featurizer(data.examples(split))
        inputs.seconds[split] = time.perf_counter() - started
        featurizer.report_truncation(f"{split} texts")

    if settings.model == "hipool" and settings.freeze_encoder:
        chunk_cache = ChunkCache(cache, model, _autocast_dtype(mixed_precision))
        for split, features in inputs.features.items():
            inputs.features[split], seconds = chunk_cache.vectors(features, f"Encoding the {split} texts")
            inputs.seconds[split] += seconds

    for split, features in inputs.features.items():
        labels = torch.from_numpy(data.references(split))
        if data.task.problem_type is MULTI_LABEL and split == "train":
            labels = labels[:, : len(data.task.labels)]
        for one, label in zip(
            features, labels if data.task.problem_type is SINGLE_LABEL else labels.float(), strict=True
        ):
            one["labels"] = label
    return inputs


def _autocast_dtype(mixed_precision: str) -> torch.dtype | None:
    if mixed_precision == "bf16":
        return torch.bfloat16
    # Accelerate ignores fp16 on a CPU.
    return torch.float16 if mixed_precision == "fp16" and process_group().device.type != "cpu" else None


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
        # Several pools even in a small set, or every epoch would have the same batches.
        pool_size = size * max(1, min(_BATCHES_PER_POOL, len(self) // (4 * size)))
        batches = []
        for pool in np.split(random.permutation(len(self)), range(pool_size, len(self), pool_size)):
            batches += np.split(pool[np.argsort(-self._lengths[pool], kind="stable")], range(size, len(pool), size))
        # The last batch may be short, and would shift all that came after it.
        self._order = np.concatenate([*(batches[index] for index in random.permutation(len(batches) - 1)), batches[-1]])
