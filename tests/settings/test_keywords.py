"""The typed keywords are written by hand, so they are held against the classes whose fields they list."""

import dataclasses
import enum
import inspect
import re
import types
import typing
from pathlib import Path

import pytest
import transformers

import graphpool
from graphpool.encoding.backends import BACKENDS
from graphpool.families import FAMILIES
from graphpool.settings import keywords
from graphpool.settings.names import REPLACED_BY_OPTION, RESERVED
from graphpool.settings.request import SETTINGS_CLASSES

CONSTRAINTS = (Path(__file__).parents[2] / "constraints.txt").read_text()
PINNED_TRANSFORMERS = re.search(r"^transformers==(\S+)", CONSTRAINTS, flags=re.MULTILINE)[1]


def alternatives(hint):
    """Returns the classes and literal values that a type allows, in a form that does not depend on its spelling."""
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        found = set().union(*map(alternatives, typing.get_args(hint)))
        # To a type checker, a whole number is a float.
        return found - {int} if float in found else found
    if origin is typing.Literal:
        return set(typing.get_args(hint))
    if origin is typing.Annotated:
        return alternatives(typing.get_args(hint)[0])
    if isinstance(hint, enum.EnumType):
        return {str}
    return {origin or hint}


def typed(keyword_class):
    return {name: alternatives(hint) for name, hint in typing.get_type_hints(keyword_class).items()}


def test_the_config_keywords_are_the_fields_of_both_configs():
    expected = {"text_config": {dict}}
    for config in (graphpool.HiPoolConfig, graphpool.VISPoolConfig):
        for field in dataclasses.fields(config):
            if field.name in config.graph_options():
                expected[field.name] = expected.get(field.name, set()) | alternatives(field.type)
    assert typed(keywords.ConfigKeywords) == expected


def test_the_other_setting_keywords_are_the_fields_of_the_settings():
    expected = {}
    for settings_class in SETTINGS_CLASSES.values():
        for name, hint in settings_class.own_types().items():
            expected[name] = expected.get(name, set()) | alternatives(hint)
    assert expected["method"] == set(SETTINGS_CLASSES)
    assert expected["model"] == set(FAMILIES)
    assert expected["backend"] == {*BACKENDS, type(None)}
    for name in ("model", "encoder", "freeze_encoder"):
        del expected[name]
    others = {*typed(keywords.ConfigKeywords), *typed(keywords.TrainerKeywords), "seed"}
    assert {name: hint for name, hint in typed(keywords.SettingKeywords).items() if name not in others} == expected


def accepted_training_arguments():
    # No value of parallelism_config can be written in a recipe, and label_names is a setting of the blend.
    left_out = {*RESERVED, *REPLACED_BY_OPTION, "seed", "parallelism_config", "label_names"}
    fields = dataclasses.fields(transformers.TrainingArguments)
    return {field.name: alternatives(field.type) for field in fields if field.init and field.name not in left_out}


@pytest.mark.skipif(transformers.__version__ != PINNED_TRANSFORMERS, reason="other versions have other fields")
def test_the_trainer_keywords_are_the_fields_of_the_pinned_training_arguments():
    assert typed(keywords.TrainerKeywords) == accepted_training_arguments()


def test_the_trainer_keywords_take_the_types_of_any_supported_training_arguments():
    ours, theirs = typed(keywords.TrainerKeywords), accepted_training_arguments()
    shared = ours.keys() & theirs.keys()
    assert {"learning_rate", "num_train_epochs", "bf16"} <= shared
    assert [name for name in shared if not ours[name] & theirs[name]] == []


def test_only_the_experiments_take_the_plain_keywords_of_train_from_the_dict():
    plain = set(inspect.signature(graphpool.train).parameters)
    assert not plain & typed(keywords.TrainingKeywords).keys()
    added = typed(keywords.ExperimentKeywords).keys() - typed(keywords.TrainingKeywords).keys()
    assert added == {"labels", "unlabelled", "model", "encoder", "recipe", "epochs", "freeze_encoder"} <= plain
