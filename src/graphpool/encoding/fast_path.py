"""Answering from a blend's cheap terms where they are sure, and running the encoder on the other texts."""

import math
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig, PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..families import reads_layers
from ..modeling.length_groups import ungroup
from ..runtime.messages import option
from ..task import Task
from .batching import compute_logits, token_batches
from .features import Features


def cheap_logits(model: PreTrainedModel, features: Sequence[Features]) -> tuple[Tensor, Tensor]:
    """Returns the logits [texts, labels] of a blend's cheap terms, and whether [texts] each is sure enough."""
    if not features or not reads_layers(model):
        return compute_logits(model, features), torch.ones(len(features), dtype=torch.bool)
    head = model.base_model.pre_classifier
    logits = F.linear(token_shares(model, features), head.fast_weight, head.fast_bias).float().cpu()
    return logits, sure_rows(logits, model.config)


def margins(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """Returns how far [texts] each row of logits [texts, labels] is from giving another decision."""
    return Task.of(config).problem_type.margins(logits, config)


def sure_rows(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """Returns booleans [texts] that say where the cheap terms' logits [texts, labels] are sure enough to stand."""
    return is_sure(logits, config.fast_path["least_margin"], config)


def is_sure(logits: Tensor, least_margin: float | None, config: PreTrainedConfig) -> Tensor:
    """Returns whether [texts] each row of logits [texts, labels] has the least margin. None is reached by no row."""
    return margins(logits, config) >= (math.inf if least_margin is None else least_margin)


def classifier_checksum(model: PreTrainedModel) -> int:
    """Returns a number that changes when the model is trained further, but not when it is loaded in bfloat16."""
    weight = model.classifier.weight.detach().cpu().bfloat16()
    return zlib.crc32(weight.view(torch.uint8).numpy().tobytes())


def check_fast_path(model: PreTrainedModel) -> None:
    """Refuses a model that has no fast path, or whose threshold was chosen for other weights."""
    if not reads_layers(model):
        return
    fast_path = getattr(model.config, "fast_path", None)
    if fast_path and fast_path["classifier"] == classifier_checksum(model):
        return
    if not fast_path and getattr(model.config, "blend", None):
        raise GraphpoolError(
            f"This blend has no fast path, as only its encoder knows some of its labels. "
            f"Leave {option('fast', True)} out."
        )
    cause = "was trained further after its threshold was set" if fast_path else "is not one"
    raise GraphpoolError(
        f"{option('fast', True)} is for a blend as `train` made it, and this model {cause}. "
        f"Leave it out, or train with {option('recipe', 'blend')}."
    )


@torch.no_grad()
def token_shares(model: PreTrainedModel, features: Sequence[Features]) -> Tensor:
    """Returns all that a blend reads of each text without the encoder's layers: [texts, width]."""
    head = model.base_model.pre_classifier
    groups, shares = [], []
    for rows, tokens in token_batches(model, features):
        groups.append(rows)
        shares.append(head(tokens, model.get_input_embeddings()))
    return ungroup(torch.cat(shares), groups)
