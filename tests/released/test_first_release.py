"""What the first release itself leaves on disk, made here by running its code from the repository's history."""

import json

import pytest
import torch
from safetensors.torch import load_file

import graphpool
from tests import tiny
from tests.processes import cli, json_lines, run_python
from tests.released.history import install_release, needs_history

RELEASE = "425b677"
pytestmark = [pytest.mark.slow, needs_history(RELEASE)]

# Trains with no options but the encoder's, copying the folder after the second checkpoint as a kill would leave it.
SCRIPT = """
import json, shutil, sys
from graphpool.training.checkpoints import Checkpoints
from tests.processes import cli

def copying(self, *arguments, on_save=Checkpoints.on_save, **keywords):
    on_save(self, *arguments, **keywords)
    saves.append(1)
    if len(saves) == 2:
        shutil.copytree(name, f"{name}-stopped")

Checkpoints.on_save = copying
for name, options in json.loads(sys.argv[1]).items():
    saves = []
    cli("train", f"{name}.jsonl", "-o", name, *options)
    cli("predict", name, f"{name}.jsonl", "-o", f"{name}-predicted.jsonl")
cli("init", options[1], "--model=hipool", "--set=chunk_length=12", "-o", "start")
"""


def rounding_apart(record):
    """On some processors, a float32 score differs from the release's in its last bit."""
    return record | {key: pytest.approx(record[key], rel=0, abs=1e-6) for key in ("score", "scores") if key in record}


def test_its_runs_resume_its_models_score_the_same_and_its_files_are_known(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_release = install_release(RELEASE, tmp_path)
    long = tiny.labelled_rows(20, words=(70, 90))
    tiny.write_jsonl(
        tmp_path / "long.jsonl", [row | {"label": ["a", "b"][: index % 3]} for index, row in enumerate(long)]
    )
    tiny.write_jsonl(tmp_path / "short.jsonl", tiny.labelled_rows(20))
    runs = {"long": ["--encoder", encoder, "--set=chunk_length=32"], "short": ["--encoder", encoder]}
    # The scores of these epochs tie, and that release kept the first of such. The loss leaves no tie.
    runs = {name: [*options, "--set=metric_for_best_model=loss"] for name, options in runs.items()}
    run_python(SCRIPT, json.dumps(runs), env=as_release)

    for name, options in runs.items():
        released = json_lines((tmp_path / f"{name}-predicted.jsonl").read_text())
        predicted = json_lines(cli("predict", name, f"{name}.jsonl").stdout)
        assert predicted == [rounding_apart(record) | {"row": row} for row, record in enumerate(released, start=1)]
        command = ["train", f"{name}.jsonl", *options, "-o"]
        assert "Resuming after step 4" in cli(*command, f"{name}-stopped", "--resume").stderr
        # The chunk vectors are now stored in float16.
        weights = [load_file(f"{folder}/model.safetensors") for folder in (name, f"{name}-stopped")]
        torch.testing.assert_close(*weights, rtol=0, atol=2e-3 if name == "long" else 0)
        for folder in (name, f"{name}-stopped"):
            assert "already finished" in cli(*command, folder, "--resume").stderr
        graphpool.Predictor.from_pretrained(name).save_pretrained(f"{name}-copy")
        assert json_lines(cli("predict", f"{name}-copy", f"{name}.jsonl").stdout) == predicted

    for folder in ("long", "start"):
        (tmp_path / folder / "vocab.csv").write_text("mine")
        files = graphpool.train("short.jsonl", encoder=encoder, output=folder, overwrite=True).training["files"]
        assert {path.name for path in (tmp_path / folder).glob("[!.]*")} == {*files, "vocab.csv"}
