"""The ways to run a frozen encoder, one in each file, and the choice among them."""

from transformers import PreTrainedModel

from ...configuration.errors import GraphpoolError
from ...families import encoder_of, reads_layers
from ...runtime.messages import option
from .backend import Backend, StandInEncoder
from .bf16 import Bf16Backend
from .float32 import TorchBackend
from .int8 import Int8Backend

TORCH = TorchBackend()
# The first of these that suits a device is its default.
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (Int8Backend(), Bf16Backend(), TORCH)}

# A narrower encoder is quick as it is, and is left exact.
NARROWEST_TO_ROUND = 256


def training_backend(model: PreTrainedModel, name: str | None) -> Backend:
    """Returns the back end that runs a frozen encoder in training: the named one, or the best for the device."""
    return _checked(model, name or _default_for(model).name)


def predicting_backend(model: PreTrainedModel, name: str | None) -> Backend:
    """Returns the back end that runs a trained model.

    Unless one is named, the encoder is rounded only for a model that was trained on rounded vectors.
    """
    if name is not None:
        return _checked(model, name)
    trained = BACKENDS.get(getattr(model.config, "backend", TORCH.name), TORCH)
    if trained.supports(model) and trained.is_default_on(model.device):
        return trained
    default = _default_for(model)
    return default if default.supports(model) else TORCH


def backend_of(model: PreTrainedModel) -> Backend:
    """Returns the back end that a model is running on, as `Backend.wrap` left it."""
    encoder = encoder_of(model)
    return encoder.backend if isinstance(encoder, StandInEncoder) else TORCH


def _default_for(model: PreTrainedModel) -> Backend:
    if model.config.get_text_config().hidden_size < NARROWEST_TO_ROUND:
        return TORCH
    return next(backend for backend in BACKENDS.values() if backend.is_default_on(model.device))


def _checked(model: PreTrainedModel, name: str) -> Backend:
    if name not in BACKENDS:
        raise GraphpoolError(f"There is no back end {name!r}. Choose from {', '.join(BACKENDS)}.")
    backend = BACKENDS[name]
    if not backend.supports(model):
        raise GraphpoolError(f"{name} runs {backend.supported_models}. Pass {option('backend', TORCH.name)}.")
    return backend if reads_layers(model) else TORCH
