"""Finding the layers of any encoder, and leaving out the upper ones."""

import copy
from contextlib import suppress

import torch
from torch import nn
from transformers import PreTrainedModel

from ..modeling.encoders import hidden_layers, prepare_encoder

_PROBE_LENGTH = 6


def find_layer_stack(encoder: PreTrainedModel) -> str | None:
    """Returns the dotted path of the list of an encoder's layers, or None unless exactly one list holds them."""
    depth = getattr(encoder.config, "num_hidden_layers", None)
    paths = [
        path for path, module in encoder.named_modules() if isinstance(module, nn.ModuleList) and len(module) == depth
    ]
    outermost = [path for path in paths if not any(path.startswith(f"{other}.") for other in paths)]
    return outermost[0] if len(outermost) == 1 else None


def probe_inputs(device: torch.device) -> dict[str, torch.Tensor]:
    """Returns the inputs [1, length] of a short text that any encoder takes."""
    ids = torch.arange(_PROBE_LENGTH, device=device)[None]
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


@torch.no_grad()
def lower_layers(encoder: PreTrainedModel, depth: int) -> PreTrainedModel | None:
    """Returns an ordinary encoder of the first `depth` layers, or None if that would give other vectors than they do.

    It would where the encoder normalises after its last layer, as ModernBERT does.
    """
    config = copy.deepcopy(encoder.config)
    inputs = probe_inputs(encoder.device)
    # It is built from a config, as it will be when it is loaded. An architecture refuses that in its own way.
    with suppress(Exception):
        config.num_hidden_layers = depth
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:depth]
        shorter = prepare_encoder(config).to(encoder.device).eval().requires_grad_(False)
        weights = encoder.state_dict()
        shorter.load_state_dict({name: weights[name] for name in shorter.state_dict()})
        wanted = hidden_layers(encoder(**inputs, output_hidden_states=True))[depth]
        if torch.allclose(shorter(**inputs).last_hidden_state, wanted, atol=1e-4):
            return shorter
    return None
