"""No command replaces or removes a file that graphpool did not write."""

import json

import pytest

from tests.processes import cli, cli_error


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_mine(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"mine": true}')
    return dict.fromkeys(names, b'{"mine": true}')


@pytest.fixture
def commands(train, encoder, tmp_path):
    shared = [*train()[1:], "--epochs=1", "--overwrite"]
    return {
        "train": ["train", *shared],
        "init": ["init", encoder, "--model=vispool", "-o", tmp_path / "model", "--overwrite"],
        "compare": ["compare", *shared, "--seeds=1", "--trials=1"],
        "tune": ["tune", *shared, "--trials=1"],
    }


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("train", name) for name in ("config.json", "README.md", "errors.py", "training.json", "added_tokens.json")),
        *(("init", name) for name in ("model.safetensors", "graphs.py")),
        ("compare", "comparison.md"),
        ("compare", "comparison.svg"),
        ("tune", "recipe.toml"),
        ("train", "checkpoints/run.json"),
        ("train", "checkpoints/.gitkeep"),
    ],
)
def test_a_clash_is_refused_before_the_work(commands, command, name, tmp_path, monkeypatch):
    monkeypatch.delattr("transformers.Trainer.train")
    mine = write_mine(tmp_path / "model", name)
    message = cli_error(*commands[command])
    assert "did not write" in message and name.partition("/")[0] in message
    assert contents(tmp_path / "model") == mine


@pytest.mark.parametrize("has_manifest", [True, False], ids=["with a manifest", "without one"])
@pytest.mark.parametrize("command", ["train", "init", "compare", "tune"])
@pytest.mark.slow
def test_results_are_replaced_and_other_files_stay(commands, command, has_manifest, tmp_path):
    folder = tmp_path / "model"
    mine = write_mine(folder, "vocab.csv", "model_best.safetensors", "adapter_notes.txt", ".discarded/a")
    cli(*commands[command])
    before = contents(folder)
    if not has_manifest:
        (folder / ".graphpool.json").unlink()
    if command == "tune":
        mine |= write_mine(folder, "checkpoints/notes.txt")
    cli(*commands[command], "--set=seed=1")
    after = contents(folder)
    assert after.items() >= mine.items() and after.keys() == before.keys() | mine.keys()
    assert any(after[name] != before[name] for name in before if name != ".graphpool.json")


@pytest.mark.slow
def test_a_new_model_removes_only_the_files_of_the_old_one(train, commands, tmp_path):
    cli(*commands["compare"])
    cli(*commands["train"])
    cli(*train(model="plain"), "--epochs=1", "--overwrite")
    files = json.loads((tmp_path / "model" / "training.json").read_text())["files"]
    assert contents(tmp_path / "model").keys() == {
        *files,
        "comparison.json",
        "comparison.md",
        "comparison.svg",
        ".graphpool.json",
    }


def test_a_card_that_the_user_rewrote_is_theirs(commands, tmp_path):
    cli(*commands["train"])
    write_mine(tmp_path / "model", "README.md")
    assert "changed since" in cli_error(*commands["train"])
    assert json.loads((tmp_path / "model" / "README.md").read_text()) == {"mine": True}
