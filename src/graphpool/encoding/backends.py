"""What runs a frozen encoder: torch in float32 or bfloat16, or ONNX Runtime in int8."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ..configuration.errors import GraphpoolError
from ..modeling.encoders import hidden_layers
from ..modeling.modeling_hipool import HiPoolForSequenceClassification
from ..runtime.messages import option
from .int8 import Int8Encoder, load_int8

# A narrower encoder is quick as it is, and is left exact.
_NARROWEST_TO_ROUND = 256


class Bf16Encoder(nn.Module):
    """Stands in for an encoder. The heads still get float32."""

    def __init__(self, original: PreTrainedModel) -> None:
        super().__init__()
        self.original, self.config, self.device = original, original.config, original.device
        self.get_input_embeddings = original.get_input_embeddings

    def forward(self, **inputs: Any) -> BaseModelOutput:
        with torch.autocast(self.device.type, torch.bfloat16):
            layers = tuple(layer.float() for layer in hidden_layers(self.original(**inputs)))
        return BaseModelOutput(last_hidden_state=layers[-1], hidden_states=layers if len(layers) > 1 else None)


def encoder_of(model: PreTrainedModel) -> PreTrainedModel:
    return model.base_model.encoder if hasattr(model.config, "graph_hidden_size") else model.base_model


def reads_layers(model: PreTrainedModel) -> bool:
    """False for the fast recipe's models, which read only the encoder's input embeddings."""
    shape = getattr(model.config, "blend_shape", None)
    return not shape or bool(shape.layers)


def default_backend(model: PreTrainedModel) -> str:
    """For a frozen encoder on the model's device."""
    if model.config.get_text_config().hidden_size < _NARROWEST_TO_ROUND:
        return "torch"
    if model.device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "torch"
    return "int8" if model.device.type == "cpu" else "torch"


def check_backend(model: PreTrainedModel, backend: str | None) -> str:
    """The back end that was asked for. By default, only a model that was trained on rounded vectors gets such."""
    can_round = model.dtype == torch.float32 and hasattr(model.config, "graph_hidden_size")
    if backend is None:
        trained = getattr(model.config, "backend", "torch") if can_round else "torch"
        if trained == "torch" or (trained, model.device.type) == ("int8", "cpu"):
            return trained
        return default_backend(model)
    if backend not in ("torch", "int8", "bf16"):
        raise GraphpoolError(f"There is no back end {backend!r}. Choose torch, int8 or bf16.")
    if backend != "torch" and not (can_round and (backend == "bf16" or model.device.type == "cpu")):
        place = " on a CPU" * (backend == "int8")
        raise GraphpoolError(
            f"{backend} runs float32 HiPool and VISPool models{place}. Pass {option('backend', 'torch')}."
        )
    return backend if reads_layers(model) else "torch"


def with_backend(model: PreTrainedModel, backend: str, cache: Path) -> PreTrainedModel:
    """The model itself, or a twin that shares all its weights and runs the encoder on another back end."""
    if backend == "torch":
        return model
    converted = load_int8(encoder_of(model), cache) if backend == "int8" else Bf16Encoder(encoder_of(model))
    return _with_child(model, "model", _with_child(model.model, "encoder", converted)) if converted else model


def with_token_budget(model: PreTrainedModel, positions: int) -> PreTrainedModel:
    """A twin that gives its encoder at most so many positions at once. Only HiPool cuts a batch up itself."""
    if not isinstance(model, HiPoolForSequenceClassification):
        return model
    base = copy.copy(model.model)
    base.config = copy.copy(base.config)
    base.config.token_budget = positions
    return _with_child(model, "model", base)


def runs_int8(model: PreTrainedModel) -> bool:
    return isinstance(encoder_of(model), Int8Encoder)


def _with_child(module: Any, name: str, child: nn.Module) -> Any:
    twin = copy.copy(module)
    twin._modules = module._modules | {name: child}
    return twin
