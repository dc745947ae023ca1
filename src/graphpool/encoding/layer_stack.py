"""Finding the layers of any encoder."""

from torch import nn
from transformers import PreTrainedModel


def find_layer_stack(encoder: PreTrainedModel) -> str | None:
    """Returns the dotted path of the list of an encoder's layers, or None unless exactly one list holds them."""
    depth = getattr(encoder.config, "num_hidden_layers", None)
    paths = [
        path for path, module in encoder.named_modules() if isinstance(module, nn.ModuleList) and len(module) == depth
    ]
    outermost = [path for path in paths if not any(path.startswith(f"{other}.") for other in paths)]
    return outermost[0] if len(outermost) == 1 else None
