"""Results can be joined back to their source, and a run says what it read and when it is of no use."""

import json

import openpyxl
import pandas as pd
import pytest

import graphpool
from tests import tiny
from tests.processes import cli, cli_error, json_lines

SHEET = "My export\n\nText,Label,Note\nawful,x,=1+1\n,,\n,y,\nsuperb,z,007\n,,\n"


def test_one_result_a_row_with_its_number_and_the_kept_columns(trained, tmp_path):
    (tmp_path / "d.csv").write_text(SHEET)
    records = json_lines(cli("predict", trained, tmp_path / "d.csv", "--keep-columns", "note,label").stdout)
    assert list(records[0]) == ["label", "score", "scores", "row", "Note", "input:Label"]
    assert [(one["row"], one["Note"]) for one in records] == [(4, "=1+1"), (5, None), (6, ""), (7, "007")]


def test_a_frames_rows_are_its_positions_and_a_users_own_row_wins(trained):
    predictor = graphpool.Predictor.from_pretrained(trained)
    frame = pd.DataFrame({"text": ["awful", None, "superb"], "row": ["r7", "r8", "r9"]}, index=[5, 5, 1])
    assert [one["row"] for one in predictor.predict(frame)] == [0, 1, 2]
    assert [one["row"] for one in predictor.predict(frame, id_column="row")] == ["r7", "r8", "r9"]


def test_in_a_workbook_text_stays_text(trained, tmp_path):
    notes = ["=1+1", "007", "#N/A", "a\x01b", "_x0041_", 12345678901234567, 2.5]
    data = tiny.write_jsonl(tmp_path / "d.jsonl", [{"text": "awful", "note": note} for note in notes])
    cli("predict", trained, data, "--keep-columns=note", "-o", tmp_path / "out.XLSX")
    header, *rows = openpyxl.load_workbook(tmp_path / "out.XLSX").active.iter_rows()
    assert [cell.value for cell in header] == ["label", "score", "score:bad", "score:good", "row", "note"]
    assert [row[-1].data_type for row in rows] == ["s"] * 6 + ["n"]
    unescape = openpyxl.utils.escape.unescape
    assert [unescape(str(row[-1].value)) for row in rows] == list(map(str, notes))


def test_results_that_a_workbook_cannot_hold_are_kept_for_another_format(trained, tmp_path, monkeypatch):
    data = tiny.write_jsonl(tmp_path / "d.jsonl", [{"text": "awful", "note": "x" * 40_000}])
    command = ["predict", trained, data, "--keep-columns=note", "-o"]
    error = cli_error(*command, tmp_path / "long.xlsx")
    assert "32,767" in error and "long.csv and --resume" in error

    monkeypatch.setattr("graphpool.jobs.predict.PredictJob.compute", None)
    cli(*command, tmp_path / "long.csv", "--resume")
    assert pd.read_csv(tmp_path / "long.csv")[["label", "note"]].values.tolist() == [["bad", "x" * 40_000]]
    assert {path.name for path in tmp_path.iterdir()} == {"d.jsonl", "long.csv"}


def test_a_dry_run_says_what_was_understood_and_writes_nothing(train, tmp_path):
    rows = [{"text": "one two three"[: 3 + 5 * n], "label": "aab"[n]} for n in range(3)]
    result = cli(*train(rows), "--dry-run")
    assert json.loads(result.stdout) == {
        "rows": {"train": 3},
        "columns": {"text": "text", "pair": None, "labels": ["label"]},
        "problem_type": "single-label",
        "words": {"least": 1, "median": 2, "most": 3},
        "near_copies": 0,
        "groups": 3,
        "first_text": "one",
        "labels": {"a": 2, "b": 1},
    }
    assert "Label counts: 'a' 2, 'b' 1." in result.stderr and not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("labels", "warnings"),
    [
        (["a"] * 18 + ["b"] * 2, ["no better than always guessing the commonest", "never predicts", "Too rare"]),
        ([0.5, 0.5, 1.5, 1.5] * 5, ["no better than always guessing the mean"]),
    ],
)
def test_a_useless_model_says_so_also_in_its_card(train, labels, warnings, tmp_path):
    rows = [{"text": ["blue", "river"][n % 2], "label": label} for n, label in enumerate(labels)]
    said = cli(*train(rows)).stderr
    assert all(
        one in said and one in (tmp_path / "model" / "README.md").read_text(encoding="utf-8") for one in warnings
    )


def test_a_useful_model_has_no_warning(trained):
    assert json.loads((trained / "training.json").read_text())["warnings"] == []
