"""The command line passes on what the user gave, and its help agrees with the library."""

import inspect
from pathlib import Path
from typing import get_args
from unittest.mock import MagicMock

import pytest
import typer

import graphpool
from graphpool.encoding.backends import BACKENDS
from graphpool.families import FAMILIES
from graphpool.writers.records import OUTPUT_FORMATS
from graphpool_cli import flags
from graphpool_cli.main import app
from tests.processes import cli, cli_error

OUTPUT = Path("results")


def flag_of(command, keyword):
    (flag,) = [flag for flag in typer.main.get_command(app).commands[command].params if flag.name == keyword]
    return flag


@pytest.mark.parametrize("name", ["train", "compare", "tune", "audit", "init"])
def test_a_training_command_passes_only_what_was_given(name, monkeypatch):
    call = MagicMock(return_value=None)
    monkeypatch.setattr(graphpool, name, call)
    cli(name, "source", "-o", OUTPUT, "--overwrite", "--set", "seed=1")
    call.assert_called_once_with("source", output=OUTPUT, overwrite=True, seed="1")


@pytest.mark.parametrize("name", ["predict", "explain", "embed"])
def test_a_running_command_passes_only_what_was_given(name, monkeypatch):
    load = MagicMock()
    load.return_value.predict.return_value.unreadable = 0
    monkeypatch.setattr(graphpool.Predictor, "from_pretrained", load)
    cli(name, "model", "source", "-o", OUTPUT, "--device", "cpu", "--no-header")
    load.assert_called_once_with("model", device="cpu")
    getattr(load.return_value, name).assert_called_once_with("source", output=OUTPUT, header=False)


def test_a_dry_run_refuses_the_output_that_the_real_run_refuses(train, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "notes.txt").write_text("mine")
    assert "not empty" in cli_error(*train(), "--dry-run")
    assert "--push-to-hub" in cli_error(*train(output="other"), "--dry-run", "--private")


@pytest.mark.parametrize(
    ("command", "keyword"),
    [
        ("serve", "host"),
        ("serve", "port"),
        ("serve", "max_body_bytes"),
        ("serve", "max_queue"),
        ("serve", "body_timeout"),
        ("serve", "shutdown_timeout"),
        ("compare", "seeds"),
        ("compare", "trials"),
        ("tune", "trials"),
    ],
)
def test_the_help_states_the_default_that_the_library_has(command, keyword):
    default = inspect.signature(getattr(graphpool, command)).parameters[keyword].default
    assert f"by default {default}." in flag_of(command, keyword).help


@pytest.mark.parametrize(
    ("keyword", "registry"), [("model", FAMILIES), ("backend", BACKENDS), ("format", OUTPUT_FORMATS)]
)
def test_the_choices_of_a_flag_are_those_of_the_library(keyword, registry):
    (flag,) = [flag for flag in (*flags.TRAINING, flags.FORMAT) if flag.keyword == keyword]
    assert set(get_args(flag.value_type)) == set(registry)
