"""Novelty and the review mark, from training to the records."""

import logging
import pickle
import random
import string
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import graphpool
from graphpool import GraphpoolError, Predictor
from tests import tiny
from tests.processes import ROOT

LABELS = ("bad", "good", "plain")
ROWS = tiny.labelled_rows(150, words=(3, 6), labels=LABELS)
ORDINARY = [row["text"] for row in tiny.labelled_rows(100, words=(3, 6), labels=LABELS, seed=1)]
# The tiny tokenizer spells these words letter by letter, and no training text has a letter.
FOREIGN = ["".join(random.Random(seed).choices(string.ascii_lowercase[1:] + " ", k=12)) for seed in range(40)]
FAST = {"recipe": "fast", "chunk_length": 12}
RUNS = {
    "vispool blend": (ROWS, {"model": "vispool"}),
    "hipool blend of sets": (
        [row | {"label": ["a", "b"][: index % 3]} for index, row in enumerate(ROWS)],
        {"model": "hipool", "chunk_length": 6},
    ),
    "fast regression": ([row | {"label": 0.5 + index % 3} for index, row in enumerate(ROWS)], FAST),
    "frozen hipool": (ROWS, {"model": "hipool", "chunk_length": 6, "epochs": 1, "validation_fraction": 0.3}),
    "plain": (ROWS, {"model": "plain", "epochs": 1, "validation_fraction": 0.3}),
}


def marked(records):
    return np.mean([record["review"] for record in records])


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """In the usual tiny encoder's 16 dimensions, any text is close to some prototype."""
    return tiny.save_encoder(tmp_path_factory.mktemp("wide"), hidden_size=96, num_hidden_layers=1)


@pytest.fixture(scope="module")
def saved(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("novelty") / "model"
    # Some unsure answers are among the held-out ones, so a modest promise lets unsure answers pass.
    unclear = [{"text": tiny.filler(5, seed), "label": LABELS[seed % 3]} for seed in range(15)]
    graphpool.train(ROWS + unclear, encoder=encoder, output=folder, **FAST)
    return folder


@pytest.mark.parametrize("run", RUNS)
def test_every_kind_of_model_tells_foreign_texts_from_ordinary_ones(run, encoder, tmp_path):
    rows, options = RUNS[run]
    trained = graphpool.train(rows, encoder=encoder, output=tmp_path, **options)
    predictor = Predictor.from_pretrained(tmp_path)
    for fast in [False, True] if trained.training["terms"] else [False]:
        assert marked(predictor.predict(ORDINARY, max_novelty=0.95, fast=fast)) < 0.2
        assert marked(predictor.predict(FOREIGN, max_novelty=0.95, fast=fast)) > 0.7
    with_novelty = predictor.predict(ORDINARY[:5], max_novelty=0.95)
    assert with_novelty == trained.predict(ORDINARY[:5], max_novelty=0.95)
    assert [record["score" if "score" in record else "scores"] for record in with_novelty] == [
        record["score" if "score" in record else "scores"] for record in predictor.predict(ORDINARY[:5])
    ]


def test_min_accuracy_implies_a_limit_of_novelty_unless_one_is_given(saved):
    predictor = Predictor.from_pretrained(saved)
    cued = [f"awful {text} {other}" for text, other in pairwise(FOREIGN)]
    assert marked(predictor.predict(cued, min_accuracy=0.8, max_novelty=1)) < 0.2
    assert marked(predictor.predict(cued, min_accuracy=0.8)) > 0.5
    records = predictor.predict(FOREIGN, min_accuracy=0.8)
    assert "novelty" not in predictor.predict(FOREIGN)[0]
    with_evidence = predictor.predict(FOREIGN[:2], min_accuracy=0.8, evidence=1)
    assert [record["novelty"] for record in with_evidence] == [record["novelty"] for record in records[:2]]
    assert pickle.loads(pickle.dumps(predictor)).predict(FOREIGN, min_accuracy=0.8) == records


@pytest.mark.parametrize("options", [{"min_accuracy": 0.5}, {"max_novelty": 1}, {"min_recall": {"bad": 0.5}}])
def test_an_empty_text_is_always_marked(saved, options):
    records = Predictor.from_pretrained(saved).predict(["", " \n", "\u200b", "...", ROWS[0]["text"]], **options)
    assert [record["review"] for record in records] == [True, True, True, True, False]


def test_a_document_that_cannot_be_read_is_marked(saved, tmp_path):
    (tmp_path / "broken.pdf").write_bytes(b"%PDF-1.7 and nothing more")
    (tmp_path / "whole.txt").write_text(ROWS[0]["text"])
    broken, whole = Predictor.from_pretrained(saved).predict(tmp_path, max_novelty=1)
    assert broken["error"] and broken["review"] and not whole["review"]


def test_a_job_on_moved_data_warns_once_and_a_notice_is_said_once(saved, tmp_path, caplog):
    caplog.set_level(logging.INFO, "graphpool")
    predictor = Predictor.from_pretrained(saved)
    predictor.predict(ORDINARY + FOREIGN[:3], min_accuracy=0.8)
    assert "has moved" not in caplog.text
    predictor.predict(ORDINARY + FOREIGN, min_accuracy=0.8, output=tmp_path / "out.csv")
    assert caplog.text.count("has moved") == 1 and caplog.text.count("are marked for review") == 1
    predictor.for_another_thread().predict(FOREIGN, min_accuracy=0.8)
    assert caplog.text.count("has moved") == 2 and caplog.text.count("are marked for review") == 1


def test_min_recall_keeps_a_rare_label_that_the_model_never_predicts(encoder):
    def rows(count, seed):
        generator = random.Random(seed)
        for number in range(count):
            cue, chance = generator.choice([("awful", 0.3), ("superb", 0), ("neutral", 0)])
            label = "urgent" if generator.random() < chance else "usual"
            yield {"text": f"{cue} {tiny.filler(8, seed + number)}", "label": label}

    predictor = graphpool.train(list(rows(900, seed=0)), encoder=encoder, **FAST)
    new = list(rows(600, seed=5000))
    records = predictor.predict(new, min_recall={"urgent": 0.9})
    urgent = [record for record, row in zip(records, new, strict=True) if row["label"] == "urgent"]
    assert np.mean([record["label"] == "urgent" for record in urgent]) < 0.3
    assert np.mean([record["label"] == "urgent" or record["review"] for record in urgent]) >= 0.9
    assert marked(records) < 0.4
    assert marked(predictor.predict(new, min_recall={"urgent": 0.99})) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_recall": {"god": 0.9}}, "names 'god'.*'good'"),
        ({"min_recall": 0.9}, "a label and its recall"),
        ({"min_recall": {"good": 90}}, "as a share"),
        ({"max_novelty": 95}, "as a share"),
        ({"max_novelty": float("nan")}, "as a share"),
        ({"min_accuracy": "high"}, "as a share"),
    ],
)
def test_a_bad_promise_is_refused(saved, options, message):
    with pytest.raises(GraphpoolError, match=message):
        Predictor.from_pretrained(saved).predict(ORDINARY, **options)


@pytest.mark.parametrize("of_earlier_release", [False, True])
def test_training_further_voids_the_promises_also_once_saved(saved, of_earlier_release, tmp_path):
    folder = ROOT / "tests/released/f76bac2/hipool-blend" if of_earlier_release else saved
    predictor = Predictor.from_pretrained(folder, device="cpu")
    checksum = predictor.checksum
    predictor.predict(ORDINARY[:2], min_accuracy=0.5)
    # This is Trainer's default optimiser, which leaves no mark on the tensors that it changes.
    optimizer = torch.optim.AdamW(predictor.model.parameters(), lr=1e-2, fused=True)
    predictor.model(**tiny.batch(5, 7), labels=torch.tensor([0, 1])).loss.backward()
    optimizer.step()
    predictor.save_pretrained(tmp_path)
    assert predictor.checksum != checksum
    for further in (predictor, Predictor.from_pretrained(tmp_path)):
        with pytest.raises(GraphpoolError, match=r"trained further.*calibrate"):
            further.predict(ORDINARY[:2], min_accuracy=0.5)


def test_a_model_of_an_earlier_release_has_no_novelty_until_it_is_calibrated():
    predictor = Predictor.from_pretrained(ROOT / "tests/released/f76bac2/hipool-blend", device="cpu")
    assert "novelty" not in predictor.predict(ORDINARY[:1], min_accuracy=0.5)[0]
    for options in ({"max_novelty": 0.95}, {"min_recall": {"bad": 0.5}}):
        with pytest.raises(GraphpoolError, match="calibrate"):
            predictor.predict(ORDINARY[:1], **options)
    calibrated = predictor.calibrate(ROWS)
    for fast in (False, True):
        ordinary, foreign = (calibrated.predict(texts, max_novelty=0.9, fast=fast) for texts in (ORDINARY, FOREIGN))
        assert marked(ordinary) < 0.25 < marked(foreign)


def test_prototypes_that_are_missing_or_damaged_are_not_passed_over(saved, tmp_path, caplog):
    Predictor.from_pretrained(saved).save_pretrained(tmp_path)
    assert "embeddings.prototypes" in load_file(tmp_path / "novelty.safetensors")
    (tmp_path / "novelty.safetensors").write_bytes(b"cut")
    with pytest.raises(GraphpoolError, match="damaged"):
        Predictor.from_pretrained(tmp_path)
    (tmp_path / "novelty.safetensors").unlink()
    Predictor.from_pretrained(tmp_path).predict(ORDINARY, min_accuracy=0.8)
    assert "prototypes were not loaded" in caplog.text
