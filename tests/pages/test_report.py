"""The report and the table of mistakes."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import graphpool
from graphpool.data.labelled_data import LabelledData
from graphpool.evaluation import intervals
from graphpool.evaluation.metrics import compute_metrics
from graphpool.evaluation.scoring import Evaluation
from graphpool.pages.naming import without_folders
from graphpool.task import MULTI_LABEL, SINGLE_LABEL, Task
from tests import tiny
from tests.pages.browser import MARKUP, assert_suits_a_phone_and_the_dark
from tests.pages.samples import cells
from tests.processes import cli, cli_error

ROWS = tiny.labelled_rows(40, words=(2, 30))


def test_the_report_and_the_table_agree_with_the_predictions(trained, show, tmp_path):
    rows = [row | {"id": n} | ({"label": "good"} if n in (2, 6, 8) else {}) for n, row in enumerate(ROWS)]
    command = ["evaluate", trained, tiny.write_jsonl(tmp_path / "d.jsonl", rows), "--html", tmp_path / "r.html"]
    scores = json.loads(cli(*command, "--errors", tmp_path / "errors.csv").stdout)
    records = graphpool.Predictor.from_pretrained(trained).predict(rows)
    true, said = [row["label"] for row in rows], [one["label"] for one in records]
    wrong = sorted((one for one in records if one["label"] != true[one["id"]]), key=lambda one: -one["score"])
    table = pd.read_csv(tmp_path / "errors.csv")
    assert list(table["id"]) == [one["id"] for one in wrong] and len(wrong) >= 3
    assert list(table["text"]) == [rows[one["id"]]["text"] for one in wrong]

    page = show((tmp_path / "r.html").read_text(encoding="utf-8"))
    name, score, interval = cells(page, "scores")[0]
    low, high = map(float, interval.split(" to "))
    assert (name, float(score)) == ("accuracy", scores["accuracy"]) and low < scores["accuracy"] < high
    assert [list(map(int, row[1:])) for row in cells(page, "confusions")] == metrics.confusion_matrix(
        true, said
    ).tolist()
    assert [float(row[2]) for row in sorted(cells(page, "labels"))] == pytest.approx(
        metrics.recall_score(true, said, average=None), abs=1e-3
    )
    assert page.locator("#mistakes li").count() == len(wrong) and page.locator("svg.plot").count() == 4
    assert "--overwrite" in cli_error(*command)


def test_the_report_names_its_run_and_repeats_its_warnings_without_any_folder(trained, show, tmp_path):
    rows = [*ROWS[:5], {"text": "blue", "label": "novel"}]
    predictor = graphpool.Predictor.from_pretrained(trained)
    predictor.evaluate(tiny.write_jsonl(tmp_path / "march.jsonl", rows), html=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in html and str(trained) not in html

    page = show(html)
    model, data, day = page.locator("#about dd").all_inner_texts()
    assert model.startswith(f"{trained.name} (hipool on") and data == "march.jsonl"
    assert (date.today() - date.fromisoformat(day)).days <= 1
    assert "'novel' in 1 row(s), first march.jsonl, row 6" in page.locator(".warning").inner_text()
    predictor.evaluate(ROWS[:5], html=tmp_path / "next.html")
    assert "novel" not in (tmp_path / "next.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("label", "plots"),
    [
        (lambda n: [MARKUP, "b"][n // 3 % 2], 4),
        (lambda n: [MARKUP, f"topic {n}", f"topic {n + 1}", f"topic {n + 45}"][n % 2 :], 5),
        (lambda n: n / 7, 3),
    ],
    ids=["single-label", "multi-label", "regression"],
)
def test_train_reports_on_every_problem_type_with_the_terms(label, plots, encoder, show, tmp_path):
    rows = [{"text": f"{MARKUP} {row['text']}"[-60:], "label": label(n), "id": MARKUP} for n, row in enumerate(ROWS)]
    stated = {"problem_type": "single-label"} if isinstance(rows[0]["label"], str) else {}
    predictor = graphpool.train(rows, encoder=encoder, model="vispool", html=tmp_path / "r.html", **stated)
    page = show((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert str(encoder) not in page.locator("html").text_content()
    assert [row[0] for row in cells(page, "terms")] == [term["name"] for term in predictor.training["terms"]]
    assert page.locator("svg.plot").count() == plots and page.locator("#mistakes li").count() > 0
    assert page.locator("script, img").count() == 0 and page.title() != "ran"
    assert_suits_a_phone_and_the_dark(page)


def test_the_report_compares_with_an_old_model_and_says_that_weighted_scores_are_not_calibrated(
    encoder, show, tmp_path
):
    def rows_with(names):
        return [{"text": f"{row['text']} {MARKUP}", "label": names[row["label"]], "id": MARKUP} for row in ROWS]

    settings = {"encoder": encoder, "recipe": "fast", "chunk_length": 12, "problem_type": "single-label"}
    old = graphpool.train(rows_with({"bad": MARKUP, "good": "good"}), **settings)
    new = graphpool.train(rows_with({"bad": "poor", "good": "good"}), class_weights="balanced", **settings)
    change = new.evaluate(rows_with({"bad": MARKUP, "good": "good"}), against=old, html=tmp_path / "r.html")["against"]

    page = show((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert cells(page, "against")[0][0] == "accuracy" and cells(page, "against")[0][-1] == "worse"
    assert float(cells(page, "against")[0][3]) == pytest.approx(change["difference"], abs=1e-3)
    assert page.locator("#broken li").count() == change["broken"] > 10
    assert "<script>" in page.locator("#lost").inner_text() and "poor" in page.locator("#gained").inner_text()
    assert "<script>" in page.locator("#broken .excerpt").first.inner_text()
    assert page.locator("script, img").count() == 0 and page.title() != "ran"
    assert "not calibrated" in page.locator("h2:text-is('Calibration') + p").inner_text()
    assert any("not calibrated" in warning for warning in new.training["warnings"])
    assert not any("not calibrated" in warning for warning in old.training["warnings"])
    assert_suits_a_phone_and_the_dark(page)


@pytest.mark.parametrize("shape", [(60,), (60, 4)])
def test_the_intervals_are_those_of_scikit_learns_scores(shape, monkeypatch):

    monkeypatch.setattr(intervals, "RESAMPLES", 20)
    true, said = np.random.default_rng(1).integers(2, size=(2, *shape))
    task = Task(MULTI_LABEL, tuple("abcd"), False) if shape[1:] else Task(SINGLE_LABEL, tuple("ab"), False)
    evaluation = Evaluation(LabelledData({}, task, None, task.labels), said, true, torch.zeros(60), "test", None)
    random = np.random.default_rng(0)
    draws = [random.integers(60, size=60) for _ in range(20)]
    expected = pd.DataFrame(
        [compute_metrics(task.problem_type, len(task.labels), said[one], true[one]) for one in draws]
    )
    pd.testing.assert_frame_equal(
        pd.DataFrame(intervals.score_intervals(evaluation), [0.025, 0.975]), expected.quantile([0.025, 0.975])
    )


def test_a_warning_loses_the_folders_of_its_paths_but_no_label_that_looks_like_one(tmp_path):
    (tmp_path / "my data").mkdir()
    message = "{encoder} reads {data}, row 2, badly. It lacks '/Arts/Music'. See https://example.org/a/b."
    paths = {"encoder": tmp_path / "encoder", "data": tmp_path / "my data" / "d.csv"}
    assert without_folders(message.format(**paths)) == message.format(encoder="encoder", data="d.csv")
