"""Holds a run's splits as model inputs, and sets the order in which Trainer reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..encoding.batching import shuffled_batches
from ..encoding.features import Features


@dataclass
class Inputs:
    """These are a run's texts and labels, ready for Trainer."""

    features: dict[str, Sequence[Features]]  # by split, with labels
    labels: dict[str, Tensor]  # by split: [texts] or [texts, labels]
    class_weights: Tensor | None  # [labels]
    lengths: dict[str, NDArray[Any]]  # by split: [texts], in tokens or chunks
    seconds: dict[str, float]  # by split: those of tokenizing, and of any encoding before training
    row_weights: Tensor | None  # [training texts]


class LengthOrderedDataset(torch.utils.data.Dataset, TrainerCallback):
    """Gives shuffled batches of similar length when it is read in sequence.

    Trainer's own grouping draws on the global random state, so a resumed run, or another process, would see another
    order. This one follows from the seed and the epoch alone.
    """

    def __init__(self, features: Sequence[Features], lengths: NDArray[Any], order: NDArray[Any] | None = None) -> None:
        """Takes the texts and their lengths [texts]. Until an epoch begins, the rows come in `order` [texts]."""
        self._features = features
        self._lengths = lengths
        self._order = np.arange(len(features)) if order is None else order

    def __len__(self) -> int:
        return len(self._features)

    def __getitem__(self, index: int) -> Features:
        return self._features[self._order[index]]

    def on_epoch_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        seed = args.seed if args.data_seed is None else args.data_seed
        random = np.random.default_rng([seed, int(state.epoch or 0)])
        texts_per_step = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self._order = np.concatenate(shuffled_batches(self._lengths, texts_per_step, random))
