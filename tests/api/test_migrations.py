"""What earlier releases stored is in today's form once it has been read."""

import json
import pickle
import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub import ModelCard

import graphpool
from graphpool.migrations import read_result, read_training_record
from tests import tiny
from tests.processes import ROOT

ROWS = tiny.labelled_rows(12)
GLOB = "/clients/acme/*.jsonl"


def change_record(folder, **fields):
    path = folder / "training.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_names_no_client(files):
    assert {"README.md", "training.json", "model.safetensors"} <= files.keys()
    assert [name for name, content in files.items() if b"acme" in content] == []


@pytest.fixture
def released(tmp_path):
    """A model of release f76bac2, with its data as that release recorded a glob."""
    folder = shutil.copytree(ROOT / "tests" / "released" / "f76bac2" / "fast", tmp_path / "released")
    change_record(folder, dataset=GLOB)
    return folder


@pytest.fixture
def uploaded(monkeypatch):
    """Stands in for the Hub's client, and holds the content of each uploaded file."""
    files = {}

    class Client:
        def whoami(self):
            return {"name": "tester"}

        def create_repo(self, repository, **_):
            return SimpleNamespace(repo_id=repository)

        def upload_folder(self, folder_path, allow_patterns, **_):
            files.update({name: (folder_path / name).read_bytes() for name in allow_patterns})

    monkeypatch.setattr("graphpool.publishing.hub.HfApi", Client)
    monkeypatch.setattr("graphpool.publishing.hub.get_token", lambda: "token")
    return files


@pytest.mark.parametrize("dataset", [GLOB, "acme/*.jsonl", "~/acme/part-?.csv", "acme/part-[12].csv"])
def test_a_recorded_glob_is_not_saved_again(dataset, released, tmp_path):
    change_record(released, dataset=dataset)
    graphpool.Predictor.from_pretrained(released).save_pretrained(tmp_path / "copy")
    assert_names_no_client(contents(tmp_path / "copy"))


def test_a_recorded_hub_dataset_is_saved_again(released, tmp_path):
    change_record(released, dataset="stanfordnlp/imdb")
    graphpool.Predictor.from_pretrained(released).save_pretrained(tmp_path / "copy")
    assert ModelCard.load(tmp_path / "copy" / "README.md").data.datasets == ["stanfordnlp/imdb"]


def test_a_glob_in_a_pickle_is_not_pushed(released, uploaded):
    predictor = graphpool.Predictor.from_pretrained(released)
    predictor.training["dataset"] = GLOB
    pickled = pickle.dumps(predictor)
    assert GLOB.encode() in pickled
    pickle.loads(pickled).push_to_hub("model")
    assert_names_no_client(uploaded)


def test_resuming_a_finished_run_pushes_its_own_card_unless_that_names_a_glob(encoder, uploaded, tmp_path):
    options = {"output": tmp_path, "encoder": encoder, "recipe": "fast", "model": "vispool"}
    graphpool.train(ROWS, **options)
    (tmp_path / "README.md").write_text("The user's own card.")
    graphpool.train(ROWS, resume=True, push_to_hub="model", **options)
    assert uploaded["README.md"] == b"The user's own card."

    change_record(tmp_path, dataset=GLOB)
    (tmp_path / "README.md").write_text(f"Trained on 12 examples of {GLOB}.")
    graphpool.train(ROWS, resume=True, push_to_hub="model", **options)
    assert_names_no_client(uploaded)


def test_the_first_releases_records_get_the_fields_that_came_later(tmp_path):
    (tmp_path / "training.json").write_text('{"format_version": 1, "best_epoch": 2.0}')
    assert read_training_record(tmp_path / "training.json") == {
        "format_version": 1,
        "best_epoch": 2.0,
        "dataset": None,
        "terms": [],
        "warnings": [],
        "held_out": {},
        "cross_validated": False,
    }
    (tmp_path / "comparison.json").write_text('{"format_version": 1, "metric": "accuracy"}')
    assert read_result(tmp_path / "comparison.json")["files"] == ["comparison.json", "comparison.md"]
