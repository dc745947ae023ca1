"""Calibrating a model on held-out rows."""

import random

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForSequenceClassification, pipeline

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.blending.adjusting import OutputLayer, adjust_layer
from graphpool.blending.folds import make_folds
from graphpool.task import REGRESSION, SINGLE_LABEL
from tests import tiny

FAST = {"recipe": "fast", "chunk_length": 12}


def folds_of(rows):
    return make_folds([b"%05d." % row for row in range(rows)], np.zeros(rows), seed=0, holds_all=True)


def with_chances(chances, count, seed):
    """Returns rows in which each cue word gives the label "rare" its own chance."""
    generator = random.Random(seed)
    rows = []
    for number in range(count):
        cue = generator.choice(list(chances))
        label = "rare" if generator.random() < chances[cue] else "usual"
        rows.append({"text": f"{cue} {tiny.filler(8, seed + number)}", "label": label})
    return rows


def test_with_many_rows_it_is_logistic_regression_on_the_terms_without_negative_factors():
    columns = torch.randn(8000, 3)
    labels = torch.bernoulli((2 * columns[:, 0] + 0.5 * columns[:, 1] - columns[:, 2] + 1).sigmoid()).long()
    terms = [slice(term, term + 1) for term in range(3)]
    layer = OutputLayer(torch.tensor([[0.0, 0, 0], [1, 1, 1]]), torch.zeros(2), terms)
    adjust_layer(layer, layer.term_outputs(columns), labels, SINGLE_LABEL, folds_of(8000))
    peer = LogisticRegression(C=1e6).fit(columns[:, :2], labels)
    assert layer.weight[1].tolist() == pytest.approx([*peer.coef_[0], 0], abs=0.02)
    assert float(layer.bias[1] - layer.bias[0]) == pytest.approx(peer.intercept_[0], abs=0.02)


def test_a_regression_is_refitted_in_its_own_units():
    columns = torch.randn(500, 1)
    targets = (250_000 + 30_000 * columns[:, 0] + 1000 * torch.randn(500)).double()
    layer = OutputLayer(torch.tensor([[60_000.0]]), torch.tensor([200_000.0]), [slice(None)])
    adjust_layer(layer, layer.term_outputs(columns), targets, REGRESSION, folds_of(500))
    assert [layer.weight.item(), layer.bias.item()] == pytest.approx([30_000, 250_000], abs=500)


def test_the_logits_that_it_reports_are_out_of_fold():
    # With as many labels as rows, a fit that saw a row would favour that row's label.
    layer = OutputLayer(torch.zeros(40, 1), torch.zeros(40), [slice(None)])
    labels = torch.arange(40)
    logits = adjust_layer(layer, layer.term_outputs(torch.zeros(40, 1)), labels, SINGLE_LABEL, folds_of(40))
    assert (logits.softmax(dim=1).diagonal() <= 1 / 40).all()


def test_it_mends_balanced_scores_and_saves_an_ordinary_checkpoint(encoder, tmp_path):
    chances = {"awful": 0.02, "superb": 0.25}
    balanced = graphpool.train(with_chances(chances, 500, 0), encoder=encoder, class_weights="balanced", **FAST)
    new = [row["text"] for row in with_chances(chances, 300, 2000)]
    before = balanced.predict_proba(new)
    assert any("not calibrated" in warning for warning in balanced.training["warnings"])
    calibrated = balanced.calibrate(with_chances(chances, 600, 1000), output=tmp_path)
    assert before[:, 0].mean() > 0.3 and calibrated.predict_proba(new)[:, 0].mean() == pytest.approx(0.135, abs=0.04)
    assert np.array_equal(balanced.predict_proba(new), before) and calibrated.checksum != balanced.checksum

    assert Predictor.from_pretrained(tmp_path).predict(new, min_accuracy=0.9) == calibrated.predict(
        new, min_accuracy=0.9
    )
    (answer,) = pipeline("text-classification", model=str(tmp_path))(new[0])
    assert answer["score"] == pytest.approx(calibrated.predict(new[0])[0]["score"], abs=1e-4)
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "calibrated on 600 labelled texts" in card and "not calibrated" not in card
    with pytest.raises(GraphpoolError, match="overwrite"):
        balanced.calibrate(with_chances(chances, 600, 1000), output=tmp_path)


@pytest.mark.parametrize("problem_type", ["single_label_classification", "multi_label_classification"])
@pytest.mark.parametrize("variant", ["plain", "vispool", "hipool blend"])
def test_a_model_that_a_script_made_gets_promises_that_do_not_flatter_it(variant, problem_type, tmp_path, caplog):
    fields = {"num_labels": 3, "id2label": dict(enumerate(tiny.CUES)), "problem_type": problem_type}
    if variant == "plain":
        model = AutoModelForSequenceClassification.from_config(tiny.encoder_config(**fields))
    else:
        model = tiny.model(variant, **fields)
    generator = random.Random(0)
    rows = [{"text": tiny.filler(9, seed), "label": generator.choice([*tiny.CUES, "unknown"])} for seed in range(80)]
    if problem_type.startswith("multi"):
        rows = [row | {"label": [row["label"]]} for row in rows]
    predictor = Predictor(model, tiny.tokenizer())
    with pytest.raises(GraphpoolError, match="calibrate"):
        predictor.predict(rows, min_accuracy=0.6)
    predictor.calibrate(rows, output=tmp_path)
    records = Predictor.from_pretrained(tmp_path).predict(rows, min_accuracy=0.6)
    assert all(record["review"] and 0 <= record["novelty"] <= 1 for record in records)
    assert "cannot be reached" in caplog.text and "calibrated on 80" in (tmp_path / "README.md").read_text(
        encoding="utf-8"
    )


def test_a_model_that_was_trained_further_loses_its_old_scores(encoder):
    predictor = graphpool.train(tiny.labelled_rows(40), encoder=encoder, **FAST)
    with torch.no_grad():
        predictor.model.classifier.weight.mul_(-1)
    calibrated = predictor.calibrate(tiny.labelled_rows(40, seed=1))
    assert "scores" not in calibrated.training and calibrated.training["calibration"]["before"]["accuracy"] < 0.2
    assert all(record["review"] for record in calibrated.predict(["awful table", "superb table"], min_accuracy=0.8))


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_no_card_or_report_gives_the_scores_of_other_weights(encoder, tmp_path, is_calibrated):
    predictor = graphpool.train(tiny.labelled_rows(40), encoder=encoder, **FAST)
    if is_calibrated:
        predictor = predictor.calibrate(tiny.labelled_rows(40, seed=1))

    def shown(folder):
        predictor.save_pretrained(folder)
        predictor.evaluate(tiny.labelled_rows(10, seed=2), html=folder / "page.html")
        return ModelCard.load(folder / "README.md"), (folder / "page.html").read_text(), predictor._repr_html_()

    card, report, notebook = shown(tmp_path / "before")
    assert card.data.eval_results and "| accuracy |" in card.text and "n-grams" in report and "accuracy" in notebook
    with torch.no_grad():
        predictor.model.classifier.weight.mul_(-1)
    card, report, notebook = shown(tmp_path / "after")
    assert not card.data.eval_results and "accuracy" not in card.text + notebook and "n-grams" not in report
    assert "gives no scores" in card.text and "can reveal which words" in card.text


def test_the_card_of_a_scripts_model_loses_its_calibration_once_the_weights_change(tmp_path):
    model = tiny.model("vispool", num_labels=2, id2label={0: "bad", 1: "good"})
    predictor = Predictor(model, tiny.tokenizer()).calibrate(tiny.labelled_rows(40))
    with torch.no_grad():
        predictor.model.classifier.weight.add_(1)
    predictor.save_pretrained(tmp_path)
    text = ModelCard.load(tmp_path / "README.md").text
    assert "gives no scores" in text and "calibrated" not in text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (tiny.labelled_rows(6) * 10, "at least 10 independent texts, and these are 6"),
        (tiny.labelled_rows(30, labels=["good"]), "the same answer"),
    ],
)
def test_too_little_is_refused(rows, message):
    model = tiny.model("vispool", num_labels=2, id2label={0: "bad", 1: "good"})
    with pytest.raises(GraphpoolError, match=message):
        Predictor(model, tiny.tokenizer()).calibrate(rows)
