"""A run's settings, checked and sorted by whose field each is."""

import dataclasses
import difflib
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError
from transformers import TrainingArguments

from ..configuration.configuration_hipool import HiPoolConfig
from ..configuration.configuration_vispool import VISPoolConfig
from ..configuration.errors import GraphpoolError, reject_unknown
from ..runtime.messages import option
from .field_types import coerce

CONFIGS = {"hipool": HiPoolConfig, "vispool": VISPoolConfig}
ENCODER_PREFIX = "text_config."

_OPTIONS = {"output_dir": "output", "resume_from_checkpoint": "resume", "hub_private_repo": "private"}
_OPTIONS |= {"problem_type": "problem_type", "push_to_hub": "push_to_hub"}
_OPTIONS |= dict.fromkeys(("hub_model_id", "hub_strategy", "hub_always_push", "hub_revision"), "push_to_hub")
_FROM_DATA = "the labels come from the data"
_MANAGED = {
    "hub_token": "run `hf auth login`, or set HF_TOKEN",
    "enable_jit_checkpoint": "a run always saves a checkpoint when it is told to stop",
    "load_best_model_at_end": "the best epoch by metric_for_best_model is always kept",
    "save_strategy": "checkpoints follow each evaluation, save_steps and checkpoint_seconds",
    **dict.fromkeys(("num_labels", "id2label", "label2id", "label_names"), _FROM_DATA),
    **dict.fromkeys(
        ("do_train", "do_eval", "do_predict", "remove_unused_columns", "prediction_loss_only", "batch_eval_metrics"),
        "training needs its own value",
    ),
    **dict.fromkeys(("save_only_model", "ignore_data_skip"), "a run could not resume exactly with it"),
}


class _TrainingRanges(BaseModel):
    """The fields of TrainingArguments that it does not check itself."""

    learning_rate: NonNegativeFloat = 0
    num_train_epochs: PositiveFloat = 1
    per_device_train_batch_size: PositiveInt = 1
    per_device_eval_batch_size: PositiveInt = 1
    gradient_accumulation_steps: PositiveInt = 1


class Settings(BaseModel, frozen=True, extra="forbid"):
    model: Literal["hipool", "vispool", "plain"]
    encoder: str
    method: Literal["trainer", "blend"] = "trainer"
    freeze_encoder: bool = False
    # Fine-tune low-rank adapters in place of the encoder's weights, and merge them at the end.
    lora: bool = False
    lora_rank: PositiveInt = 16
    # What runs a frozen encoder; by default, int8 on a CPU and bf16 on a GPU that has it.
    backend: Literal["torch", "int8", "bf16"] | None = None
    # False leaves a blend the terms that need no layer of the encoder.
    use_layers: bool = True
    # Words that the encoder expects before every text.
    prefix: str | None = None
    # More epochs are run where the recipe's would make fewer steps than this.
    min_steps: PositiveInt | None = None
    head_learning_rate: NonNegativeFloat = 1e-3
    # VISPool and plain truncate texts to this many tokens; by default, to the encoder's limit.
    max_length: PositiveInt | None = None
    class_weights: Literal["none", "balanced"] = "none"
    tune_thresholds: bool = True
    # Stop after this many evaluations without a better score.
    patience: PositiveInt | None = None
    validation_fraction: float = Field(default=0.1, gt=0, lt=1)
    checkpoint_seconds: NonNegativeFloat = 120.0
    attn_implementation: str | None = None
    # Fields of the graph's config, of the encoder's config and of TrainingArguments.
    graph: dict[str, Any] = {}
    encoder_config: dict[str, Any] = {}
    training: dict[str, Any] = {}

    @property
    def seed(self) -> int:
        return self.training.get("seed", TrainingArguments.seed)

    @property
    def data_seed(self) -> int:
        return self.training.get("data_seed") or 0

    def as_recipe(self) -> dict[str, Any]:
        """The flat form that `resolve_settings` reads back."""
        encoder_config = {ENCODER_PREFIX + key: value for key, value in self.encoder_config.items()}
        return self.model_dump(include=set(_OWN), exclude_defaults=True) | self.graph | encoder_config | self.training

    def changed(self, **values: Any) -> "Settings":
        return settings_from(self.as_recipe() | values)


def _field_types(owner: Any) -> dict[str, Any]:
    return {item.name: item.type for item in dataclasses.fields(owner) if item.init}


_OWN = {key: field.annotation for key, field in Settings.model_fields.items() if field.default != {}}
_TRAINING = _field_types(TrainingArguments)


def is_for_trainer(key: str, value: Any) -> bool:
    """Whether a setting means nothing to a blend."""
    if key == "freeze_encoder":
        return not coerce(key, value, bool)
    if key == "lora":
        return coerce(key, value, bool)
    own = ("head_learning_rate", "patience", "validation_fraction", "checkpoint_seconds", "min_steps", "lora_rank")
    return key in own or (key in _TRAINING and key not in ("seed", "data_seed", "use_cpu"))


def check_model_name(model: Any) -> str:
    return coerce("model", model, _OWN["model"])


def settings_from(values: dict[str, Any]) -> Settings:
    """Check flat values, and sort them by whose field each is."""
    model = values["model"]
    graph_types = {name: _field_types(config) for name, config in CONFIGS.items()}
    graph_options = CONFIGS[model].graph_options() if model in CONFIGS else []
    own: dict[str, Any] = {"graph": {}, "encoder_config": {}, "training": {}}
    for key, value in values.items():
        owners = [name for name, config in CONFIGS.items() if key in config.graph_options()]
        if key in _MANAGED or key in _OPTIONS:
            raise GraphpoolError(f"{key} cannot be set: {_MANAGED.get(key) or 'use ' + option(_OPTIONS[key])}.")
        if key in _OWN:
            own[key] = coerce(key, value, _OWN[key])
        elif key in graph_options:
            own["graph"][key] = coerce(key, value, graph_types[model][key])
        elif key in _TRAINING:
            own["training"][key] = coerce(key, value, _TRAINING[key])
        elif owners:
            raise GraphpoolError(
                f"{key} is not an option of {model}. Leave it out, or pass {option('model', owners[0])}."
            )
        elif key.startswith(ENCODER_PREFIX) or (model == "plain" and not _resembles_known(key)):
            # These are checked against the encoder's config once that is loaded.
            own["encoder_config"][key.removeprefix(ENCODER_PREFIX)] = coerce(key, value, Any)
        else:
            otherwise = "Settings are the fields of the model's config and of TrainingArguments."
            reject_unknown([key], [*_OWN, *graph_options, *_TRAINING], "graphpool", otherwise)
    try:
        _TrainingRanges(**own["training"])
        settings = Settings(**own)
    except ValidationError as error:
        problem = error.errors()[0]
        wanted = problem["msg"].removeprefix("Input should be ").replace("greater than or equal to", "at least")
        wanted = wanted.replace("greater than", "above").replace("less than", "below")
        raise GraphpoolError(f"{problem['loc'][0]} must be {wanted}, not {problem['input']}.") from None
    if model == "hipool" and settings.max_length is not None:
        raise GraphpoolError("HiPool reads every token, so it has no max_length. To cut texts, set max_chunks.")
    if (settings.lora and settings.freeze_encoder) or ("lora_rank" in own and not settings.lora):
        raise GraphpoolError(f"LoRA adapts the encoder. Pass {option('lora', True)}, and do not freeze the encoder.")
    is_encoded_once = settings.method == "blend" or (model == "hipool" and settings.freeze_encoder)
    if settings.backend not in (None, "torch") and (not is_encoded_once or settings.training.get("bf16")):
        raise GraphpoolError(
            f"{settings.backend} is for a blend or a frozen HiPool, without Trainer's bf16. "
            f"Leave {option('backend')} out."
        )
    if not settings.use_layers:
        if settings.method != "blend":
            raise GraphpoolError(f"Only a blend can do without the encoder's layers. Pass {option('recipe', 'fast')}.")
        unused = [key for key in settings.graph if key not in ("chunk_length", "chunk_overlap", "max_chunks")]
        if unused := unused + ["backend"] * (settings.backend not in (None, "torch")):
            raise GraphpoolError(
                f"The fast recipe runs no layer and no graph, so it takes no {unused[0]}. Leave that out."
            )
    return settings


def _resembles_known(key: str) -> bool:
    return bool(difflib.get_close_matches(key, [*_OWN, *_TRAINING], cutoff=0.85))
