"""Turns what a caller asked for into settings. Options beat the recipe, and the recipe beats the classes' defaults."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from ..configuration.errors import GraphpoolError
from ..families import FAMILIES, GRAPH_FAMILIES
from ..runtime.messages import option
from .blend_settings import BlendSettings
from .field_types import coerce
from .names import ENCODER_PREFIX, check_model_name, check_setting_names, graph_model_options
from .recipe_files import load_recipe
from .run_settings import Settings
from .trainer_settings import TrainerSettings
from .tuned_settings import TunedSettings

logger = logging.getLogger(__name__)

# The keys are the values of the setting `method`.
SETTINGS_CLASSES: dict[str, type[Settings]] = {
    "trainer": TrainerSettings,
    "blend": BlendSettings,
    "tuned": TunedSettings,
}
# A recipe that names no method is for this one.
_DEFAULT_METHOD = "trainer"

# For these keywords, None stands for "not given". For any other, it is a value.
_NONE_MEANS_UNSET = ("model", "encoder", "freeze_encoder", "backend", "prefix", "revision", "trust_remote_code")


@dataclass(frozen=True)
class Request:
    """A request is a recipe, if any, and the settings that were given beside it."""

    recipe: str | dict[str, Any] | None = None
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Any = None, epochs: float | None = None, **keywords: Any) -> Self:
        """Returns the request that a call's keywords make, and refuses any keyword that is no setting."""
        if epochs is not None:
            if "num_train_epochs" in keywords:
                raise GraphpoolError(f"{option('epochs')} and num_train_epochs are the same setting. Keep one.")
            keywords["num_train_epochs"] = epochs
        if isinstance(keywords.get("text_config"), dict):
            for key, value in keywords.pop("text_config").items():
                keywords[ENCODER_PREFIX + key] = value

        values = {}
        for key, value in keywords.items():
            if value is not None or key not in _NONE_MEANS_UNSET:
                values[key] = _path_as_text(value)
        request = cls(_path_as_text(recipe), values)

        # The names are checked before the data is read, where a misspelt text_column would cause another error.
        model = request.stated("model")
        check_setting_names(values, FAMILIES[check_model_name(model)] if model else None)
        if request.stated("revision") and not request.stated("encoder"):
            raise GraphpoolError(f"{option('revision')} pins an encoder. Name that with {option('encoder')}.")
        return request

    def stated(self, key: str) -> Any:
        """Returns the value that the caller or their recipe gives a setting, or None."""
        if self.values.get(key):
            return self.values[key]
        return self.recipe_values(self.recipe).get(key) if self.recipe else None

    def recipe_values(self, recipe: str | dict[str, Any]) -> dict[str, Any]:
        """Returns the values of a recipe, without a revision that belongs to another encoder than the caller's."""
        values = load_recipe(recipe)
        if values.get("encoder") != self.values.get("encoder", values.get("encoder")):
            values.pop("revision", None)
        return values

    def trainer_settings(self) -> list[str]:
        """Returns the names of the given settings that rule out a blend."""
        return BlendSettings.settings_for_trainer(self.values)


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, Path) else value


def _settings_class(method: Any) -> type[Settings]:
    """Returns the class of the named method's settings, and refuses any other name."""
    return SETTINGS_CLASSES[coerce("method", method, Literal[tuple(SETTINGS_CLASSES)])]


def settings_from(values: dict[str, Any]) -> Settings:
    """Returns the checked settings that have exactly these flat values, without any recipe."""
    return _settings_class(values.get("method", _DEFAULT_METHOD)).from_values(values)


def resolve_settings(request: Request, model: str) -> Settings:
    """Returns the caller's values laid over their recipe, or over the default recipe of `model`."""
    model = check_model_name(model)
    recipe = request.recipe_values(request.recipe or model)
    recipe.pop("description", None)
    # A recipe may have a table of values for each graph family.
    tables = {name: recipe.pop(name, {}) for name in GRAPH_FAMILIES}
    recipe |= tables.get(model, {})
    if "trust_remote_code" in recipe or "trust_remote_code" in recipe.get("fine_tuning", {}):
        # Anybody may have written a recipe.
        raise GraphpoolError(f"A recipe cannot allow code to run. Pass {option('trust_remote_code', True)} instead.")
    settings_class = _settings_class((recipe | request.values).get("method", _DEFAULT_METHOD))
    return settings_class.from_recipe(recipe, request.values | {"model": model})


def starting_settings(request: Request) -> Settings:
    """Returns the settings of an untrained checkpoint, which are a recipe's or else the config class's defaults."""
    settings_class = _settings_class(request.stated("method") or _DEFAULT_METHOD)
    if not settings_class.continues_checkpoints:
        raise GraphpoolError(
            f"{settings_class.title} exists only once it is trained. Pass {option('recipe', 'hipool')}, or vispool."
        )
    model = request.stated("model")
    if model not in GRAPH_FAMILIES or not (request.recipe or request.stated("encoder")):
        raise GraphpoolError(
            f"init needs an encoder and {graph_model_options()}, "
            f"or a recipe for one of them, such as {option('recipe', 'hipool')}."
        )
    settings = resolve_settings(request, model) if request.recipe else settings_from(request.values)

    used = {"model", "encoder", "revision", "trust_remote_code", "seed", "prefix", *settings.graph}
    used.update(ENCODER_PREFIX + key for key in settings.encoder_config)
    unused = sorted(request.values.keys() - used)
    if unused:
        raise GraphpoolError(f"init does not train, so it takes no {unused[0]}. Set only config fields and seed.")
    warn_of_unused(request, settings.unused())

    # The tokenizer keeps a recipe's max_length.
    saved = used | {"max_length"}
    lost = [f"{key}={value}" for key, value in settings.as_recipe().items() if key not in saved]
    if lost:
        logger.info(f"A checkpoint cannot hold how the recipe trains, so set that in the script: {', '.join(lost)}.")
    return settings


def warn_of_unused(request: Request, reasons: dict[str, str]) -> None:
    """Warns of each setting that the caller gave, and that has a reason to be without effect."""
    for name in request.values:
        if name in reasons:
            logger.warning(f"{name} has no effect, as {reasons[name]}.")
