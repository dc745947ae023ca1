"""A call that fails gives up its folder, even while a notebook keeps the exception and all its frames alive."""

import pytest
from filelock import FileLock

import graphpool
from graphpool import GraphpoolError
from graphpool.publishing.output_folder import OutputFolder
from graphpool.runtime.storage import write_record
from tests import tiny

ROWS = tiny.labelled_rows(20)


def assert_unlocked(folder):
    with FileLock(folder / ".graphpool.lock", timeout=0) as lock:
        assert lock.is_locked


@pytest.fixture
def stopped(tmp_path):
    """A folder that holds the start of some other run."""
    write_record(tmp_path / "checkpoints" / "run.json", {"identity": {"data": "other"}})
    return tmp_path


def test_the_advice_after_a_refused_resume_works(stopped, encoder):
    options = {"output": stopped, "encoder": encoder, "recipe": "fast", "model": "vispool"}
    with pytest.raises(GraphpoolError, match="start again with overwrite=True") as kept:
        graphpool.train(ROWS, resume=True, **options)
    assert (stopped / "checkpoints" / "run.json").exists()
    assert graphpool.train(ROWS, overwrite=True, **options).labels == ["bad", "good"]
    assert kept.value.__traceback__ is not None


@pytest.mark.parametrize("function", ["train", "compare", "tune", "init"])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("step", ["_begin", "_discard_work"])
def test_any_failure_releases_the_lock(function, error, step, stopped, encoder, monkeypatch):
    def fail(*_):
        raise error("this test's own")

    monkeypatch.setattr(OutputFolder, step, fail)
    arguments = [] if function == "init" else [ROWS]
    with pytest.raises(error, match="this test's own") as kept:
        getattr(graphpool, function)(*arguments, output=stopped, encoder=encoder, model="vispool", overwrite=True)
    assert_unlocked(stopped)
    assert kept.value.__traceback__ is not None


def test_a_failure_while_tidying_up_releases_it_too(tmp_path, monkeypatch):
    monkeypatch.setattr(OutputFolder, "_discard_work", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError) as kept, OutputFolder(tmp_path).working({}, []):
        pass
    assert_unlocked(tmp_path)
    assert kept.value.__traceback__ is not None
