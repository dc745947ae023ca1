"""Stopping real processes, and what is left when a write fails."""

import json
import shutil
import signal
import subprocess
import time

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from graphpool.finetuning import checkpoints
from graphpool.publishing import output_folder
from tests import tiny
from tests.processes import GRAPHPOOL, cli, cli_error, environment, run

ROWS = tiny.labelled_rows(40, words=(2, 40))
# 9 steps an epoch. The loss falls throughout, so the last epoch is the one kept.
SETTINGS = ["--epochs=5", "--set=per_device_train_batch_size=4", "--set=metric_for_best_model=loss"]
FINE_TUNING = ["--set=learning_rate=3e-3", "--set=token_budget=40"]


def assert_same_weights(first, second):
    torch.testing.assert_close(
        load_file(first / "model.safetensors"), load_file(second / "model.safetensors"), rtol=0, atol=0
    )


def stop_when(command, reached, number):
    process = subprocess.Popen([*GRAPHPOOL, *map(str, command)], env=environment(), stderr=subprocess.PIPE, text=True)
    try:
        deadline = time.monotonic() + 200
        while not reached():
            assert process.poll() is None and time.monotonic() < deadline, "the run ended before it could be stopped"
            time.sleep(0.002)
        process.send_signal(number)
        return process.communicate(timeout=200)[1], process.returncode
    finally:
        process.kill()


@pytest.mark.slow
def test_stopped_three_ways_a_run_still_reaches_the_unbroken_weights(train, tmp_path):
    cli(*train(ROWS, "hipool", "unbroken"), *SETTINGS, *FINE_TUNING)
    command, work = [*train(ROWS, "hipool"), *SETTINGS, *FINE_TUNING], tmp_path / "model" / "checkpoints"

    def saving_beyond(step):
        return lambda: any(int(path.name.split("-")[1]) > step for path in work.glob("checkpoint-*"))

    # A checkpoint after every step, so that SIGKILL lands in the middle of one.
    often = [*command, "--resume", "--set=checkpoint_seconds=0"]
    assert stop_when(often, saving_beyond(3), signal.SIGKILL)[1] == -signal.SIGKILL
    assert "--resume" in cli_error(*command)
    assert "unfinished run" in cli_error("predict", tmp_path / "model", "-", input="blue")
    for number, step in ((signal.SIGINT, 12), (signal.SIGTERM, 22)):
        said, code = stop_when(often, saving_beyond(step), number)
        assert code == 128 + number and "Resuming after step" in said
        assert "Add --resume" in said and "Traceback" not in said
        assert len(list(work.glob("checkpoint-*"))) <= 4

    assert "Resuming after step" in cli(*command, "--resume").stderr
    assert_same_weights(tmp_path / "model", tmp_path / "unbroken")
    assert not work.exists()


@pytest.fixture
def snapshots(monkeypatch, tmp_path):
    """Copies of the output folder before and after each checkpoint's seal: where a kill could leave it."""
    copies, on_save = [], checkpoints.Checkpoints.on_save

    def copy():
        copies.append(shutil.copytree(tmp_path / "model", tmp_path / f"copy-{len(copies)}"))

    def copying(*arguments, **keywords):
        copy()
        on_save(*arguments, **keywords)
        copy()

    def record(*command):
        with monkeypatch.context() as patch:
            patch.setattr(checkpoints.Checkpoints, "on_save", copying)
            cli(*command)
        return copies

    return record


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("hipool", ["--epochs=2"]),
        ("plain", ["--set=max_steps=5", "--set=gradient_accumulation_steps=2"]),
        ("vispool", ["--epochs=2", "--set=eval_steps=4", "--set=patience=1"]),
    ],
)
@pytest.mark.slow
def test_a_run_resumes_from_any_moment(train, snapshots, model, settings, tmp_path):
    settings = [*settings, "--set=per_device_train_batch_size=7", "--set=metric_for_best_model=loss"]
    copies = snapshots(*train(None, model), *settings, "--set=checkpoint_seconds=0")
    assert len(copies) >= 10
    for copy in copies:
        cli(*train(None, model, copy.name), *settings, "--resume")
        assert_same_weights(copy, tmp_path / "model")


def test_a_damaged_checkpoint_is_passed_over_or_named(train, snapshots, tmp_path):
    settings = ["--epochs=1", "--set=per_device_train_batch_size=4", "--set=save_steps=1"]
    copies = snapshots(*train(), *settings)
    for copy, step in ((copies[5], 3), (copies[1], 1)):
        with (copy / "checkpoints" / f"checkpoint-{step}" / "model.safetensors").open("r+b") as file:
            file.seek(-8, 2)
            file.write(b"12345678")
    assert "goes back to an earlier checkpoint" in cli(*train(output=copies[5].name), *settings, "--resume").stderr
    assert_same_weights(copies[5], tmp_path / "model")
    assert "damaged, and no earlier checkpoint is whole" in cli_error(
        *train(output=copies[1].name), *settings, "--resume"
    )

    other = train(tiny.labelled_rows(22), output=copies[3].name)
    assert "differs from this one in: data, seed" in cli_error(*other, *settings, "--set=seed=1", "--resume")


@pytest.mark.slow
def test_a_full_disk_leaves_no_model_and_the_run_resumes(train, tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of files")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    command = [*train(), "--epochs=1"]
    done = run([*GRAPHPOOL, *command], check=False, preexec_fn=limit_file_size)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Free some disk space" in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("model/**/config.json"))
    assert json.loads(cli(*command, "--resume").stdout)["best_epoch"] == 1


def test_an_existing_model_stays_until_its_replacement_is_whole(train, tmp_path, monkeypatch):
    cli(*train(), "--epochs=1")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    before = shutil.copytree(tmp_path / "model", tmp_path / "before")
    again = [*train(), "--epochs=1", "--set=seed=1"]
    assert "--overwrite" in cli_error(*again)
    assert "differs from this one in: seed" in cli_error(*again, "--resume")

    def full_disk(path):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(output_folder, "flush_to_disk", full_disk)
        assert "No space left" in cli_error(*again, "--overwrite")
    assert_same_weights(tmp_path / "model", before)
    assert "Epoch" not in cli(*again, "--resume").stderr
    assert json.loads((tmp_path / "model" / "training.json").read_text())["settings"]["seed"] == 1
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(train, tmp_path):
    (tmp_path / "model").mkdir()
    with FileLock(tmp_path / "model" / ".graphpool.lock"):
        assert "Another run" in cli_error(*train(), "--overwrite")
