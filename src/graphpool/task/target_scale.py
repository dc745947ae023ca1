"""Regression is trained in standard units.

A new head starts near 0 and moves slowly, so it would never reach targets such as prices or years.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class TargetScale:
    """The mean and standard deviation of the training targets. The default changes nothing."""

    mean: float = 0.0
    deviation: float = 1.0

    def standardize(self, targets: Tensor) -> Tensor:
        """Returns targets [texts] in standard units."""
        return (targets - self.mean) / self.deviation

    def restore(self, outputs: Tensor) -> Tensor:
        """Returns outputs [texts, 1] in the targets' own units."""
        return outputs * self.deviation + self.mean

    @torch.no_grad()
    def fold_into(self, model: nn.Module) -> None:
        """Moves the scale into the output layer, so that the model predicts in the targets' units for any caller."""
        linear_layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
        layer = [linear for linear in linear_layers if linear.out_features == 1][-1]
        layer.weight.mul_(self.deviation)
        layer.bias.copy_(self.restore(layer.bias))
