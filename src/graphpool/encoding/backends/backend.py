"""What every back end has to provide."""

import copy
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ...families import encoder_of, family_of
from ...modeling.length_groups import group_by_length


class Backend(ABC):
    """A way to run a frozen encoder."""

    name: str  # the value of `backend=`
    supported_models: str  # completes "It runs ...", for the message that refuses another model
    # If true, each core gets small batches of its own. If not, all cores share the work on each batch.
    runs_one_batch_per_core: bool = False

    @abstractmethod
    def supports(self, model: PreTrainedModel) -> bool:
        """Says whether it can run this model where the model is now."""

    @abstractmethod
    def is_default_on(self, device: torch.device) -> bool:
        """Says whether it is the best way to run a frozen encoder on this device."""

    @abstractmethod
    def wrap(self, model: PreTrainedModel, cache: Path) -> PreTrainedModel:
        """Returns the model itself, or a twin that shares all its weights and runs the encoder on this back end."""

    def group(self, lengths: list[int], positions: int) -> list[list[int]]:
        """Divides texts of these lengths into batches of at most so many positions, and returns each one's indices."""
        return group_by_length(lengths, positions)


class StandInEncoder(nn.Module):
    """Takes an encoder's place inside a graph model, and runs it in another way."""

    def __init__(self, original: PreTrainedModel, backend: Backend) -> None:
        super().__init__()
        self.original = original
        self.backend = backend
        self.config = original.config
        self.device = original.device
        self.get_input_embeddings = original.get_input_embeddings

    @staticmethod
    def output_of(layers: tuple[Tensor, ...]) -> BaseModelOutput:
        """Returns the last layer [batch, length, dim], or all of them, as an encoder does."""
        return BaseModelOutput(last_hidden_state=layers[-1], hidden_states=layers if len(layers) > 1 else None)


class RoundingBackend(Backend):
    """A back end that gains speed by running the encoder in fewer bits. The heads still get float32."""

    supported_models = "float32 HiPool and VISPool models"

    def supports(self, model: PreTrainedModel) -> bool:
        return model.dtype == torch.float32 and family_of(model.config).has_graph

    @abstractmethod
    def convert(self, encoder: PreTrainedModel, cache: Path, is_tuned_for_it: bool = False) -> StandInEncoder | None:
        """Returns what stands in for the encoder, or None after a warning if this encoder has to stay as it is.

        An encoder `is_tuned_for_it` if it was tuned in a run that fits and scores its model on this back end.
        """

    def wrap(self, model: PreTrainedModel, cache: Path) -> PreTrainedModel:
        is_tuned = getattr(model.config, "has_tuned_encoder", False)
        is_fitted_on_it = getattr(model.config, "backend", None) == self.name
        stand_in = self.convert(encoder_of(model), cache, is_tuned_for_it=is_tuned and is_fitted_on_it)
        if stand_in is None:
            return model
        return with_child(model, "model", with_child(model.model, "encoder", stand_in))


def with_child(module: Any, name: str, child: nn.Module) -> Any:
    """Returns a shallow copy of the module in which one child is replaced."""
    twin = copy.copy(module)
    twin._modules = module._modules | {name: child}
    return twin
