"""Reads how sentence-transformers would run an encoder. A run takes its prompt, and says what else it leaves out."""

import logging
from typing import Any

from ..runtime.messages import option
from ..settings.run_settings import Settings
from .location import Location

logger = logging.getLogger(__name__)

# A run does the work of these modules itself, or does not depend on it.
_REPLACED_MODULES = ("Transformer", "Normalize")
# In the files of earlier versions of sentence-transformers, each mode of pooling has a flag of its own.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


def following_encoder_setup(settings: Settings) -> Settings:
    """Returns the settings with the encoder's default prompt as their prefix, unless they say what that is."""
    encoder = Location.of_encoder(settings)
    modules = encoder.read_json("modules.json")
    if not isinstance(modules, list):
        return settings
    unused = _unused_modules(encoder, modules)
    if unused:
        logger.warning(
            f"{encoder} is set up for sentence-transformers with {' and '.join(unused)}, which graphpool does not "
            "take over. It fits its own heads on the vectors of the tokens, and `embed` gives their mean."
        )
    prompt = _default_prompt(encoder)
    if not prompt or settings.prefix is not None:
        return settings
    logger.info(f"Each text gets the default prompt of {encoder}, {prompt!r}. {option('prefix', '')} leaves it out.")
    return settings.model_copy(update={"prefix": prompt})


def _unused_modules(encoder: Location, modules: list[dict[str, Any]]) -> list[str]:
    """Names each step that sentence-transformers would take, and a run would not, as in "cls pooling"."""
    unused = []
    for module in modules:
        kind = module.get("type", "").rpartition(".")[2]
        if kind == "Pooling":
            modes = _pooling_modes(encoder.read_json(f"{module.get('path')}/config.json") or {})
            unused += [f"{mode} pooling" for mode in modes if mode != "mean"]
        elif kind not in _REPLACED_MODULES:
            unused.append(f"a {kind} layer")
    return list(dict.fromkeys(unused))


def _pooling_modes(config: dict[str, Any]) -> list[str]:
    modes = config.get("pooling_mode")
    if modes is None:
        return [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    return [modes] if isinstance(modes, str) else modes


def _default_prompt(encoder: Location) -> str | None:
    config = encoder.read_json("config_sentence_transformers.json") or {}
    return (config.get("prompts") or {}).get(config.get("default_prompt_name"))
