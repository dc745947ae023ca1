"""Large jobs: shards in, any format out, and the same bytes after a stop."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pandas as pd
import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

from graphpool import GraphpoolError, Predictor
from graphpool.jobs import destination, journal
from graphpool.writers.table_rows import flatten_record
from tests import tiny
from tests.processes import GRAPHPOOL, ROOT, cli, cli_error, cli_result, environment, json_lines, run, torchrun

STOPPED = ROOT / "tests" / "jobs" / "stopped_by_f76bac2"
ROWS = [{"id": n, "text": tiny.filler(1 + n * 7 % 40, n)} for n in range(30)]


@pytest.fixture
def model(tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "hipool blend")
    return tmp_path / "model"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr("graphpool.data.texts._WINDOW_TEXTS", 4)
    return tiny.write_jsonl(tmp_path / "data.jsonl", ROWS)


def test_globs_folders_and_several_files_are_read_in_order(model, tmp_path):
    (tmp_path / "parts").mkdir()
    for part in range(10):
        lines = "".join(json.dumps(row) + "\n" for row in ROWS[3 * part : 3 * part + 3])
        (tmp_path / "parts" / f"day{part + 1}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    expected = cli("predict", model, tiny.write_jsonl(tmp_path / "whole.jsonl", ROWS)).stdout
    files = [tmp_path / "parts" / f"day{part + 1}.jsonl.gz" for part in range(10)]
    for source in ([tmp_path / "parts"], [tmp_path / "**" / "day*.gz"], files):
        assert cli("predict", model, *source).stdout == expected
    assert Predictor.from_pretrained(model).predict(f"{tmp_path}/parts/*.jsonl.gz") == json_lines(expected)
    assert "No file matches" in cli_error("predict", model, tmp_path / "*.csv")


def test_parquet_holds_what_json_lines_hold(model, tmp_path):
    rows = [row | {"tags": ["a"][: row["id"] % 2], "mixed": [1, "x", None][row["id"] % 3]} for row in ROWS]
    command = [model, tiny.write_jsonl(tmp_path / "d.jsonl", rows), "--keep-columns=tags,mixed"]
    assert "'mixed' has several" in cli("predict", *command, "-o", tmp_path / "p.parquet").stderr
    frame, records = pd.read_parquet(tmp_path / "p.parquet"), json_lines(cli("predict", *command).stdout)
    assert list(frame["id"]) == list(range(30)) and list(map(list, frame["tags"])) == [row["tags"] for row in rows]
    assert list(frame["score:LABEL_1"]) == [one["scores"]["LABEL_1"] for one in records]
    cli("embed", *command, "-o", tmp_path / "e.parquet")
    vectors = [one["embedding"] for one in json_lines(cli("embed", *command).stdout)]
    assert [one.tolist() for one in pd.read_parquet(tmp_path / "e.parquet")["embedding"]] == vectors


@pytest.mark.parametrize(
    ("settings", "options"),
    [({}, {"top_k": 2}), ({"problem_type": "multi_label_classification"}, {"evidence": 1}), ({"num_labels": 1}, {})],
)
def test_to_pandas_gives_the_table_that_parquet_holds(settings, options, tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "hipool", **settings)
    predictor = Predictor.from_pretrained(tmp_path / "model")
    # The first text cannot be read, so its record lacks most fields.
    rows = [{"id": 2**60 + 1, "text": "half \ud83d"}, {"id": None, "text": "blue river"}, {"id": 3, "text": "stone"}]
    frame = predictor.predict(rows, **options).to_pandas()
    predictor.predict(rows, output=tmp_path / "out.parquet", **options)
    written = parquet.read_table(tmp_path / "out.parquet")
    assert list(frame) == written.column_names
    assert pa.Table.from_pandas(frame).to_pylist() == written.to_pylist()
    empty = predictor.predict({"id": [], "text": []}, **options).to_pandas()
    assert empty.empty and list(empty) == [name for name in frame if name != "error"]


def test_top_k_keeps_the_best_scores(model, data, tmp_path):
    whole, best = (json_lines(cli("predict", model, data, *flags).stdout) for flags in ([], ["--top-k=2"]))
    expected = [sorted(one["scores"].items(), key=lambda item: -item[1])[:2] for one in whole]
    assert [list(one["scores"].items()) for one in best] == expected
    cli("predict", model, data, "--top-k=2", "-o", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table["label:2"]) == [one[1][0] for one in expected] and "label:3" not in table


@pytest.fixture
def stop_after(monkeypatch):
    """Makes the next job stop after so many blocks, and returns the numbers of the blocks that any job computes."""
    computed, limits, own_blocks = [], [], destination.compute_own_blocks

    def stopping(*arguments):
        for block in own_blocks(*arguments):
            if limits and len(computed) == limits[0][0]:
                raise limits.pop()[1]
            computed.append(block[0])
            yield block

    monkeypatch.setattr(destination, "compute_own_blocks", stopping)
    return lambda blocks, error=KeyboardInterrupt: limits.append((blocks, error)) or computed


@pytest.mark.parametrize(("method", "name"), [("predict", "out.jsonl"), ("predict", "out.csv"), ("embed", "out.jsonl")])
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(28, "No space left on device")], ids=["ctrl-c", "disk"])
def test_a_resumed_job_writes_the_same_bytes(method, name, error, model, data, stop_after, tmp_path):
    call, output = getattr(Predictor.from_pretrained(model), method), tmp_path / "results" / name
    computed = stop_after(5, error)
    with pytest.raises((KeyboardInterrupt, GraphpoolError)):
        call(data, output=output)
    assert not output.exists()
    (log,) = output.parent.rglob("*.log")
    log.write_bytes(log.read_bytes()[:-9])
    call(data, output=output, resume=True)
    assert computed == [0, 1, 2, 3, 4, 4, 5, 6, 7] and list(output.parent.iterdir()) == [output]
    call(data, output=tmp_path / name)
    assert output.read_bytes() == (tmp_path / name).read_bytes()
    with pytest.raises(GraphpoolError, match="its job has finished"):
        call(data, output=output, resume=True)


@pytest.mark.parametrize(
    ("method", "options"), [("predict", {"fast": True, "top_k": 2, "min_accuracy": 0.5}), ("embed", {})]
)
def test_a_job_that_release_f76bac2_stopped_resumes(method, options, stop_after, tmp_path):
    """The release wrote two blocks of two texts, and METHOD-whole.jsonl is what it wrote without a stop."""
    output, computed = tmp_path / "out.jsonl", stop_after(100)
    shutil.copytree(STOPPED / method, journal.journal_folder(output))
    call = getattr(Predictor.from_pretrained(ROOT / "tests/released/f76bac2/hipool-blend", device="cpu"), method)
    call(STOPPED / "texts.jsonl", output=output, keep_columns="shelf", resume=True, **options)
    assert computed == [2, 3]
    expected = json_lines((STOPPED / f"{method}-whole.jsonl").read_text())
    for record, released in zip(json_lines(output.read_text()), expected, strict=True):
        assert list(record) == list(released)
        assert record == {name: pytest.approx(value, abs=1e-4) for name, value in released.items()}


@pytest.mark.parametrize(
    ("kind", "options"), [("hipool blend", {"problem_type": "multi_label_classification"}), ("vispool", {})]
)
def test_a_resumed_explain_writes_the_same_records_and_page(kind, options, stop_after, tmp_path):
    tiny.save_checkpoint(tmp_path / "model", kind, **options)
    predictor = Predictor.from_pretrained(tmp_path / "model")
    data = tiny.write_jsonl(tmp_path / "data.jsonl", ROWS[:5])
    files = {"output": tmp_path / "out.jsonl", "html": tmp_path / "out.html"}
    computed = stop_after(2)
    with pytest.raises(KeyboardInterrupt):
        predictor.explain(data, **files)
    assert not any(path.exists() for path in files.values())
    for other in ({"label": 1}, {"html": None}):
        with pytest.raises(GraphpoolError, match="had another set of options"):
            predictor.explain(data, resume=True, **files | other)

    resumed = predictor.explain(data, resume=True, **files)
    assert computed == [0, 1, 2, 3, 4]
    assert resumed == predictor.explain(data, html=tmp_path / "whole.html")
    assert files["html"].read_bytes() == (tmp_path / "whole.html").read_bytes()
    assert files["output"].read_text() == cli("explain", tmp_path / "model", data).stdout


def test_the_explain_command_resumes(model, stop_after, tmp_path):
    command = ["explain", model, tiny.write_jsonl(tmp_path / "data.jsonl", ROWS[:3]), "-o", tmp_path / "out.jsonl"]
    computed = stop_after(2)
    assert "--resume" in cli_result(*command).stderr
    assert "Resuming after 2 finished texts" in cli(*command, "--resume").stderr
    assert computed == [0, 1, 2]
    assert [record["id"] for record in json_lines((tmp_path / "out.jsonl").read_text())] == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("to_file", [True, False], ids=["file", "stream"])
def test_two_processes_explain_as_one_does(to_file, model, tmp_path):
    command = ["explain", model, tiny.write_jsonl(tmp_path / "data.jsonl", ROWS[:7]), "--html"]
    output = ["-o", tmp_path / "two.jsonl"] if to_file else []
    launched = run([*torchrun(), "-m", "graphpool_cli", *command, tmp_path / "two.html", *output])
    written = (tmp_path / "two.jsonl").read_text() if to_file else launched.stdout
    records = [line for line in written.splitlines() if line.startswith("{")]
    assert records == cli(*command, tmp_path / "one.html").stdout.splitlines()
    assert (tmp_path / "two.html").read_bytes() == (tmp_path / "one.html").read_bytes()


@pytest.mark.parametrize("options", [{}, {"problem_type": "multi_label_classification"}, {"num_labels": 1}])
def test_a_table_has_a_column_for_each_field_of_the_records(options, tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "hipool", **options)
    predictor = Predictor.from_pretrained(tmp_path / "model")
    rows = [{"id": 1, "text": "blue river", "score": 5}]
    (record,) = predictor.predict(rows, evidence=1, keep_columns="score")
    predictor.predict(rows, evidence=1, keep_columns="score", output=tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")) == list(flatten_record(record))
    assert record["input:score"] == 5


@pytest.mark.parametrize("change", ["input", "model", "set of options"])
def test_resuming_refuses_another_job_and_loses_nothing(change, model, data, stop_after, tmp_path):
    computed, output = stop_after(2), tmp_path / "out.jsonl"
    with pytest.raises(KeyboardInterrupt):
        Predictor.from_pretrained(model).predict(data, output=output)
    other = Predictor.from_pretrained(model)
    other.model.model.pre_classifier.ngrams.idf[5] += change == "model"
    rows = tiny.write_jsonl(
        tmp_path / "moved.jsonl", [*ROWS[:-1], ROWS[-1] | {"text": "new"}] if change == "input" else ROWS
    )
    with pytest.raises(GraphpoolError, match=f"had another {change}\\."):
        other.predict(rows, output=output, resume=True, top_k=1 if change == "set of options" else None)
    cli("predict", model, data, "-o", output, "--resume")
    assert computed == list(range(8))


@pytest.mark.slow
def test_a_killed_job_resumes_with_another_number_of_processes(model, tmp_path):
    rows = [{"text": tiny.filler(1 + n % 30, n)} for n in range(30_000)]
    command = ["predict", model, tiny.write_jsonl(tmp_path / "d.jsonl", rows), "-o"]
    output, quiet = tmp_path / "out.jsonl", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    launched = [*torchrun(), "-m", "graphpool_cli", *command, output]
    with subprocess.Popen(list(map(str, launched)), env=environment(), **quiet) as launcher:
        while len(list(journal.journal_folder(output).glob("*.log"))) < 2 and launcher.poll() is None:
            time.sleep(0.02)
        with suppress(ProcessLookupError):
            os.kill(psutil.Process(launcher.pid).children()[-1].pid, signal.SIGKILL)
    assert launcher.returncode and not output.exists()
    assert "Resuming after" in run([*GRAPHPOOL, *command, output, "--resume"]).stderr
    run([*torchrun(), "-m", "graphpool_cli", *command, tmp_path / "two.jsonl"])
    cli(*command, tmp_path / "one.jsonl")
    assert output.read_bytes() == (tmp_path / "two.jsonl").read_bytes() == (tmp_path / "one.jsonl").read_bytes()
