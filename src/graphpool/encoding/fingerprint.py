"""A short name that stands for a model's weights, under which the cache keeps what was made from them."""

import hashlib
import json

import torch
from transformers import PreTrainedModel

# These fields of a config do not change what an encoder computes.
_IGNORED_FIELDS = ("transformers_version", "architectures", "dtype", "id2label", "label2id")


def fingerprint(model: PreTrainedModel, with_buffers: bool = False) -> str:
    """Returns a digest of the model's config and weights."""
    fields = model.config.to_dict()
    config = {key: value for key, value in fields.items() if not key.startswith("_") and key not in _IGNORED_FIELDS}
    digest = hashlib.sha256(json.dumps(config, sort_keys=True, default=str).encode())
    for tensor in model.state_dict().values() if with_buffers else model.parameters():
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:32]
