"""What graphpool saves holds no local path, and its libraries report to nobody."""

import json
import shutil

import datasets
import pandas as pd
import pytest
from huggingface_hub import ModelCard

import graphpool
from tests import tiny
from tests.processes import cli, run_python

ROWS = tiny.labelled_rows(12)
SECRET = "secret-client"

WATCH_THE_IMPORT = """
import os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))

seen = []
del os.environ["ORT_DISABLE_TELEMETRY"]
sys.meta_path.insert(0, Watcher())
import graphpool
graphpool.Predictor.from_pretrained(sys.argv[1], backend="int8").predict("blue")
print(set(seen))

import importlib
os.environ["ORT_DISABLE_TELEMETRY"] = "0"
importlib.reload(graphpool)
print(os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.mark.slow
def test_onnx_runtimes_telemetry_is_off_before_it_loads_unless_the_user_chose(tmp_path):
    tiny.save_checkpoint(tmp_path, "vispool")
    assert run_python(WATCH_THE_IMPORT, tmp_path).stdout.split() == ["{'1'}", "0"]


@pytest.fixture
def client(encoder, tmp_path, monkeypatch):
    """A folder with a telling name, which holds an encoder, a recipe and the same rows in many forms."""
    folder = tmp_path / SECRET
    shutil.copytree(encoder, folder / "encoder")
    (folder / "recipe.toml").write_text(f'method = "blend"\nencoder = {json.dumps(str(folder / "encoder"))}\n')
    tiny.write_jsonl(folder / "part-1.jsonl", ROWS[:6])
    tiny.write_jsonl(folder / "part-2.jsonl", ROWS[6:])
    for split in ("train", "test"):
        tiny.write_jsonl(folder / "splits" / f"{split}.jsonl", ROWS)
    paths = [folder / "documents" / row["label"] / f"{number}.txt" for number, row in enumerate(ROWS)]
    for path, row in zip(paths, ROWS, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(row["text"])
    named = [{"file": str(path), "label": path.parent.name} for path in paths]
    pd.DataFrame(named).to_csv(folder / "files.csv", index=False)
    shutil.make_archive(folder / "archive", "zip", folder / "splits")
    datasets.Dataset.from_list(ROWS).save_to_disk(folder / "saved")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    return folder


def files_that_tell(output):
    files = [path for path in output.rglob("*") if path.is_file()]
    assert files
    marks = (SECRET.encode(), output.parent.name.encode())
    return [path.name for path in files if any(mark in path.read_bytes() for mark in marks)]


SOURCES = {
    "file": lambda folder: folder / "part-1.jsonl",
    "glob": lambda folder: f"{folder}/*.jsonl",
    "relative glob": lambda _: f"{SECRET}/part-?.jsonl",
    "glob in the home folder": lambda _: f"~/{SECRET}/*.jsonl",
    "several files": lambda folder: sorted(folder.glob("*.jsonl")),
    "folder that looks like a Hub id": lambda _: f"{SECRET}/splits",
    "documents": lambda folder: folder / "documents",
    "table that names files": lambda folder: folder / "files.csv",
    "archive": lambda folder: folder / "archive.zip",
    "saved dataset": lambda folder: folder / "saved",
    "dataset": lambda folder: datasets.load_from_disk(folder / "saved"),
    "frame": lambda _: pd.DataFrame(ROWS),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_model_holds_no_local_path(source, client, tmp_path):
    options = {"recipe": "fast", "encoder": client / "encoder", "chunk_length": 12, "cache": client / "cache"}
    predictor = graphpool.train(SOURCES[source](client), output=tmp_path / "model", **options)
    assert predictor.training["dataset"] is None
    assert files_that_tell(tmp_path / "model") == []


@pytest.mark.slow
def test_neither_do_the_other_outputs(client, tmp_path):
    data, recipe = (client / "splits" / "train.jsonl").read_text(), client / "recipe.toml"
    cli("train", "-", "-o", tmp_path / "piped", "--recipe", recipe, input=data)
    graphpool.train(ROWS, output=tmp_path / "plain", model="plain", encoder=client / "encoder", epochs=1)
    graphpool.init(client / "encoder", output=tmp_path / "start", model="vispool")
    graphpool.compare(client / "splits", output=tmp_path / "comparison", recipe=recipe, seeds=1, trials=1)
    predictor = graphpool.Predictor.from_pretrained(shutil.copytree(tmp_path / "piped", client / "model"))
    predictor.save_pretrained(tmp_path / "copy")
    predictor.export(tmp_path / "exported")
    outputs = ("piped", "plain", "start", "comparison", "copy", "exported")
    assert {name: files_that_tell(tmp_path / name) for name in outputs} == {name: [] for name in outputs}


def test_a_dataset_from_the_hub_is_recorded(encoder, tmp_path, monkeypatch):
    loaded = datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS))
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: loaded)
    predictor = graphpool.train("owner/reviews:short", output=tmp_path, recipe="fast", encoder=encoder, chunk_length=12)
    assert predictor.training["dataset"] == "owner/reviews"
    assert ModelCard.load(tmp_path / "README.md").data.datasets == ["owner/reviews"]
