"""The part of an encoder that is tuned, and how to run it without running the layers below it again."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ..encoding.backends import TORCH
from ..encoding.backends.backend import StandInEncoder, with_child
from ..encoding.features import text_key
from ..encoding.layer_stack import find_layer_stack, probe_inputs
from ..families import encoder_of
from ..modeling.encoders import hidden_layers

# Past this many stored values, which are 2 GB, the lower layers run again each time.
_MOST_STORED_VALUES = 10**9


class TunedLayers:
    """The upper layers of a model's encoder. The input embeddings never change, so the cheap terms stay as they are.

    Args:
        model: The model, whose encoder is changed in place.
        runner: What runs the lower layers: that encoder, or a quicker stand-in for it.
        count: How many layers to tune. An encoder whose layers share their weights is tuned whole.

    Attributes:
        count: How many layers are tuned.
        parameters: Their weights, by name.
        model: A twin of the model that shares its weights, and that does the least work to give their gradients.
    """

    def __init__(self, model: PreTrainedModel, runner: nn.Module, count: int) -> None:
        encoder = encoder_of(model).requires_grad_(False)
        path = find_layer_stack(encoder)
        self.model = model
        if path is None:
            self.count = encoder.config.num_hidden_layers
            encoder.requires_grad_()
            encoder.get_input_embeddings().requires_grad_(False)
        else:
            stack = encoder.get_submodule(path)
            assert isinstance(stack, nn.ModuleList)
            self.count = min(count, len(stack))
            stack[-self.count :].requires_grad_()
            upper = _UpperLayers(encoder, path, len(stack) - self.count, runner)
            if self.count < len(stack) and upper.gives_the_encoders_output():
                self.model = with_child(model, "model", with_child(model.model, "encoder", upper))
        self.parameters = {name: weight for name, weight in encoder.named_parameters() if weight.requires_grad}
        self._pretrained = {name: weight.detach().to("cpu", copy=True) for name, weight in self.parameters.items()}

    @torch.no_grad()
    def restore(self) -> None:
        """Puts the pretrained weights back."""
        for name, weight in self.parameters.items():
            weight.copy_(self._pretrained[name])


class _UpperLayers(StandInEncoder):
    """Runs the layers from `first` on. What the lower ones make of a sequence is worked out once, and kept."""

    def __init__(self, encoder: PreTrainedModel, path: str, first: int, runner: nn.Module) -> None:
        super().__init__(encoder, TORCH)
        stack = encoder.get_submodule(path)
        assert isinstance(stack, nn.ModuleList)
        self._first = first
        self._first_layer = stack[first]
        self._shortened = _with_descendant(encoder, path, stack[first:])
        self._runner = runner
        self._stored: dict[bytes, Tensor] = {}
        self._stored_values = 0

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None, **requests: Any
    ) -> BaseModelOutput:
        """Takes the encoder's [batch, length] tensors, with the real tokens first, and returns its last layer."""
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if token_type_ids is not None:
            inputs["token_type_ids"] = token_type_ids
        return self.output_of((self._run_on(self._lower_states(inputs), inputs),))

    @torch.no_grad()
    def gives_the_encoders_output(self) -> bool:
        """Says whether this encoder's upper layers need nothing of the lower ones but their output."""
        inputs = probe_inputs(self.device)
        # An architecture that cannot be entered in the middle fails in its own way, or gives other vectors.
        with suppress(Exception):
            layers = hidden_layers(self.original(**inputs, output_hidden_states=True))
            return torch.allclose(self._run_on(layers[self._first], inputs), layers[-1], atol=1e-4)
        return False

    def _run_on(self, states: Tensor, inputs: dict[str, Tensor]) -> Tensor:
        """Returns the last layer [batch, length, dim], where states of that shape enter the first tuned layer."""
        with self._first_layer.register_forward_pre_hook(lambda _, arguments: (states, *arguments[1:])):
            return self._shortened(**inputs, return_dict=True).last_hidden_state

    @torch.no_grad()
    def _lower_states(self, inputs: dict[str, Tensor]) -> Tensor:
        """Returns the input [batch, length, dim] of the first tuned layer."""
        lengths = inputs["attention_mask"].sum(dim=1).clamp(min=1).tolist()
        on_cpu = {name: tensor.cpu() for name, tensor in inputs.items()}
        keys = [
            text_key({name: tensor[row, :length] for name, tensor in on_cpu.items()})
            for row, length in enumerate(lengths)
        ]
        found = {key: self._stored[key] for key in keys if key in self._stored}
        missing = [row for row, key in enumerate(keys) if key not in found]
        if missing:
            output = self._runner(**{name: rows[missing] for name, rows in inputs.items()}, output_hidden_states=True)
            for row, states in zip(missing, hidden_layers(output)[self._first], strict=True):
                found[keys[row]] = self._keep(keys[row], states[: lengths[row]])

        padded = pad_sequence([found[key] for key in keys], batch_first=True)
        spare_columns = inputs["input_ids"].shape[1] - padded.shape[1]
        return nn.functional.pad(padded, (0, 0, 0, spare_columns)).to(self.device, torch.float32)

    def _keep(self, key: bytes, states: Tensor) -> Tensor:
        """Returns a sequence's states [length, dim] in float16, and stores them while there is room."""
        largest = torch.finfo(torch.float16).max
        halves = states.float().clamp(-largest, largest).to("cpu", torch.float16)
        if self._stored_values < _MOST_STORED_VALUES:
            self._stored[key] = halves
            self._stored_values += halves.numel()
        return halves


def _with_descendant(module: nn.Module, path: str, replacement: nn.Module) -> Any:
    """Returns a shallow copy of the module in which the submodule at a dotted path is replaced."""
    name, _, rest = path.partition(".")
    if rest:
        replacement = _with_descendant(module.get_submodule(name), rest, replacement)
    return with_child(module, name, replacement)
