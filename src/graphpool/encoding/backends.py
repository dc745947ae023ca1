"""What runs a frozen encoder: torch, or ONNX Runtime in int8."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .int8 import Int8Encoder, load_int8

# A narrower encoder is quick as it is, and is left exact.
_NARROWEST_FOR_INT8 = 256


def encoder_of(model: PreTrainedModel) -> PreTrainedModel:
    return model.base_model.encoder if hasattr(model.config, "graph_hidden_size") else model.base_model


def default_backend(model: PreTrainedModel) -> str:
    """For training with a frozen encoder."""
    is_wide = model.config.get_text_config().hidden_size >= _NARROWEST_FOR_INT8
    return "int8" if is_wide and model.device.type == "cpu" else "torch"


def check_backend(model: PreTrainedModel, backend: str | None) -> str:
    """The back end that was asked for, or else on a CPU the one that the model was trained with."""
    on_cpu = model.device.type == "cpu" and model.dtype == torch.float32
    if backend is None:
        return getattr(model.config, "backend", "torch") if on_cpu else "torch"
    if backend not in ("torch", "int8"):
        raise GraphpoolError(f"There is no back end {backend!r}. Choose torch or int8.")
    if backend == "int8" and not (on_cpu and hasattr(model.config, "graph_hidden_size")):
        raise GraphpoolError(
            f"int8 runs float32 HiPool and VISPool models on a CPU. Pass {option('backend', 'torch')}."
        )
    return backend


def with_backend(model: PreTrainedModel, backend: str, cache: Path) -> PreTrainedModel:
    """The model itself, or a twin that shares all its weights and runs the encoder in int8."""
    converted = load_int8(encoder_of(model), cache) if backend == "int8" else None
    return _with_child(model, "model", _with_child(model.model, "encoder", converted)) if converted else model


def runs_int8(model: PreTrainedModel) -> bool:
    return isinstance(encoder_of(model), Int8Encoder)


def _with_child(module: Any, name: str, child: nn.Module) -> Any:
    twin = copy.copy(module)
    twin._modules = module._modules | {name: child}
    return twin
