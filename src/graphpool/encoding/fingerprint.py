"""Short values that stand for a model's weights, so that what was made from other weights is not used."""

import copy
import hashlib
import json
import zlib

import torch
from transformers import PreTrainedModel

# These fields of a config do not change what an encoder computes.
_IGNORED_FIELDS = ("transformers_version", "architectures", "dtype", "id2label", "label2id")
_SAMPLED_VALUES = 64


def fingerprint(model: PreTrainedModel, with_buffers: bool = False) -> str:
    """Returns a digest of the model's config and weights."""
    fields = model.config.to_dict()
    config = {key: value for key, value in fields.items() if not key.startswith("_") and key not in _IGNORED_FIELDS}
    digest = hashlib.sha256(json.dumps(config, sort_keys=True, default=str).encode())
    for tensor in model.state_dict().values() if with_buffers else model.parameters():
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:32]


def answers_checksum(model: PreTrainedModel) -> str:
    """Returns a checksum of all that decides a model's answers: its weights, and any thresholds.

    It changes when the model is trained further, but not when it is saved, moved, or loaded in bfloat16.
    """
    checksum = zlib.crc32(json.dumps(getattr(model.config, "label_thresholds", None)).encode())
    for _, tensor in sorted(model.state_dict().items()):
        if tensor.is_floating_point():
            tensor = tensor.bfloat16()
        checksum = zlib.crc32(tensor.cpu().flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


def weights_state(model: PreTrainedModel) -> object:
    """Returns a value that is quick to get, and that differs after a model in memory is trained, edited or moved."""
    parameters = list(model.parameters())
    versions = [(id(parameter), parameter._version) for parameter in parameters]
    # A fused optimiser, which is Trainer's default, changes no version. So some values are read too.
    samples = [parameter.detach().flatten()[:: parameter.numel() // _SAMPLED_VALUES + 1] for parameter in parameters]
    values = torch.cat([sample.to(model.device, torch.float32) for sample in samples]).cpu().numpy().tobytes()
    return model.device, versions, values, copy.copy(getattr(model.config, "label_thresholds", None))
