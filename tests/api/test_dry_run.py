"""A dry run refuses what the real run refuses before encoding, in the same words, and writes nothing."""

import logging

import pytest
from filelock import FileLock

import graphpool
from graphpool import GraphpoolError
from graphpool.runtime.storage import write_record
from tests import tiny

ROWS = tiny.labelled_rows(20)
TWO_TEXTS = [{"first": row["text"], "second": row["text"], "label": row["label"]} for row in ROWS]

# The options of each mistake, and words from its message. Paths are those of the fixture `folders`.
MISTAKES = {
    "mistyped column option": ({"text_colum": "x"}, "'text_colum'. Did you mean 'text_column'"),
    "mistyped option that the data needs": ({"data": TWO_TEXTS, "text_colum": "first"}, "'text_colum'"),
    "absent column": ({"label_column": "nope"}, "nope"),
    "unknown setting": ({"lerning_rate": 0.1}, "lerning_rate"),
    "setting of the wrong type": ({"seed": "soon"}, "seed"),
    "setting out of range": ({"epochs": -1}, "num_train_epochs"),
    "setting of another model": ({"chunk_length": 12}, "chunk_length"),
    "setting of another method": ({"recipe": "blend", "patience": 2}, "patience"),
    "setting of the encoder": ({"text_config": {"no_such_field": 1}}, "no_such_field"),
    "length beyond the encoder's": ({"max_length": 100_000}, "max_length"),
    "the same with Trainer": ({"max_length": 100_000, "epochs": 1}, "max_length"),
    "unknown metric": ({"metric_for_best_model": "beauty"}, "beauty"),
    "unknown schedule": ({"lr_scheduler_type": "wavy"}, "wavy"),
    "unknown recipe": ({"recipe": "fastest"}, "fastest"),
    "label that nothing describes": ({"labels": ["P1"]}, "Nothing can be learnt of 'P1'"),
    "folder that holds no encoder": ({"encoder": "./full"}, "full"),
    "output is a file": ({"output": "file"}, "is a file"),
    "output is under a file": ({"output": "file/model"}, "is not a folder"),
    "output is not empty": ({"output": "full"}, "is not empty"),
    "output holds the user's card": ({"output": "full", "overwrite": True}, "README.md"),
    "output holds a stopped run": ({"output": "stopped"}, "unfinished run"),
    "stopped run is another": ({"output": "stopped", "resume": True}, "differs from this one"),
    "finished run is another": ({"output": "finished", "resume": True}, "differs from this one"),
    "resume and overwrite": ({"output": "new", "resume": True, "overwrite": True}, "Pass one of them"),
    "cache is a file": ({"cache": "file"}, "cache="),
    "html exists": ({"html": "file"}, "file exists"),
    "html is a folder": ({"html": "full"}, "is a folder"),
    "html is under a file": ({"html": "file/report.html"}, "is not a folder"),
    "private without a repository": ({"private": True}, "push_to_hub="),
    "bad repository name": ({"push_to_hub": "a/b/c"}, "owner/name"),
    "no token": ({"push_to_hub": "owner/name"}, "hf auth login"),
}


def contents(*folders):
    return {path: path.is_file() and path.read_bytes() for folder in folders for path in folder.rglob("*")}


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The working folder, with several things in the way."""
    (tmp_path / "file").write_text("mine")
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "README.md").write_text("mine")
    write_record(tmp_path / "stopped" / "checkpoints" / "run.json", {"identity": {"data": "other"}})
    write_record(tmp_path / "finished" / "training.json", {"identity": {"data": "other"}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphpool.publishing.hub.get_token", lambda: None)
    return tmp_path


@pytest.fixture
def valid(encoder):
    return {"data": ROWS, "encoder": encoder, "model": "vispool"}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_both_runs_refuse_a_mistake_alike(mistake, valid, folders, cache, encoded):
    options, words = MISTAKES[mistake]
    before = contents(folders, cache)
    with pytest.raises(GraphpoolError, match=words) as dry:
        graphpool.train(**valid | options, dry_run=True)
    assert contents(folders, cache) == before
    with pytest.raises(GraphpoolError) as real:
        graphpool.train(**valid | options)
    assert str(dry.value) == str(real.value)
    assert encoded == []


@pytest.mark.parametrize("dry_run", [True, False])
def test_both_refuse_a_folder_that_another_run_holds(dry_run, valid, tmp_path):
    with FileLock(tmp_path / ".graphpool.lock"), pytest.raises(GraphpoolError, match="Another run"):
        graphpool.train(**valid, output=tmp_path, dry_run=dry_run)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"epochs": 1, "output": "new/model", "html": "new/report.html"},
        {"output": "stopped", "overwrite": True},
        {"output": "new", "push_to_hub": "model"},
    ],
)
def test_a_valid_dry_run_describes_all_rows_and_writes_nothing(options, valid, folders, cache, encoded, monkeypatch):
    class ClientThatCannotWrite:
        def whoami(self):
            return {"name": "tester"}

    monkeypatch.setattr("graphpool.publishing.hub.HfApi", ClientThatCannotWrite)
    monkeypatch.setattr("graphpool.publishing.hub.get_token", lambda: "token")
    before = contents(folders)
    summary = graphpool.train(**valid, **options, dry_run=True)
    assert summary["rows"] == {"train": 20} and summary["labels"] == {"bad": 10, "good": 10}
    assert contents(folders) == before and not cache.exists()
    assert encoded == []


@pytest.mark.parametrize(
    ("call", "options", "unused"),
    [
        ("train", {"dry_run": True, "resume": True}, ["resume="]),
        ("train", {"dry_run": True, "overwrite": True}, ["overwrite="]),
        ("train", {"overwrite": True}, ["overwrite="]),
        ("train", {"overwrite": True, "html": "file"}, []),
        ("audit", {"format": "csv", "overwrite": True}, ["format=", "overwrite="]),
        ("audit", {"format": "csv", "overwrite": True, "output": "file"}, []),
    ],
)
def test_an_option_that_needs_an_output_warns_without_one(call, options, unused, valid, folders, caplog):
    getattr(graphpool, call)(**valid, recipe="fast", **options)
    assert [message.split()[0] for message in warnings_in(caplog) if "no effect" in message] == unused


@pytest.mark.parametrize(
    ("call", "name"),
    [("compare", "push_to_hub"), ("compare", "html"), ("tune", "dry_run"), ("audit", "resume"), ("init", "cache")],
)
def test_an_option_of_train_alone_is_refused_by_name(call, name, valid, tmp_path):
    if call == "init":
        del valid["data"]
    with pytest.raises(GraphpoolError, match=f"{name}= is an option of train that {call} does not have"):
        getattr(graphpool, call)(**valid, output=tmp_path / "new", **{name: "x"})
