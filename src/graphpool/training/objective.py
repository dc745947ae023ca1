"""The loss and the optimiser that a run hands to Trainer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedModel, Trainer

from ..configuration.errors import GraphpoolError
from ..data.problem_type import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from .models import encoder_parameters
from .target_scale import TargetScale

_IGNORED = -100


class NonFiniteLossError(GraphpoolError):
    def __init__(self) -> None:
        super().__init__(
            "Training stopped because the loss is no longer finite. Lower learning_rate or head_learning_rate with "
            "--set, and start again with --overwrite."
        )


def balanced_weights(labels: Tensor, problem_type: str, num_labels: int) -> Tensor:
    """Weights [labels] under which each class, or each label's presence and absence, counts as much in all."""
    if problem_type == REGRESSION:
        raise GraphpoolError("class_weights needs classes, and these labels are regression targets. Leave it out.")
    if problem_type == MULTI_LABEL:
        present = labels.sum(dim=0)
        return (len(labels) - present).clamp(min=1) / present.clamp(min=1)
    counts = torch.bincount(labels, minlength=num_labels)
    return len(labels) / (counts.count_nonzero() * counts.clamp(min=1))


@dataclass
class Loss:
    """The mean over all texts of an optimiser step, however they are divided among devices and accumulation steps."""

    problem_type: str
    weights: Tensor | None  # [labels]
    label_smoothing: float
    scale: TargetScale = field(default_factory=TargetScale)

    def __call__(self, outputs: Any, labels: Tensor, num_items_in_batch: Tensor | int | None = None) -> Tensor:
        """labels are [batch], or [batch, labels]. In evaluation they may include labels that the model lacks."""
        logits = outputs["logits"].float()
        weights = None if self.weights is None else self.weights.to(logits.device)
        if self.problem_type == SINGLE_LABEL:
            known = labels.masked_fill(labels >= logits.shape[1], _IGNORED)
            total = F.cross_entropy(logits, known, weights, reduction="sum", label_smoothing=self.label_smoothing)
        elif self.problem_type == MULTI_LABEL:
            marks = labels[:, : logits.shape[1]]
            total = F.binary_cross_entropy_with_logits(logits, marks, pos_weight=weights, reduction="sum")
        else:
            total = F.mse_loss(logits[:, 0], self.scale.standardize(labels), reduction="sum")
        if not total.isfinite():
            raise NonFiniteLossError
        # Under DataParallel the count comes once for each GPU, and Trainer multiplies the loss by as many.
        count = labels.numel() if num_items_in_batch is None else num_items_in_batch
        return total / torch.as_tensor(count).sum().clamp(min=1)


def two_rate_optimizer(trainer: Trainer, head_learning_rate: Callable[[], float]) -> tuple[Any, dict[str, Any]]:
    """A value for `optimizer_cls_and_kwargs`. It reads both rates when a run starts, so a search can change them."""

    def build(model: PreTrainedModel) -> torch.optim.Optimizer:
        args = trainer.args
        in_encoder = {id(parameter) for parameter in encoder_parameters(trainer.model)}
        decayed = set(trainer.get_decay_parameter_names(model))
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                groups.setdefault((id(parameter) in in_encoder, name in decayed), []).append(parameter)
        optimizer_class, options = trainer.get_optimizer_cls_and_kwargs(args, model)
        return optimizer_class(
            [
                {
                    "params": parameters,
                    "lr": args.learning_rate if encoder else head_learning_rate(),
                    "weight_decay": args.weight_decay if decay else 0.0,
                }
                for (encoder, decay), parameters in groups.items()
            ],
            **options,
        )

    # Trainer calls what is not an optimiser class to get a factory, and the factory with the model.
    return lambda: build, {}
