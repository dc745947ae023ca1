"""Models, encoders and datasets are read at the revision that was asked for, with the real client."""

import json
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
from huggingface_hub import ModelCard

import graphpool
from graphpool import GraphpoolError
from tests import tiny
from tests.loopback_hub import commit_of
from tests.processes import cli, run_python

PINNED = """
import json, torch, graphpool
from graphpool import Predictor

def attempt(call, *arguments, **options):
    try:
        result = call(*arguments, **options)
    except graphpool.GraphpoolError as error:
        return str(error)
    return result.labels

load = Predictor.from_pretrained
private = {"token": "hf_reader", "cache_dir": "downloads"}
print(json.dumps({
    "main": attempt(load, "team/model", **private),
    "tag": attempt(load, "team/model", revision="v1", **private),
    "subfolder": attempt(load, "team/model", revision="v1", subfolder="small", **private),
    "cached": attempt(load, "team/model", revision="v1", cache_dir="downloads", local_files_only=True),
    "not cached": attempt(load, "team/model", revision="v1", local_files_only=True),
    "wrong token": attempt(load, "team/model"),
    "wrong tag": attempt(load, "team/model", revision="v9", **private),
    "trained": attempt(graphpool.train, "team/data@v1", encoder="team/encoder", revision="v1", output="pinned"),
    "newest": attempt(graphpool.train, "team/data", encoder="team/encoder", model="vispool", output="newest"),
    "wrong data tag": attempt(graphpool.train, "team/data@v9", encoder="team/encoder"),
    "wrong data commit": attempt(graphpool.train, "team/data@" + "0" * 40, encoder="team/encoder"),
}))
load("team/model", revision="v1", **private).save_pretrained("again")
"""


def files_of(folder, under=""):
    return {under + path.name: path.read_bytes() for path in Path(folder).iterdir()}


def classifier_files(folder, labels, under=""):
    tiny.save_checkpoint(folder, "vispool", num_labels=len(labels), id2label=dict(enumerate(labels)))
    return files_of(folder, under)


def dataset_files(labels):
    rows = tiny.labelled_rows(12, labels=labels)
    return {"train.jsonl": "".join(json.dumps(row) + "\n" for row in rows).encode()}


@pytest.mark.slow
def test_each_is_read_at_its_revision_and_both_commits_are_recorded(hub, encoder, tmp_path):
    hub.tokens["team/model"] = "hf_reader"
    hub.repositories["team/model"] = classifier_files(tmp_path / "new", ["new", "newer"])
    old_model = classifier_files(tmp_path / "old", ["old", "older"])
    hub.tags["team/model"] = {"v1": old_model | classifier_files(tmp_path / "small", ["in", "side"], "small/")}
    hub.repositories["team/encoder"] = files_of(tiny.save_encoder(tmp_path / "wide", hidden_size=32))
    hub.tags["team/encoder"] = {"v1": files_of(encoder)}
    hub.repositories["team/data"] = dataset_files(("good", "plain"))
    hub.tags["team/data"] = {"v1": dataset_files(("bad", "good"))}

    results = json.loads(run_python(PINNED, cwd=tmp_path, env=hub.environment).stdout)
    assert results["main"] == ["new", "newer"]
    assert results["tag"] == results["cached"] == ["old", "older"]
    assert results["subfolder"] == ["in", "side"]
    assert "the cache lacks its files" in results["not cached"]
    assert "that you may read" in results["wrong token"]
    assert "no branch, tag or commit 'v9'" in results["wrong tag"]
    assert results["trained"] == ["bad", "good"] and results["newest"] == ["good", "plain"]
    assert "no revision 'v9'" in results["wrong data tag"]
    assert "0" * 40 in results["wrong data commit"]
    assert not any(b"hf_reader" in file or b"downloads" in file for file in files_of(tmp_path / "again").values())

    for folder, revision, width in (("pinned", "v1", 16), ("newest", "main", 32)):
        commits = [commit_of(hub.files_at(name, revision)) for name in ("team/encoder", "team/data")]
        predictor = graphpool.Predictor.from_pretrained(tmp_path / folder)
        assert predictor.model.config.text_config.hidden_size == width
        assert [predictor.training["base_model_revision"], predictor.training["dataset_revision"]] == commits
        card = ModelCard.load(tmp_path / folder / "README.md")
        assert [card.data.base_model_revision, card.data.eval_results[0].dataset_revision] == commits
        assert all(commit in card.text for commit in commits)


def test_a_subfolder_of_a_folder_loads_and_a_revision_of_one_gets_a_warning(tmp_path, caplog):
    saved = tiny.save_checkpoint(tmp_path / "inner", "vispool")
    loaded = graphpool.Predictor.from_pretrained(tmp_path, subfolder="inner", revision="v1")
    assert torch.equal(loaded.model.classifier.weight, saved.classifier.weight)
    assert "revision= has no effect" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"revision": "v1"}, "Name that with encoder="),
        ({"dataset_revision": "v1"}, "owner/name@REVISION"),
        ({"token": "hf_x"}, "HF_TOKEN"),
    ],
)
def test_train_says_how_to_give_what_it_does_not_take(options, message):
    with pytest.raises(GraphpoolError, match=message):
        graphpool.train("absent.csv", **options)


def test_the_revision_of_a_recipe_stays_with_its_encoder(encoder):
    recipe = {"method": "blend", "use_layers": False, "encoder": "team/encoder", "revision": "v1"}
    predictor = graphpool.train(tiny.labelled_rows(12), recipe=recipe, encoder=encoder)
    assert "revision" not in predictor.training["settings"]
    assert predictor.training["base_model_revision"] is None


@pytest.mark.parametrize("command", [["predict", "data"], ["calibrate", "data"], ["export"]])
def test_the_commands_pass_the_flags_on(command, monkeypatch):
    load = MagicMock()
    load.return_value.predict.return_value.unreadable = 0
    load.return_value.calibrate.return_value.training = {"calibration": {}}
    monkeypatch.setattr(graphpool.Predictor, "from_pretrained", load)
    flags = ["--revision=v1", "--token=t", "--cache-dir=c", "--local-files-only", "--subfolder=s"]
    cli(command[0], "model", *command[1:], "-o", "out", *flags, "--trust-remote-code")
    expected = {"revision": "v1", "token": "t", "cache_dir": Path("c"), "local_files_only": True, "subfolder": "s"}
    assert load.call_args.kwargs.items() >= (expected | {"trust_remote_code": True}).items()
