"""Learning from the labels' names and from unlabelled texts, with few labelled rows or with none."""

import json
import logging
import random
import string

import pytest
import torch
from transformers import pipeline

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.blending import blend
from tests import tiny
from tests.processes import cli

LABELS = ("bad", "good", "plain")


def cued(count, seed=0, labels=LABELS):
    """Rows in which the cue word is frequent enough for a random encoder's mean vector to show it."""
    rows = tiny.labelled_rows(count, (3, 8), labels, seed)
    return [row | {"text": f"{row['text']} {tiny.CUES[row['label']]} {tiny.CUES[row['label']]}"} for row in rows]


def texts(count, seed=1):
    return [row["text"] for row in cued(count, seed)]


def weights(predictor):
    return {term["name"]: term["weight"] for term in predictor.training["terms"]}


@pytest.fixture
def fit(encoder):
    return lambda rows, kind="vispool", **options: graphpool.train(
        rows, model=kind, encoder=encoder, **tiny.SETTINGS[kind] | options
    )


def test_no_labelled_row_gives_an_ordinary_checkpoint(fit, kind, tmp_path, caplog):
    caplog.set_level(logging.INFO, "graphpool")
    fit(texts(60), kind, labels=tiny.CUES, output=tmp_path / "model", html=tmp_path / "report.html")
    assert "unchecked and not calibrated" in caplog.text and "No report is written" in caplog.text
    typical = caplog.text.split("'good': ")[1].split("'plain'")[0].splitlines()[1:]
    assert len(typical) == 3 and all("superb" in line for line in typical)

    predictor = Predictor.from_pretrained(tmp_path / "model")
    new = cued(30, seed=2)
    assert predictor.evaluate(new, html=tmp_path / "report.html")["accuracy"] > 0.9
    usual, odd = predictor.predict([new[1]["text"], "q z x , q . z"], evidence=1, max_novelty=0.95)
    assert "superb" in usual["evidence"][0]["text"] and odd["review"] and usual["novelty"] < odd["novelty"]
    found = pipeline("text-classification", model=str(tmp_path / "model"))(new[1]["text"])[0]
    assert (found["label"], found["score"]) == ("good", pytest.approx(usual["score"], abs=0.05))

    stored = "".join(path.read_text(encoding="utf-8") for path in (tmp_path / "model").glob("*.md"))
    assert "unchecked" in stored and "60 unlabelled texts" in stored and "superb" not in stored
    assert "superb" not in json.dumps(predictor.training)
    for options in ({"min_accuracy": 0.9}, {"min_recall": {"good": 0.9}}):
        with pytest.raises(GraphpoolError, match=r"trained on too few.*calibrate"):
            predictor.predict("superb", **options)
    with pytest.raises(GraphpoolError, match="no fast path"):
        predictor.predict("superb", fast=True)
    calibrated = predictor.calibrate(cued(90, seed=3))
    assert (
        calibrated.training["warnings"] == []
        and not calibrated.predict(new[1]["text"], min_recall={"good": 0.5})[0]["review"]
    )


def test_the_command_takes_a_folder_of_documents_and_names_with_commas(encoder, tmp_path):
    for number, text in enumerate(texts(30)):
        (tmp_path / "mail").mkdir(exist_ok=True)
        (tmp_path / "mail" / f"{number}.txt").write_text(text)
    names = ",".join(tiny.CUES.values())
    cli(
        "train",
        tmp_path / "mail",
        "--labels",
        names,
        "-o",
        tmp_path / "model",
        "--encoder",
        encoder,
        "--recipe=fast",
        "--model=vispool",
    )
    answers = Predictor.from_pretrained(tmp_path / "model").predict(texts(9, seed=5))
    assert [answer["label"] for answer in answers] == [*tiny.CUES.values()] * 3


def test_a_test_split_scores_a_model_without_training_labels(fit):
    predictor = fit({"train": [{"text": text} for text in texts(45)], "test": cued(30, seed=2)}, labels=tiny.CUES)
    assert predictor.training["scores"]["test"]["accuracy"] == predictor.evaluate(cued(30, seed=2))["accuracy"] > 0.9


@pytest.mark.parametrize("recipe", ["blend", "fast"])
def test_empty_cells_and_the_option_give_the_same_model(fit, recipe, caplog):
    caplog.set_level(logging.INFO, "graphpool")
    by_cells = fit(cued(12) + [{"text": text, "label": ""} for text in texts(60)], recipe=recipe)
    assert "60 of 72 rows have no label" in caplog.text and "with the 60 unlabelled texts, and" in caplog.text
    by_option = fit(cued(12), unlabelled=texts(60), recipe=recipe)
    assert by_cells.predict(texts(6, seed=9)) == by_option.predict(texts(6, seed=9))
    assert by_cells.training["texts"] == {"train": 12, "validation": 12, "unlabelled": 60}
    assert weights(by_cells)["unlabelled texts"] > 0


def test_shuffled_labels_score_at_chance_with_unlabelled_copies_of_their_texts(fit):
    generator = random.Random(0)
    rows = [{"text": tiny.filler(12, seed), "label": generator.choice("ab")} for seed in range(300)]
    training = fit(rows, unlabelled=[row["text"] for row in rows], recipe="fast").training
    assert all(0.35 < term["score"] < 0.65 for term in training["terms"])


def test_a_sample_is_drawn_from_too_many_unlabelled_texts(fit, encoded, caplog):
    caplog.set_level(logging.INFO, "graphpool")
    predictor = fit(cued(12), unlabelled=texts(60), most_unlabelled=20, label_names=False)
    assert predictor.training["texts"]["unlabelled"] == 20 and "Using 20 of the 60" in caplog.text
    assert len(encoded) == 12 + 20


def test_a_described_label_without_examples_is_predicted_beside_the_others(fit):
    predictor = fit(cued(40, labels=LABELS[:2]), labels=tiny.CUES, unlabelled=texts(90))
    assert weights(predictor).keys() > {"graph", "n-grams"}
    assert predictor.evaluate(cued(30, seed=2))["accuracy"] > 0.9
    assert any("Only a name or a description stands for 'plain'" in one for one in predictor.training["warnings"])


@pytest.mark.parametrize(
    ("names", "options", "uses_names"),
    [
        (tiny.CUES, {}, True),
        (tiny.CUES, {"label_names": False}, False),
        ({"bad": "superb", "good": "neutral", "plain": "awful"}, {}, False),
        ({"bad": "LABEL_0", "good": "LABEL_1", "plain": "B"}, {}, False),
    ],
    ids=["words", "turned off", "misleading", "no words"],
)
def test_which_names_count_as_examples(fit, names, options, uses_names, monkeypatch):
    terms, fit_terms = [], blend.fit_terms
    monkeypatch.setattr(blend, "fit_terms", lambda texts, fitted: terms.extend(fit_terms(texts, fitted)) or terms)
    fit([row | {"label": names[row["label"]]} for row in cued(9)], recipe="fast", **options)
    assert (terms[0].name, terms[0].names is not None) == ("prototypes", uses_names)


def test_over_a_thousand_labels_get_prototypes(fit, monkeypatch, tmp_path):
    monkeypatch.setattr("graphpool.blending.training_texts.MOST_LABELS_FOR_ALL_TERMS", 20)
    generator = random.Random(0)
    cues = [" ".join(generator.sample(string.ascii_lowercase, 6)) for _ in range(21)]

    def rows(each, seed):
        pairs = [(number, cue) for number, cue in enumerate(cues) for _ in range(each)]
        return [
            {"text": f"{cue} {tiny.filler(2, seed + row)}", "label": f"c{number}"}
            for row, (number, cue) in enumerate(pairs)
        ]

    predictor = fit(rows(4, 0), output=tmp_path)
    assert list(weights(predictor)) == ["prototypes"]
    assert Predictor.from_pretrained(tmp_path).evaluate(rows(2, 500))["accuracy"] > 0.8
    assert torch.tensor([parameter.numel() for parameter in predictor.model.classifier.parameters()]).sum() == 21 * 17


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["P1", "P2"]}, r"Nothing can be learnt of 'P1', 'P2'.*description"),
        ({"labels": ["awful", "superb"], "label_names": False}, "label_names=False is given"),
        ({"labels": ["awful"]}, "at least two classes"),
        ({"labels": ["awful", "superb"], "epochs": 1}, "Trainer needs examples of every label"),
        ({}, r"has no labels.*list them with labels="),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_what_cannot_be_learnt_is_refused(fit, options, message, dry_run):
    with pytest.raises(GraphpoolError, match=message):
        fit(texts(10), dry_run=dry_run, **options)


def test_one_name_that_says_little_among_many_is_used_as_it_is(fit, caplog):
    predictor = fit([*texts(30), "b b b", "b . b"], labels=[*tiny.CUES.values(), "b"], recipe="fast")
    assert "No row has 'b'" in caplog.text and predictor.predict("b b")[0]["label"] == "b"


@pytest.mark.parametrize("call", ["compare", "audit"])
def test_calls_that_score_refuse_a_label_without_examples(call, encoder):
    with pytest.raises(GraphpoolError, match=f"{call} needs examples of every label, and no row has 'plain'"):
        getattr(graphpool, call)(cued(20, labels=LABELS[:2]), labels=LABELS, encoder=encoder)


@pytest.mark.parametrize(
    ("label", "options"),
    [(lambda number: 0.5 + number, {}), (lambda number: "ab"[number % 2], {"epochs": 1})],
    ids=["regression", "Trainer"],
)
def test_unlabelled_texts_that_are_not_used_get_a_warning(fit, label, options, caplog):
    rows = [{"text": text, "label": label(number) if number < 20 else None} for number, text in enumerate(texts(25))]
    assert "unlabelled" not in fit(rows, dry_run=False, **options).training["texts"]
    assert "The 5 unlabelled texts are not used" in caplog.text


def test_a_finished_run_is_not_resumed_with_other_hints(fit, tmp_path):
    options = {"recipe": "fast", "output": tmp_path, "labels": tiny.CUES, "unlabelled": texts(9)}
    fit(cued(12), **options)
    for changed in ({"unlabelled": texts(10)}, {"labels": tiny.CUES | {"bad": "stone"}}):
        with pytest.raises(GraphpoolError, match="data"):
            fit(cued(12), resume=True, **options | changed)
