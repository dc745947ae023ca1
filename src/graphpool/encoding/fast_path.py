"""Answering from a blend's cheap terms where they are sure, and running the encoder on the rest."""

import zlib
from collections.abc import Callable, Sequence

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


def margins(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """How far logits [texts, labels] are from another decision: [texts]. A regression has no such measure."""
    return Task.of(config).problem_type.margins(logits, config)


def sure_rows(cheap: Tensor, config: PreTrainedConfig) -> Tensor:
    """Whether the cheap terms' logits [texts, labels] stand: [texts]."""
    least = config.fast_path["least_margin"]
    return margins(cheap, config) >= (torch.inf if least is None else least)


def classifier_checksum(model: PreTrainedModel) -> int:
    """Changes with further training, and not with loading in bfloat16."""
    return zlib.crc32(model.classifier.weight.detach().cpu().bfloat16().view(torch.uint8).numpy().tobytes())


def check_fast_path(model: PreTrainedModel) -> None:
    chosen = getattr(model.config, "fast_path", None)
    if reads_layers(model) and not (chosen and chosen["classifier"] == classifier_checksum(model)):
        cause = "was trained further after its threshold was set" if chosen else "is not one"
        raise GraphpoolError(
            f"{option('fast', True)} is for a blend as `train` made it, and this model {cause}. "
            f"Leave it out, or train with {option('recipe', 'blend')}."
        )


@torch.no_grad()
def token_shares(model: PreTrainedModel, features: Sequence[Features]) -> Tensor:
    """Each text's mean embedding and n-gram term, as far as the blend has those: [texts, width]."""
    head, embeddings = model.base_model.pre_classifier, model.get_input_embeddings()
    groups, shares = zip(
        *((rows, head(tokens, embeddings)) for rows, tokens in token_batches(model, features)), strict=True
    )
    return ungroup(torch.cat(shares), list(groups))


def fast_logits(model: PreTrainedModel, runner: Callable[[], PreTrainedModel], features: Sequence[Features]) -> Tensor:
    """[texts, labels + 1]: the logits, then 1 where the cheap terms gave them. `runner` gives the back end."""
    if not (features and reads_layers(model)):
        return F.pad(compute_logits(model, features), (0, 1), value=1)
    head = model.base_model.pre_classifier
    logits = F.linear(token_shares(model, features), head.fast_weight, head.fast_bias).float().cpu()
    is_sure = sure_rows(logits, model.config)
    if unsure := (~is_sure).nonzero().flatten().tolist():
        logits[unsure] = compute_logits(runner(), [features[row] for row in unsure])
    return torch.cat([logits, is_sure[:, None]], dim=1)
