"""Which backbones graphpool takes, and how it builds, loads and calls them."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from transformers import CONFIG_MAPPING, AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging

from ..configuration.errors import GraphpoolError, reject_unknown


def check_backbone(config: PreTrainedConfig) -> None:
    """Refuse a backbone that does not give one bidirectional vector for each token of a text."""
    kind = config.model_type
    if hasattr(config, "graph_hidden_size"):
        raise GraphpoolError(f"This is a {kind} checkpoint, not a bare encoder. Load it with from_pretrained.")
    only_causal = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if kind not in CONFIG_MAPPING:
        problem = "is not registered with AutoConfig, so its checkpoints could not be loaded again"
    elif config.is_encoder_decoder:
        problem = "is an encoder-decoder"
    elif getattr(config, "is_decoder", False) or (
        only_causal and not getattr(config, "use_bidirectional_attention", False)
    ):
        problem = "is a decoder"
    elif not (hasattr(config, "vocab_size") and hasattr(config, "hidden_size")) or hasattr(config, "conv_dim"):
        problem = "is not a text encoder"
    else:
        return
    raise GraphpoolError(
        f"Unsupported backbone: {kind!r} {problem}. Use a text encoder such as BERT, RoBERTa, DeBERTa or ModernBERT."
    )


def prepare_encoder(config: PreTrainedConfig, loaded: PreTrainedModel | None = None) -> PreTrainedModel:
    """The `loaded` encoder, or a new one, without its pooler: an unused parameter breaks DDP."""
    check_backbone(config)
    encoder = AutoModel.from_config(config) if loaded is None else loaded
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = nn.Identity()
    return encoder


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide the report of unused and new weights, for callers that check those themselves."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def load_encoder_config(name: str, changes: dict[str, Any], **download: Any) -> PreTrainedConfig:
    config = AutoConfig.from_pretrained(name, trust_remote_code=False, **download)
    check_backbone(config)
    reject_unknown(changes, config.to_dict(), type(config).__name__)
    config.update(changes)
    return config


def load_encoder(name: str, config: PreTrainedConfig, **kwargs: Any) -> PreTrainedModel:
    """Load pretrained weights, and refuse a checkpoint that would leave part of the encoder random."""
    with quiet_loading():
        encoder, report = AutoModel.from_pretrained(name, config=config, output_loading_info=True, **kwargs)
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise GraphpoolError(
            f"{name} lacks {len(missing)} of the encoder's weights, such as {missing[0]}. Use a complete checkpoint."
        )
    return encoder


def position_limit(encoder: PreTrainedModel) -> int | None:
    """The most tokens that the encoder reads at once, or None when its config states no limit."""
    positions = getattr(encoder.config, "max_position_embeddings", None)
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    # RoBERTa and its kin number positions from just after the padding index.
    reserved = getattr(table, "padding_idx", None)
    return positions if positions is None or reserved is None else positions - reserved - 1


def takes_token_types(encoder: PreTrainedModel) -> bool:
    return "token_type_ids" in inspect.signature(encoder.forward).parameters


def hidden_layers(output: Any) -> tuple[Tensor, ...]:
    """Each layer's [batch, length, dim] in an encoder's output, from the embeddings up."""
    last = output.last_hidden_state
    # Some encoders pad inside, or have layers of other widths, or normalise after the last.
    states = [state[:, : last.shape[1]] for state in (output.hidden_states or ())[:-1]]
    return *(state for state in states if state.shape == last.shape), last
