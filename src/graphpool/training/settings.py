"""A run's settings. Flags beat the recipe, the recipe beats class defaults, and nothing given is ignored."""

import dataclasses
import difflib
from dataclasses import dataclass, field
from typing import Any, Literal

from transformers import TrainingArguments

from ..configuration.configuration_hipool import HiPoolConfig
from ..configuration.configuration_vispool import VISPoolConfig
from ..configuration.errors import GraphpoolError, reject_unknown
from .recipe_files import load_recipe
from .setting_values import coerce

CONFIGS = {"hipool": HiPoolConfig, "vispool": VISPoolConfig}
ENCODER_PREFIX = "text_config."

_FROM_DATA = "the labels come from the data"
_MANAGED = {
    "output_dir": "use --output",
    "resume_from_checkpoint": "use --resume",
    "problem_type": "use --problem-type",
    "hub_private_repo": "use --private",
    "hub_token": "run `hf auth login`, or set HF_TOKEN",
    "enable_jit_checkpoint": "a run always saves a checkpoint when it is told to stop",
    "load_best_model_at_end": "the best epoch by metric_for_best_model is always kept",
    "save_strategy": "checkpoints follow each evaluation, save_steps and checkpoint_seconds",
    **dict.fromkeys(("num_labels", "id2label", "label2id", "label_names"), _FROM_DATA),
    **dict.fromkeys(
        ("push_to_hub", "hub_model_id", "hub_strategy", "hub_always_push", "hub_revision"), "use --push-to-hub"
    ),
    **dict.fromkeys(
        ("do_train", "do_eval", "do_predict", "remove_unused_columns", "prediction_loss_only", "batch_eval_metrics"),
        "graphpool train needs its own value",
    ),
    **dict.fromkeys(("save_only_model", "ignore_data_skip"), "a run could not resume exactly with it"),
}


@dataclass(frozen=True)
class Settings:
    model: Literal["hipool", "vispool", "plain"]
    encoder: str
    freeze_encoder: bool = False
    head_learning_rate: float = 1e-3
    # VISPool and plain truncate texts to this many tokens; by default, to the encoder's limit.
    max_length: int | None = None
    class_weights: Literal["none", "balanced"] = "none"
    tune_thresholds: bool = True
    # Stop after this many evaluations without a better score.
    patience: int | None = None
    validation_fraction: float = 0.1
    checkpoint_seconds: float = 120.0
    attn_implementation: str | None = None
    # Fields of the graph's config, of the encoder's config and of TrainingArguments.
    graph: dict[str, Any] = field(default_factory=dict)
    encoder_config: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rates = {"head_learning_rate": self.head_learning_rate, "learning_rate": self.training.get("learning_rate")}
        counts = {key: value for key, value in self.training.items() if key.endswith(("_batch_size", "_epochs"))}
        counts["gradient_accumulation_steps"] = self.training.get("gradient_accumulation_steps")
        for key, value in {"max_length": self.max_length, "patience": self.patience, **counts}.items():
            if isinstance(value, int | float) and not isinstance(value, bool) and value <= 0:
                raise GraphpoolError(f"{key} must be above 0, not {value}.")
        for key, value in {**rates, "checkpoint_seconds": self.checkpoint_seconds}.items():
            if value is not None and value < 0:
                raise GraphpoolError(f"{key} must be at least 0, not {value}.")
        if not 0 < self.validation_fraction < 1:
            raise GraphpoolError(f"validation_fraction must lie between 0 and 1, not {self.validation_fraction}.")
        if self.model == "hipool" and self.max_length is not None:
            raise GraphpoolError("HiPool reads every token, so it has no max_length. To cut texts, set max_chunks.")

    @property
    def seed(self) -> int:
        return self.training.get("seed", TrainingArguments.seed)

    def as_recipe(self) -> dict[str, Any]:
        """The flat form that `resolve_settings` reads back."""
        own = {name: getattr(self, name) for name in _OWN}
        own = {name: value for name, value in own.items() if value != getattr(Settings, name, None)}
        encoder_config = {ENCODER_PREFIX + key: value for key, value in self.encoder_config.items()}
        return own | self.graph | encoder_config | self.training

    def changed(self, **values: Any) -> "Settings":
        return settings_from(self.as_recipe() | values)


def _field_types(owner: Any) -> dict[str, Any]:
    return {item.name: item.type for item in dataclasses.fields(owner) if item.init}


_OWN = {key: hint for key, hint in _field_types(Settings).items() if key not in ("graph", "encoder_config", "training")}
_TRAINING = _field_types(TrainingArguments)


@dataclass(frozen=True)
class Request:
    """What the user asked for: a recipe, if any, and the values of flags and of --set."""

    recipe: str | None = None
    values: dict[str, Any] = field(default_factory=dict)

    def stated(self, key: str) -> Any:
        return self.values.get(key) or (load_recipe(self.recipe).get(key) if self.recipe else None)


def resolve_settings(request: Request, model: str) -> Settings:
    """Lay the user's values over their recipe, or over the default recipe of `model`."""
    model = coerce("model", model, _OWN["model"])
    default = load_recipe(model)
    recipe = load_recipe(request.recipe) if request.recipe else default
    recipe.pop("description", None)
    fine_tuning = recipe.pop("fine_tuning", {})

    given = request.values
    frozen = given.get("freeze_encoder", "learning_rate" not in given and recipe.get("freeze_encoder", False))
    frozen = coerce("freeze_encoder", frozen, bool)
    if frozen and ("learning_rate" in given or ("learning_rate" in recipe and "freeze_encoder" not in given)):
        raise GraphpoolError(
            "learning_rate is the encoder's, and a frozen encoder does not learn. "
            "Set head_learning_rate instead, or do not freeze the encoder."
        )
    if frozen:
        recipe.pop("learning_rate", None)
    values = {"encoder": default["encoder"]} | recipe | ({} if frozen else fine_tuning) | given
    return settings_from(values | {"model": model, "freeze_encoder": frozen})


def settings_from(values: dict[str, Any]) -> Settings:
    """Check flat values, and sort them by whose field each is."""
    model = values["model"]
    graph_types = {name: _field_types(config) for name, config in CONFIGS.items()}
    graph_options = CONFIGS[model].graph_options() if model in CONFIGS else []
    own: dict[str, Any] = {"graph": {}, "encoder_config": {}, "training": {}}
    for key, value in values.items():
        owners = [name for name, config in CONFIGS.items() if key in config.graph_options()]
        if key in _MANAGED:
            raise GraphpoolError(f"{key} cannot be set: {_MANAGED[key]}.")
        if key in _OWN:
            own[key] = coerce(key, value, _OWN[key])
        elif key in graph_options:
            own["graph"][key] = coerce(key, value, graph_types[model][key])
        elif key in _TRAINING:
            own["training"][key] = coerce(key, value, _TRAINING[key])
        elif owners:
            raise GraphpoolError(f"{key} is not an option of {model}. Leave it out, or pass --model {owners[0]}.")
        elif key.startswith(ENCODER_PREFIX) or (model == "plain" and not _resembles_known(key)):
            # These are checked against the encoder's config once that is loaded.
            own["encoder_config"][key.removeprefix(ENCODER_PREFIX)] = coerce(key, value, Any)
        else:
            otherwise = "Settings are the fields of the model's config and of TrainingArguments."
            reject_unknown([key], [*_OWN, *graph_options, *_TRAINING], "graphpool", otherwise)
    return Settings(**own)


def _resembles_known(key: str) -> bool:
    return bool(difflib.get_close_matches(key, [*_OWN, *_TRAINING], cutoff=0.85))
