"""The back end that runs a model as it is."""

from pathlib import Path

import torch
from transformers import PreTrainedModel

from .backend import Backend


class TorchBackend(Backend):
    """Runs any model in torch, in the type of its weights."""

    name = "torch"
    supported_models = "any model"

    def supports(self, model: PreTrainedModel) -> bool:
        return True

    def is_default_on(self, device: torch.device) -> bool:
        return True

    def wrap(self, model: PreTrainedModel, cache: Path) -> PreTrainedModel:
        return model
