"""Brings each training row's weight to the loss, for which Trainer has no way of its own."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer

from ..encoding.features import Features, pad_batch
from ..encoding.stored_tokens import LazySequence

_WEIGHTS = "row_weights"


def with_row_weights(features: Sequence[Features], row_weights: Tensor | None) -> Sequence[Features]:
    """Returns the texts with any row_weights [texts]. Those get a mean of 1, so that the learning rates still suit."""
    if row_weights is None:
        return features
    relative = row_weights / row_weights.mean()
    return LazySequence(len(features), lambda row: features[row] | {_WEIGHTS: relative[row]})


def collate(batch: Sequence[Features], pad_id: int) -> dict[str, Tensor]:
    """Returns a padded batch, with its rows' weights [batch] if they have any."""
    inputs = pad_batch(batch, pad_id)
    if _WEIGHTS in batch[0]:
        inputs[_WEIGHTS] = torch.stack([features[_WEIGHTS] for features in batch])
    return inputs


class WeighingTrainer(Trainer):
    """A Trainer that passes a batch's weights to its `Loss`, and not to the model."""

    compute_loss_func: Any

    def compute_loss(self, model: nn.Module, inputs: dict[str, Tensor], *arguments: Any, **keywords: Any) -> Any:
        loss = self.compute_loss_func
        self.compute_loss_func = partial(loss, row_weights=inputs.pop(_WEIGHTS, None))
        try:
            return super().compute_loss(model, inputs, *arguments, **keywords)
        finally:
            self.compute_loss_func = loss
