"""train, compare, tune and init do from Python what the commands do, and leave nothing behind."""

import itertools
import json
import logging
import os
import random
import re
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from accelerate.state import AcceleratorState, PartialState
from safetensors.torch import load_file
from transformers import AutoConfig

import graphpool
from graphpool import GraphpoolError
from tests import tiny
from tests.processes import ROOT, cli, cli_error, json_lines

ROWS = tiny.labelled_rows(20)


@pytest.mark.parametrize("settings", [{}, {"num_train_epochs": 1, "learning_rate": 0.01}], ids=["default", "tuned"])
def test_python_and_the_command_give_the_same_model(train, kind, settings, encoder, tmp_path):
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    (printed,) = json_lines(cli(*train(ROWS, kind), *flags).stdout)
    chunks = {"chunk_length": np.int64(12)} if kind == "hipool" else {}
    predictor = graphpool.train(pd.DataFrame(ROWS), model=kind, encoder=encoder, **chunks, **settings)
    saved = load_file(tmp_path / "model" / "model.safetensors")
    torch.testing.assert_close(predictor.model.state_dict(), saved, rtol=0, atol=0)
    assert predictor.training["scores"]["validation"] == printed["validation"]
    arguments = tmp_path / "model", tmp_path / "data.jsonl"
    assert predictor.predict(arguments[1]) == json_lines(cli("predict", *arguments).stdout)
    assert predictor.evaluate(ROWS) == json.loads(cli("evaluate", *arguments).stdout)


def global_state():
    loggers = [logging.getLogger(name) for name in ("", "graphpool", "transformers", "optuna")]
    return {
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "torch": (torch.get_num_threads(), torch.are_deterministic_algorithms_enabled(), torch.is_grad_enabled()),
        "threads": threading.enumerate(),
        # torch names its compiler's cache folder when that is first imported.
        "environment": {name: value for name, value in os.environ.items() if "INDUCTOR" not in name},
        "accelerate": (dict(AcceleratorState._shared_state), dict(PartialState._shared_state)),
    }


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("train", {}),
        ("train", {"epochs": 1, "full_determinism": True, "log_level": "error", "bf16": True}),
        ("compare", {"epochs": 1, "seeds": 1, "trials": 1}),
        ("tune", {"epochs": 1, "trials": 1}),
    ],
)
@pytest.mark.slow
def test_a_call_leaves_no_file_and_no_state_behind(function, options, encoder, cache, tmp_path, monkeypatch):
    import optuna  # noqa: F401 (importing it sets up its logger)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    call = getattr(graphpool, function)
    before = global_state()
    result = call(ROWS, encoder=encoder, model="hipool", chunk_length=12, **options)
    if function == "train":
        assert len(result.predict("blue")) == len(result.embed("blue")) == 1
    assert global_state() == before
    assert not [path for path in tmp_path.rglob("*") if path.is_file()] and not list(cache.glob("runs/*"))


def test_a_search_without_a_folder_gives_a_recipe_that_repeats_it(encoder):
    search = graphpool.tune(ROWS, encoder=encoder, epochs=1, trials=1)
    predictor = graphpool.train(ROWS, recipe=search["recipe"])
    assert predictor.training["settings"].items() >= search["settings"].items()
    assert predictor.training["scores"]["validation"].items() >= search["validation"].items()


@pytest.mark.slow
def test_compare_prints_as_the_command_does(train, encoder, tmp_path):
    printed = cli("compare", *train(ROWS)[1:], "--epochs=1", "--seeds=1", "--trials=1").stdout
    result = graphpool.compare(ROWS, model="vispool", encoder=encoder, epochs=1, seeds=1, trials=1)
    assert [line.split("|")[1:5] for line in str(result).splitlines()] == [
        line.split("|")[1:5] for line in printed.splitlines()
    ]


def test_joined_columns_are_remembered(train, encoder, tmp_path):
    titles = itertools.cycle(["", "blue"])
    rows = [{"Title": next(titles), "Body": row["text"], "topic": row["label"]} for row in ROWS]
    joined = [f"{row['Title']}\n\n{row['Body']}".strip() for row in rows]
    assert graphpool.load_data(rows, text_column=["title", "body"])["train"]["text"][:] == joined

    cli(*train(rows), "--text-column=title,body", "--epochs=1")
    predictor = graphpool.Predictor.from_pretrained(tmp_path / "model")
    from_python = graphpool.train(rows, text_column=["Title", "Body"], model="vispool", encoder=encoder, epochs=1)
    expected = from_python.predict(joined)
    assert predictor.predict(pd.DataFrame(rows)[["Body", "Title"]]) == predictor.predict(joined) == expected
    with pytest.raises(GraphpoolError, match=r"lacks 'title'.*text_column="):
        predictor.predict([{"body": "blue"}])


def test_an_option_is_named_as_the_caller_types_it(train, encoder):
    rows = [{"first": row["text"], "second": row["text"], "label": row["label"]} for row in ROWS]
    assert "as with --text-column first" in cli_error(*train(rows))
    with pytest.raises(GraphpoolError, match="as with text_column='first'"):
        graphpool.train(rows, encoder=encoder)
    with pytest.raises(GraphpoolError, match="resume=True needs the output= folder"):
        graphpool.train(ROWS, encoder=encoder, resume=True)
    assert not [
        path
        for path in (ROOT / "src" / "graphpool").rglob("*.py")
        if re.search(r"\s--(?!multi_gpu|num_processes|convert-to)[a-z]", path.read_text())
    ]


def test_init_takes_a_recipes_fields(encoder, tmp_path):
    said = cli("init", encoder, "--recipe=hipool", "--set=chunk_length=12", "-o", tmp_path / "measured").stderr
    graphpool.init(encoder, model="hipool", chunk_length=12, output=tmp_path / "paper")
    configs = [AutoConfig.from_pretrained(tmp_path / name) for name in ("measured", "paper")]
    fields = [(one.readout, one.chunk_pooling, one.chunk_overlap, one.num_graph_layers) for one in configs]
    assert fields == [("mean", "mean", 0, 1), ("sum", "cls", 6, 2)]
    assert "freeze_encoder=True" in said and "num_train_epochs=20" in said
    assert "--recipe hipool" in cli_error("init", encoder, "--recipe=plain", "-o", tmp_path / "plain")
