"""The flags that mark rows for review, and the command `calibrate`."""

import json
from unittest.mock import MagicMock

import pytest

import graphpool
from tests import tiny
from tests.processes import cli, cli_error, json_lines


def test_each_recall_reaches_the_library_under_its_whole_label(monkeypatch):
    load = MagicMock()
    load.return_value.predict.return_value.unreadable = 0
    monkeypatch.setattr(graphpool.Predictor, "from_pretrained", load)
    cli("predict", "model", "source", "--min-recall", "size>=3=0.9", "--min-recall=007=.8", "--max-novelty", 0.99)
    given = load.return_value.predict.call_args.kwargs
    assert given["min_recall"] == {"size>=3": 0.9, "007": 0.8} and given["max_novelty"] == 0.99


@pytest.mark.parametrize("value", ["0.95", "urgent", "urgent=", "=0.95", "urgent=95%"])
def test_a_malformed_recall_is_refused_before_the_model_is_loaded(tmp_path, value):
    message = cli_error("predict", tmp_path, "source", "--min-recall", value)
    assert "takes LABEL=SHARE" in message and repr(value) in message


def test_a_label_has_one_recall(tmp_path):
    assert "names 'a' twice" in cli_error("predict", tmp_path, "source", "--min-recall=a=0.9", "--min-recall=a=0.8")


def test_the_library_speaks_of_a_recall_as_it_is_typed(trained):
    assert "as in --min-recall good=0.95." in cli_error("predict", trained, "source", "--min-recall", "bad=95")


def test_calibrate_saves_a_model_that_keeps_promises_and_prints_its_record(trained, tmp_path):
    rows = [row | {"customer": number // 2} for number, row in enumerate(tiny.labelled_rows(80, words=(2, 30)))]
    data = tiny.write_jsonl(tmp_path / "held-out.jsonl", rows)
    command = ["calibrate", trained, data, "--output", tmp_path / "model", "--group-column=customer", "--device=cpu"]
    printed = json.loads(cli(*command).stdout)
    assert printed == json.loads((tmp_path / "model" / "training.json").read_text())["calibration"]
    assert printed["texts"] == 80
    assert "--overwrite" in cli_error(*command)

    records = json_lines(cli("predict", tmp_path / "model", data, "--max-novelty", 0.5).stdout)
    assert [record["review"] for record in records] == [record["novelty"] > 0.5 for record in records]
    assert {record["review"] for record in records} == {True, False}
