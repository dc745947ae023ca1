"""`evaluate(against=...)`, checked against what each model predicts by itself."""

import copy
import json

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from graphpool import GraphpoolError, Predictor
from graphpool.evaluation import intervals, ranking_intervals
from tests import tiny
from tests.processes import ROOT, cli, cli_error

MODELS = ROOT / "tests/released/f76bac2"
TEXTS = [row["text"] for row in tiny.labelled_rows(45, labels=tuple(tiny.CUES), seed=3)]
ROWS = tiny.labelled_rows(45, labels=tuple(tiny.CUES), seed=3)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 100)
    monkeypatch.setattr(ranking_intervals, "_RESAMPLES", 100)


def load(name, labels=None, **columns):
    """A stored model, with other names for its outputs or for the columns that it was trained on."""
    predictor = Predictor.from_pretrained(MODELS / name)
    config = predictor.model.config
    if labels:
        config.id2label = dict(enumerate(labels))
    config.data_columns = config.data_columns | columns
    return predictor


def test_single_label_models_are_matched_by_the_names_of_their_labels():
    new = load("fast")
    old = load("hipool-blend", ["good", "retired", "plain"])
    rows = [row | {"id": f"t{number}"} for number, row in enumerate(ROWS)]
    rows[0]["label"] = "never seen"
    for row in rows[1:15]:
        row["label"] = row["label"].replace("good", "retired")
    scores = new.evaluate(iter(rows), against=old)
    change = scores["against"]
    json.dumps(scores, allow_nan=False)

    old_scores = old.evaluate(rows)
    for name, metric in change["metrics"].items():
        assert (metric["old"], metric["new"]) == pytest.approx((old_scores[name], scores[name]))
        assert metric["difference"] == pytest.approx(scores[name] - old_scores[name])
    assert change["metric"] == "accuracy" and change["metrics"]["accuracy"].items() <= change.items()
    assert change["interval"][0] < change["difference"] < change["interval"][1]
    assert (change["gained_labels"], change["lost_labels"]) == (["bad"], ["retired"])

    true = np.array([row["label"] for row in rows])
    was, now = (np.array([one["label"] for one in model.predict(TEXTS)]) for model in (old, new))
    for key, is_changed in [("fixed", (now == true) & (was != true)), ("broken", (now != true) & (was == true))]:
        assert change[f"{key}_ids"] == [f"t{number}" for number in np.flatnonzero(is_changed)]
        assert change[key] == is_changed.sum() > 0
    falls = {
        name: metrics.f1_score(true == name, now == name) - metrics.f1_score(true == name, was == name)
        for name in set(true)
    }
    worse = {one["label"]: one["difference"] for one in change["worse_labels"]}
    assert worse == pytest.approx({name: fall for name, fall in falls.items() if fall < 0}) and "retired" in worse


def test_multi_label_models_keep_their_own_thresholds():
    new = load("vispool-blend-multi-label")
    old = load("hipool-frozen-multi-label", ["retired", *reversed(new.labels[1:])])
    rows = [{"text": text, "labels": record["labels"]} for text, record in zip(TEXTS, new.predict(TEXTS), strict=True)]
    change = new.evaluate(rows, against=old)["against"]
    binarizer = MultiLabelBinarizer().fit([new.labels, old.labels])
    true, was = (binarizer.transform([one["labels"] for one in records]) for records in (rows, old.predict(TEXTS)))
    assert (change["metric"], change["new"], change["verdict"]) == ("f1_micro", 1, "better")
    assert change["old"] == pytest.approx(metrics.f1_score(true, was, average="micro"))
    assert change["fixed_ids"] == np.flatnonzero((true != was).any(axis=1)).tolist() and change["broken"] == 0
    assert change["metrics"]["f1_macro"]["new"] == 1 and change["lost_labels"] == ["retired"]


def test_a_regression_is_better_where_its_errors_are_smaller():
    new, old = load("hipool-blend-regression"), load("vispool-fine-tuned-regression")
    now, was = (model.logits(TEXTS)[:, 0].double().numpy() for model in (new, old))
    targets = now + np.random.default_rng(0).normal(scale=0.01, size=len(TEXTS))
    rows = [{"text": text, "label": target} for text, target in zip(TEXTS, targets, strict=True)]
    change = new.evaluate(rows, against=old)["against"]
    old_errors = abs(was - targets)
    assert change["metric"] == "pearson" and change["old"] == pytest.approx(np.corrcoef(was, targets)[0, 1], abs=1e-4)
    assert change["metrics"]["mae"]["difference"] < 0 and change["metrics"]["mae"]["verdict"] == "better"
    assert change["fixed_ids"] == np.flatnonzero(old_errors - abs(now - targets) > old_errors.mean()).tolist()
    assert old.evaluate(rows, against=new)["against"]["verdict"] == "worse"


def test_a_model_does_not_differ_from_itself_with_its_labels_in_another_order():
    new = load("plain")
    old = copy.deepcopy(new)
    old.model.config.id2label = dict(enumerate(reversed(new.labels)))
    for parameter in old.model.classifier.parameters():
        parameter.data = torch.flip(parameter.data, [0])
    change = new.evaluate(ROWS, against=old)["against"]
    assert (change["fixed"], change["broken"], change["worse_labels"], change["lost_labels"]) == (0, 0, [], [])
    assert change["interval"] == [0, 0] and change["verdict"] == "unclear"
    assert change["metrics"]["roc_auc"]["difference"] == pytest.approx(0)


def test_copies_of_the_rows_do_not_narrow_the_interval():
    new, old = load("fast"), load("plain")
    once, five_times = (new.evaluate(rows, against=old)["against"] for rows in (ROWS, ROWS * 5))
    for name in ("accuracy", "roc_auc"):
        assert five_times["metrics"][name]["interval"] == pytest.approx(once["metrics"][name]["interval"])


def test_each_model_reads_the_columns_that_it_was_trained_on(tmp_path):
    load("fast", text="subject").save_pretrained(tmp_path / "old")
    load("fast", text="body").save_pretrained(tmp_path / "new")
    lines = [f"{other},{row['text']},{row['label']}\n" for other, row in zip(TEXTS[1:] + TEXTS[:1], ROWS, strict=True)]
    data = "subject,body,label\n" + "".join(lines)
    result = cli("evaluate", tmp_path / "new", "-", "--against", tmp_path / "old", "--encoding", "utf-8", input=data)
    change = json.loads(result.stdout)["against"]
    alone = json.loads(cli("evaluate", tmp_path / "old", "-", input=data).stdout)
    assert change["old"] == alone["accuracy"] < change["new"]
    assert f"Texts fixed: {change['fixed']}." in result.stderr and "Warning" not in result.stderr

    # Without its own columns, the old model gets the new one's texts.
    rows = [{"body": row["text"], "label": row["label"]} for row in ROWS]
    assert Predictor.from_pretrained(tmp_path / "new").evaluate(rows, against=tmp_path / "old")["against"]["fixed"] == 0


def test_models_that_cannot_be_compared_are_refused(tmp_path):
    data = tiny.write_jsonl(tmp_path / "d.jsonl", ROWS)
    message = cli_error("evaluate", MODELS / "fast", data, "--against", MODELS / "hipool-blend-regression")
    assert "single-label" in message and "--against is regression" in message
    new = load("fast")
    for old, cause in [
        (load("plain", "xyz"), "matched by name"),
        (load("vispool-blend-pairs"), "reads pairs"),
        (new.model, "takes a Predictor"),
    ]:
        with pytest.raises(GraphpoolError, match=cause):
            new.evaluate(ROWS, against=old)
