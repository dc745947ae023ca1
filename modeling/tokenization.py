"""The encoder's stock tokenizer, with the length limit that suits the model."""

import copy
import os
from typing import Any

import torch
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import VERY_LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from .encoders import position_limit, prepare_encoder

# The length limit of an encoder whose config states none.
_USUAL_LIMIT = 512


def load_tokenizer(name: str | os.PathLike[str], config: PreTrainedConfig, **kwargs: Any) -> PreTrainedTokenizerBase:
    """Loads the tokenizer of an encoder or a checkpoint, with the length limit that suits a model.

    HiPool's has no limit, so `truncation=True` cuts nothing. Any other model's keeps the encoder's limit.

    Args:
        name: The Hub id or the folder of an encoder or a checkpoint.
        config: The config of the model that will read the tokens.
        **kwargs: Keywords of `AutoTokenizer.from_pretrained`, such as `revision`.

    Returns:
        An ordinary tokenizer of transformers.

    Example:
        model = graphpool.HiPoolForSequenceClassification.from_encoder_pretrained("intfloat/e5-small-v2")
        tokenizer = graphpool.load_tokenizer("intfloat/e5-small-v2", model.config)
    """
    return with_length_limit(load_stock_tokenizer(name, **kwargs), config)


def with_length_limit(tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> PreTrainedTokenizerBase:
    """Gives a tokenizer the length limit that suits a model with this config, and returns it."""
    if config.model_type == "hipool":
        tokenizer.model_max_length = VERY_LARGE_INTEGER
    else:
        with torch.device("meta"):
            limit = position_limit(prepare_encoder(copy.deepcopy(config.get_text_config())))
        tokenizer.model_max_length = min(tokenizer.model_max_length, limit or _USUAL_LIMIT)
    return tokenizer


def load_stock_tokenizer(name: str | os.PathLike[str], **kwargs: Any) -> PreTrainedTokenizerBase:
    """Loads a tokenizer without the truncation and fixed padding that some store."""
    missing = f"{name} has no tokenizer files. Save the encoder's tokenizer there with tokenizer.save_pretrained."
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **{"trust_remote_code": False} | kwargs)
    except ValueError as error:
        raise GraphpoolError(f"Cannot load the tokenizer of {name}: {error}") from error
    # Without files, transformers builds a tokenizer that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise GraphpoolError(missing)
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
    if tokenizer.pad_token is None and tokenizer.eos_token is not None:
        # A decoder's has none. Padding is masked, so any token will do.
        tokenizer.pad_token = tokenizer.eos_token
    for stored in ("max_length", "stride", "truncation_strategy", "pad_to_multiple_of"):
        tokenizer.init_kwargs.pop(stored, None)
    return tokenizer


def enclosing_token_ids(tokenizer: PreTrainedTokenizerBase) -> tuple[list[int], list[int]]:
    """Returns the special tokens that the tokenizer puts before and after a text."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    content = [index for index, special in enumerate(encoded["special_tokens_mask"]) if not special]
    return encoded["input_ids"][: content[0]], encoded["input_ids"][content[-1] + 1 :]
