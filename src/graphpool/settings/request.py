"""What a caller asked for. Options beat the recipe, the recipe beats class defaults, and nothing is ignored."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .field_types import coerce
from .recipe_files import load_recipe
from .run_settings import CONFIGS, ENCODER_PREFIX, Settings, check_model_name, is_for_trainer, settings_from

logger = logging.getLogger(__name__)


# Their encoders are defaults, where those of other recipes are part of an experiment.
DEFAULT_RECIPES = (None, "blend", "fast", "hipool", "vispool", "plain")
_LORA_RATE = 5e-4


@dataclass(frozen=True)
class Request:
    """A recipe, if any, and the settings given beside it."""

    recipe: str | dict[str, Any] | None = None
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Any = None, epochs: float | None = None, **values: Any) -> Self:
        """From a call's keywords. None stands for "not given" only where that is a keyword's default."""
        if epochs is not None and "num_train_epochs" in values:
            raise GraphpoolError(f"{option('epochs')} and num_train_epochs are the same setting. Keep one.")
        values |= {"num_train_epochs": epochs} if epochs is not None else {}
        if isinstance(values.get("text_config"), dict):
            values |= {ENCODER_PREFIX + key: value for key, value in values.pop("text_config").items()}
        unset = [key for key in ("model", "encoder", "freeze_encoder", "backend", "prefix") if values.get(key) is None]
        values = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in values.items()}
        return cls(
            os.fspath(recipe) if isinstance(recipe, Path) else recipe,
            {key: value for key, value in values.items() if key not in unset},
        )

    def trainer_settings(self) -> list[str]:
        return [key for key, value in self.values.items() if is_for_trainer(key, value)]

    def stated(self, key: str) -> Any:
        return self.values.get(key) or (load_recipe(self.recipe).get(key) if self.recipe else None)


def resolve_settings(request: Request, model: str) -> Settings:
    """Lay the user's values over their recipe, or over the default recipe of `model`."""
    model = check_model_name(model)
    default = load_recipe(model)
    recipe = load_recipe(request.recipe) if request.recipe else default
    recipe.pop("description", None)
    fine_tuning = recipe.pop("fine_tuning", {})
    tables = {name: recipe.pop(name, {}) for name in CONFIGS}
    recipe |= tables.get(model, {})

    given = request.values
    if (recipe | given).get("method") == "blend":
        return _blend_settings({"encoder": load_recipe("blend")["encoder"]} | recipe | given | {"model": model})
    if given.keys() & {"num_train_epochs", "max_steps"}:
        recipe.pop("min_steps", None)
    has_lora = coerce("lora", given.get("lora", False), bool)
    frozen = given.get(
        "freeze_encoder", not ("learning_rate" in given or has_lora) and recipe.get("freeze_encoder", False)
    )
    frozen = coerce("freeze_encoder", frozen, bool)
    if frozen and ("learning_rate" in given or ("learning_rate" in recipe and "freeze_encoder" not in given)):
        raise GraphpoolError(
            "learning_rate is the encoder's, and a frozen encoder does not learn. "
            "Set head_learning_rate instead, or do not freeze the encoder."
        )
    if frozen:
        recipe.pop("learning_rate", None)
    values = {"encoder": default["encoder"]} | recipe | ({} if frozen else fine_tuning)
    values |= ({"learning_rate": _LORA_RATE} if has_lora and not frozen else {}) | given
    return settings_from(values | {"model": model, "freeze_encoder": frozen})


def _blend_settings(values: dict[str, Any]) -> Settings:
    if values["model"] == "plain":
        raise GraphpoolError(
            f"A blend is built on a graph. Pass {option('model', 'hipool')} or {option('model', 'vispool')}."
        )
    if unused := Request(values=values).trainer_settings():
        raise GraphpoolError(
            f"A blend does not use Trainer, so it takes no {unused[0]}. "
            f"Leave that out, or pass {option('recipe', values['model'])}."
        )
    return settings_from(values | {"freeze_encoder": True})


def starting_settings(request: Request) -> Settings:
    """The settings of an untrained checkpoint: the class defaults, or else a recipe's."""
    model = request.stated("model")
    if request.stated("method") == "blend":
        raise GraphpoolError(f"A blend exists only once it is trained. Pass {option('recipe', 'hipool')}, or vispool.")
    if model not in CONFIGS or not (request.recipe or request.stated("encoder")):
        raise GraphpoolError(
            f"init needs an encoder and {option('model', 'hipool')} or {option('model', 'vispool')}, "
            f"or a recipe for one of them, such as {option('recipe', 'hipool')}."
        )
    settings = resolve_settings(request, model) if request.recipe else settings_from(request.values)
    used = {
        "model",
        "encoder",
        "seed",
        "prefix",
        *settings.graph,
        *(ENCODER_PREFIX + key for key in settings.encoder_config),
    }
    if unused := sorted(request.values.keys() - used):
        raise GraphpoolError(f"init does not train, so it takes no {unused[0]}. Set only config fields and seed.")
    if training := [
        f"{key}={value}" for key, value in settings.as_recipe().items() if key not in {*used, "max_length"}
    ]:
        logger.info(
            f"A checkpoint cannot hold how the recipe trains, so set that in the script: {', '.join(training)}."
        )
    return settings
