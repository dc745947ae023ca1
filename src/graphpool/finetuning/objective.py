"""The loss and the optimiser that a run hands to Trainer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, Trainer

from ..assembly.new_model import encoder_parameters
from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from ..task import ProblemType
from ..task.target_scale import TargetScale


class NonFiniteLossError(GraphpoolError):
    def __init__(self) -> None:
        super().__init__(
            "Training stopped because the loss is no longer finite. Lower learning_rate or head_learning_rate, "
            f"and start again with {option('overwrite', True)}."
        )


@dataclass
class Loss:
    """The mean over all texts of an optimiser step, however they are divided among devices and accumulation steps."""

    problem_type: ProblemType
    weights: Tensor | None  # [labels]
    label_smoothing: float
    scale: TargetScale = field(default_factory=TargetScale)

    def __call__(self, outputs: Any, labels: Tensor, num_items_in_batch: Tensor | int | None = None) -> Tensor:
        """labels are [batch], or [batch, labels]. In evaluation they may include labels that the model lacks."""
        logits = outputs["logits"].float()
        weights = None if self.weights is None else self.weights.to(logits.device)
        known = self.problem_type.loss_targets(labels, logits.shape[1], self.scale)
        total = self.problem_type.total_loss(logits, known, weights, self.label_smoothing)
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
