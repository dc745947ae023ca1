"""Holds the loss and the optimiser that a run hands to Trainer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, Trainer

from ..configuration.errors import GraphpoolError
from ..families import encoder_of
from ..runtime.messages import option
from ..task import ProblemType
from ..task.target_scale import TargetScale


class NonFiniteLossError(GraphpoolError):
    """Says that training diverged. A comparison or a search catches it, and goes on with other values."""

    def __init__(self) -> None:
        super().__init__(
            "Training stopped because the loss is no longer finite. Lower learning_rate or head_learning_rate, "
            f"and start again with {option('overwrite', True)}."
        )


@dataclass
class Loss:
    """Averages over all texts of an optimiser step, however they are divided among devices and accumulation steps."""

    problem_type: ProblemType
    weights: Tensor | None  # [labels]
    label_smoothing: float
    scale: TargetScale = field(default_factory=TargetScale)

    def __call__(
        self,
        outputs: Any,
        labels: Tensor,
        num_items_in_batch: Tensor | int | None = None,
        row_weights: Tensor | None = None,
    ) -> Tensor:
        """Returns the loss for labels [batch] or [batch, labels], which in evaluation may be unknown to the model.

        Any row_weights [batch] have a mean of 1 over all the training texts.
        """
        logits = outputs["logits"].float()
        weights = None if self.weights is None else self.weights.to(logits.device)
        targets = self.problem_type.loss_targets(labels, logits.shape[1], self.scale)
        total = self.problem_type.total_loss(logits, targets, weights, self.label_smoothing, row_weights)
        if not total.isfinite():
            raise NonFiniteLossError
        # Under DataParallel the count comes once for each GPU, and Trainer multiplies the loss by as many.
        count = labels.numel() if num_items_in_batch is None else num_items_in_batch
        return total / torch.as_tensor(count).sum().clamp(min=1)


def two_rate_optimizer(trainer: Trainer, head_learning_rate: Callable[[], float]) -> tuple[Any, dict[str, Any]]:
    """Returns a value for `optimizer_cls_and_kwargs` that gives the encoder and the head a learning rate each.

    It reads both rates when a run starts, so a search can change them.
    """

    def build(model: PreTrainedModel) -> torch.optim.Optimizer:
        args = trainer.args
        encoder_ids = {id(parameter) for parameter in encoder_of(trainer.model).parameters()}
        decayed_names = set(trainer.get_decay_parameter_names(model))
        groups: dict[tuple[bool, bool], dict[str, Any]] = {}
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            in_encoder = id(parameter) in encoder_ids
            is_decayed = name in decayed_names
            if (in_encoder, is_decayed) not in groups:
                groups[in_encoder, is_decayed] = {
                    "params": [],
                    "lr": args.learning_rate if in_encoder else head_learning_rate(),
                    "weight_decay": args.weight_decay if is_decayed else 0.0,
                }
            groups[in_encoder, is_decayed]["params"].append(parameter)
        optimizer_class, options = trainer.get_optimizer_cls_and_kwargs(args, model)
        return optimizer_class(list(groups.values()), **options)

    # Trainer calls what is not an optimiser class to get a factory, and the factory with the model.
    return lambda: build, {}
