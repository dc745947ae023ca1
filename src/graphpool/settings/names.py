"""Knows which names are settings, and what to tell a caller who gives another."""

import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any

from transformers import TrainingArguments

from ..configuration.errors import GraphpoolError, reject_unknown
from ..families import GRAPH_FAMILIES, Family
from ..keywords import ReadingKeywords
from ..runtime.messages import option
from .field_types import coerce
from .keywords import ConfigKeywords, ModelName, SettingKeywords, TrainerKeywords

# A setting that starts with this is a field of the encoder's config.
ENCODER_PREFIX = "text_config."

# Trainer's own `label_names` is never set. A blend has a setting of that name.
TRAINING_ARGUMENT_TYPES = {
    field.name: field.type
    for field in dataclasses.fields(TrainingArguments)
    if field.init and field.name != "label_names"
}

# Only a blend on a tuned encoder has these.
TUNING_SETTINGS = ("tuned_layers", "tuning_head")

# These fields of TrainingArguments and of the configs cannot be set, because an option of the call does their job.
REPLACED_BY_OPTION = {
    "output_dir": "output",
    "resume_from_checkpoint": "resume",
    "problem_type": "problem_type",
    "hub_private_repo": "private",
    "push_to_hub": "push_to_hub",
    "hub_model_id": "push_to_hub",
    "hub_strategy": "push_to_hub",
    "hub_always_push": "push_to_hub",
    "hub_revision": "push_to_hub",
}
# These cannot be set either, each for its reason.
RESERVED = {
    **dict.fromkeys(("hub_token", "token"), "run `hf auth login`, or set HF_TOKEN"),
    "dataset_revision": "put it after the dataset's id, as in owner/name@REVISION",
    "cache_dir": "set HF_HUB_CACHE for the encoder's files",
    "local_files_only": "set HF_HUB_OFFLINE=1",
    "subfolder": "download the encoder, and name its folder",
    "enable_jit_checkpoint": "a run always saves a checkpoint when it is told to stop",
    "load_best_model_at_end": "the best epoch by metric_for_best_model is always kept",
    "save_strategy": "checkpoints follow each evaluation, save_steps and checkpoint_seconds",
    **dict.fromkeys(("num_labels", "id2label", "label2id"), "the labels come from the data"),
    **dict.fromkeys(
        ("do_train", "do_eval", "do_predict", "remove_unused_columns", "prediction_loss_only", "batch_eval_metrics"),
        "training needs its own value",
    ),
    **dict.fromkeys(("save_only_model", "ignore_data_skip"), "a run could not resume exactly with it"),
}

# Every family has these settings. Those of TrainingArguments depend on the installed version of transformers.
_COMMON_SETTINGS = {
    "model",
    "encoder",
    "freeze_encoder",
    *(SettingKeywords.__optional_keys__ - ConfigKeywords.__optional_keys__ - TrainerKeywords.__optional_keys__),
    *TRAINING_ARGUMENT_TYPES,
}
# These are not settings, but a call takes any misspelling of them for one.
_CALL_KEYWORDS = {"recipe", "epochs", "overwrite", *REPLACED_BY_OPTION.values(), *ReadingKeywords.__optional_keys__}
# From this similarity to a known name on, a name is a misspelling and not a field of the encoder's config.
_MISSPELLING_SIMILARITY = 0.85


def check_model_name(model: Any) -> str:
    """Returns the name of a family of models, and refuses anything else."""
    return coerce("model", model, ModelName)


def graph_model_options() -> str:
    """Returns the ways to ask for a model that has a graph, for a message."""
    return " or ".join(option("model", name) for name in GRAPH_FAMILIES)


def check_setting_names(names: Iterable[str], family: Family | None) -> None:
    """Refuses any name that is not a setting of the family. None stands for a graph family that is yet to be chosen."""
    for name in names:
        if name in RESERVED:
            raise GraphpoolError(f"{name} cannot be set: {RESERVED[name]}.")
        if name in REPLACED_BY_OPTION:
            raise GraphpoolError(f"{name} cannot be set: use {option(REPLACED_BY_OPTION[name])}.")
        if name in ReadingKeywords.__optional_keys__:
            raise GraphpoolError(f"{name} is not a setting. Pass {option(name)} to a call that reads data.")
        if name not in _COMMON_SETTINGS and not name.startswith(ENCODER_PREFIX):
            _check_config_field(name, family)


def _check_config_field(name: str, family: Family | None) -> None:
    families = list(GRAPH_FAMILIES.values()) if family is None else [family]
    graph_fields = {field for one in families for field in one.graph_fields()}
    if name in graph_fields:
        return
    known = (_COMMON_SETTINGS | _CALL_KEYWORDS | graph_fields) - {name}
    if family is not None:
        for other in GRAPH_FAMILIES.values():
            if name in other.graph_fields():
                raise GraphpoolError(
                    f"{name} is not an option of {family.name}. Leave it out, or pass {option('model', other.name)}."
                )
        if not family.has_graph and not difflib.get_close_matches(name, known, cutoff=_MISSPELLING_SIMILARITY):
            # This model's config is its encoder's, which checks the name once it is loaded.
            return
    reject_unknown(
        [name], known, "graphpool", "Settings are the fields of the model's config and of TrainingArguments."
    )
