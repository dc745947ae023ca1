"""Which backbones graphpool takes, and how it builds, loads and calls them."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import (
    CONFIG_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES,
)
from transformers.utils import logging

from ..configuration.encoder_code import trust_code, trusted_code
from ..configuration.errors import GraphpoolError, reject_unknown


def is_decoder(config: PreTrainedConfig) -> bool:
    """Says whether a token sees only those before it."""
    kind = config.model_type
    only_causal = kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    sees_all = getattr(config, "use_bidirectional_attention", False) or getattr(config, "attn_type", None) == "bi"
    return bool(getattr(config, "is_decoder", False)) or (only_causal and not sees_all)


def _is_encoder_half(config: PreTrainedConfig) -> bool:
    """Says whether this is an encoder-decoder, such as T5, whose encoder transformers can build alone."""
    kind = config.model_type
    return kind in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES and kind in MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES


def has_summary_token(config: PreTrainedConfig) -> bool:
    """Says whether the first token's vector can stand for the text. XLNet's summary token comes last."""
    return not (is_decoder(config) or _is_encoder_half(config) or config.model_type == "xlnet")


def check_backbone(config: PreTrainedConfig) -> None:
    """Refuses a backbone that does not give one vector for each token of a text."""
    kind = config.model_type
    if hasattr(config, "graph_hidden_size"):
        raise GraphpoolError(f"This is a {kind} checkpoint, not a bare encoder. Load it with from_pretrained.")
    if kind not in CONFIG_MAPPING and not runs_own_code(config):
        problem = "is not registered with AutoConfig, so its checkpoints could not be loaded again"
    elif config.is_encoder_decoder and not _is_encoder_half(config):
        problem = "is an encoder-decoder whose encoder does not load alone"
    elif not (hasattr(config, "vocab_size") and hasattr(config, "hidden_size")) or hasattr(config, "conv_dim"):
        problem = "is not a text encoder"
    else:
        return
    raise GraphpoolError(
        f"Unsupported backbone: {kind!r} {problem}. Use a text model such as BERT, ModernBERT, T5 or GPT-2."
    )


def runs_own_code(config: PreTrainedConfig) -> bool:
    """Says whether an encoder is built from code that came with it, and not from that of transformers."""
    return hasattr(config, "encoder_code")


def _auto_class(config: PreTrainedConfig) -> Any:
    return AutoModelForTextEncoding if _is_encoder_half(config) else AutoModel


def _new_encoder(config: PreTrainedConfig) -> PreTrainedModel:
    if runs_own_code(config):
        return trusted_code(config.encoder_code).model_class._from_config(config)
    return _auto_class(config).from_config(config, trust_remote_code=False)


def prepare_encoder(config: PreTrainedConfig, loaded: PreTrainedModel | None = None) -> PreTrainedModel:
    """Returns the `loaded` encoder, or a new one, without the parameters that it would not use, which break DDP."""
    check_backbone(config)
    encoder = _new_encoder(config) if loaded is None else loaded
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = nn.Identity()
    if config.model_type == "xlnet":
        encoder.mask_emb.requires_grad_(False)
        encoder.config.use_mems_eval = False
    if is_decoder(config):
        encoder.config.use_cache = False
    return encoder


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hides the report of unused and new weights, for callers that check those themselves."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def read_config(name: str, trust_remote_code: bool | None = None, **download: Any) -> PreTrainedConfig:
    """Returns a pretrained encoder's config. With `trust_remote_code`, that is the config for its own code, if any."""
    fields, _ = PreTrainedConfig.get_config_dict(name, **download)
    references = fields.get("auto_map") or {}
    has_own_code = "AutoModel" in references and "graph_hidden_size" not in fields
    if has_own_code and trust_remote_code:
        encoder_code = trust_code(name, references, download)
        config = trusted_code(encoder_code).config_class.from_pretrained(name, **download)
        vars(config).pop("auto_map", None)
        config.encoder_code = encoder_code
        return config
    # Without the code, this refuses an architecture that transformers lacks, and says how to allow it.
    config = AutoConfig.from_pretrained(name, trust_remote_code=False, **download)
    if has_own_code and trust_remote_code is None:
        warnings.warn(
            f"{name} has code of its own, but loads as the stock {config.model_type}. "
            "Pass trust_remote_code=True to run that code, or False if the stock architecture is what you want.",
            stacklevel=2,
        )
    return config


def load_encoder_config(name: str, changes: dict[str, Any], **download: Any) -> PreTrainedConfig:
    """Returns a pretrained encoder's config with some of its fields changed."""
    config = read_config(name, **download)
    check_backbone(config)
    reject_unknown(changes, config.to_dict(), type(config).__name__)
    config.update(changes)
    return config


def unmapped(name: str | os.PathLike[str]) -> dict[str, bool]:
    """Returns the keyword with which `from_pretrained` copies a folder's weights into memory.

    Weights that stay mapped to their file keep Windows from replacing or removing it.
    """
    return {"disable_mmap": Path(name).is_dir()}


def load_encoder(name: str, config: PreTrainedConfig, **kwargs: Any) -> PreTrainedModel:
    """Loads pretrained weights, and refuses a checkpoint that would leave part of the encoder random."""
    loader = trusted_code(config.encoder_code).model_class if runs_own_code(config) else _auto_class(config)
    # Any own code is loaded by now. A checkpoint must not refer to the files of code that was not.
    has_unused_code = "AutoModel" in vars(config).pop("auto_map", {})
    with quiet_loading():
        encoder, report = loader.from_pretrained(
            name, config=config, output_loading_info=True, **unmapped(name), **kwargs | {"trust_remote_code": False}
        )
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing and has_unused_code:
        raise GraphpoolError(
            f"{name} has code of its own, and the stock {config.model_type} finds no {missing[0]} among its weights. "
            "Read that code, and then pass trust_remote_code."
        )
    if missing:
        raise GraphpoolError(
            f"{name} lacks {len(missing)} of the encoder's weights, such as {missing[0]}. Use a complete checkpoint."
        )
    return encoder


def position_limit(encoder: PreTrainedModel) -> int | None:
    """Returns the most tokens that the encoder reads at once, or None when its config states no limit."""
    positions = getattr(encoder.config, "max_position_embeddings", None)
    # XLNet states -1.
    if positions is None or positions == -1:
        return None
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    # RoBERTa and its kin number positions from just after the padding index.
    padding_index = getattr(table, "padding_idx", None)
    return positions if padding_index is None else positions - padding_index - 1


def takes_token_types(encoder: PreTrainedModel) -> bool:
    """Says whether the encoder may be called with token_type_ids."""
    return "token_type_ids" in inspect.signature(encoder.forward).parameters


def hidden_layers(output: Any) -> tuple[Tensor, ...]:
    """Returns each layer's vectors [batch, length, dim] in an encoder's output, from the embeddings up."""
    last = output.last_hidden_state
    # Some encoders pad inside, or have layers of other widths, or normalise after the last.
    states = [state[:, : last.shape[1]] for state in (output.hidden_states or ())[:-1]]
    return *(state for state in states if state.shape == last.shape), last
