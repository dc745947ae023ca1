"""The back end that runs an encoder in bfloat16."""

from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ...modeling.encoders import hidden_layers
from ...runtime.processes import has_quick_bf16
from .backend import RoundingBackend, StandInEncoder


class Bf16Encoder(StandInEncoder):
    """Runs the original encoder under autocast."""

    def forward(self, **inputs: Any) -> BaseModelOutput:
        """Takes the encoder's [batch, length] tensors, and returns its layers in float32."""
        with torch.autocast(self.device.type, torch.bfloat16):
            layers = tuple(layer.float() for layer in hidden_layers(self.original(**inputs)))
        return self.output_of(layers)


class Bf16Backend(RoundingBackend):
    """Runs on any device, and is the default on a CUDA GPU that has bfloat16."""

    name = "bf16"

    def is_default_on(self, device: torch.device) -> bool:
        return device.type == "cuda" and has_quick_bf16(device)

    def convert(self, encoder: PreTrainedModel, cache: Path, is_tuned_for_it: bool = False) -> StandInEncoder:
        return Bf16Encoder(encoder, self)
