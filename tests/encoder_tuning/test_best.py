"""The recipe `best`, as a user runs it."""

import logging
import random

import numpy as np
import pytest
import torch
from transformers import AutoModel, pipeline

import graphpool
from graphpool import GraphpoolError
from graphpool.encoder_tuning import tuner, verdict
from graphpool.encoding.backends import backend_of, int8
from graphpool.experiments import comparison
from tests import tiny


def distant_rows(count, seed=0):
    """Rows whose label is whether two cue words differ. The words around them keep n-grams from telling."""
    generator = random.Random(seed)
    rows = []
    for _ in range(count):
        words = generator.choices(tiny.FILLER, k=7)
        words[1], words[5] = generator.choices(["awful", "superb"], k=2)
        rows.append({"text": " ".join(words), "label": "same" if words[1] == words[5] else "other"})
    return rows


def best(rows, encoder, kind="vispool", **options):
    return graphpool.train(rows, recipe="best", model=kind, encoder=encoder, **tiny.SETTINGS[kind], **options)


def encoder_weights(predictor):
    return predictor.model.base_model.encoder.state_dict()


def changed_weights(predictor, encoder):
    pretrained = AutoModel.from_pretrained(encoder).state_dict()
    return [name for name, weight in encoder_weights(predictor).items() if not torch.equal(weight, pretrained[name])]


@pytest.fixture(scope="module")
def wide_encoder(tmp_path_factory):
    """An encoder that learns in few steps."""
    return tiny.save_encoder(tmp_path_factory.mktemp("wide"), hidden_size=64, intermediate_size=128)


@pytest.fixture
def always_tuned(monkeypatch):
    monkeypatch.setattr(verdict.Verdict, "keeps_tuned", True)


@pytest.mark.slow
def test_a_tuned_encoder_that_does_better_is_kept_in_an_ordinary_checkpoint(wide_encoder, tmp_path, caplog):
    data = {"train": distant_rows(200), "test": distant_rows(200, seed=1)}
    with caplog.at_level(logging.INFO, "graphpool"):
        predictor = best(data, wide_encoder, output=tmp_path / "model", learning_rate=2e-3, epochs=8)
    tuning = predictor.training["tuning"]
    assert tuning["kept"]
    assert tuning["tuned"]["loss"] < tuning["frozen"]["loss"] / 2
    assert predictor.training["scores"]["test"]["accuracy"] > 0.95
    assert caplog.text.index("The run should take") < caplog.text.index("Encoding")
    assert "were tuned on the training texts" in (tmp_path / "model" / "README.md").read_text()
    assert not (tmp_path / "model" / "checkpoints").exists()

    texts = [row["text"] for row in data["test"][:8]]
    records = graphpool.Predictor.from_pretrained(tmp_path / "model").predict(texts, evidence=1, min_accuracy=0.8)
    assert all({"evidence", "novelty", "review"} <= record.keys() for record in records)
    assert all("path" in record for record in predictor.predict(texts, fast=True))
    stock = pipeline("text-classification", model=str(tmp_path / "model"))(texts)
    assert [one["score"] for one in stock] == pytest.approx(
        [one["score"] for one in predictor.predict(texts)], abs=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_small", [True, False], ids=["three rounds", "one round"])
def test_with_shuffled_labels_the_reported_score_is_chance(wide_encoder, always_tuned, monkeypatch, is_small):
    monkeypatch.setattr("graphpool.encoder_tuning.plan._FEW_TOKENS", 0)
    monkeypatch.setattr("graphpool.encoder_tuning.plan._FEW_ROWS", 1000 if is_small else 0)
    generator = random.Random(0)

    def noise(count):
        texts = [" ".join(generator.choices(tiny.VOCABULARY[5:48], k=4)) for _ in range(count)]
        return [{"text": text, "label": generator.choice("ab")} for text in texts]

    train = noise(200 if is_small else 300)
    predictor = best(train, wide_encoder, learning_rate=3e-3, epochs=8)
    reported = predictor.training["scores"]["validation"]["accuracy"]
    assert abs(reported - 0.5) < 0.12
    # The encoder has learnt much of the noise by heart, so a score that leaked would have shown it.
    vectors = predictor.embed([row["text"] for row in train])
    is_a = np.array([row["label"] == "a" for row in train])
    direction = vectors[is_a].mean(axis=0) - vectors[~is_a].mean(axis=0)
    assert (((vectors - vectors.mean(axis=0)) @ direction > 0) == is_a).mean() > 0.63
    new = predictor.predict([row["text"] for row in noise(200)], max_novelty=0.95)
    assert max(record["score"] for record in new) < 0.85
    assert np.mean([record["review"] for record in new]) < 0.15


@pytest.mark.slow
def test_without_a_gain_the_model_is_that_of_the_default_recipe(encoder, kind, caplog):
    rows = tiny.labelled_rows(54, words=(4, 30))
    # At a rate of 0 the encoder stays as it is, and so cannot gain.
    with caplog.at_level(logging.INFO, "graphpool"):
        predictor = best(rows, encoder, kind, learning_rate=0, epochs=1)
    assert "Keeping the frozen encoder" in caplog.text and not predictor.training["tuning"]["kept"]
    default = graphpool.train(rows, model=kind, encoder=encoder, **tiny.SETTINGS[kind])
    torch.testing.assert_close(predictor.model.state_dict(), default.model.state_dict())
    assert predictor.training["scores"] == default.training["scores"]


@pytest.mark.slow
def test_an_encoder_that_tuning_ruins_is_put_back(wide_encoder):
    predictor = best(distant_rows(120), wide_encoder, learning_rate=1e3, epochs=2)
    assert not predictor.training["tuning"]["kept"] and not changed_weights(predictor, wide_encoder)
    assert not hasattr(predictor.model.config, "has_tuned_encoder")


@pytest.mark.slow
@pytest.mark.parametrize(("pretrained_limit", "backend"), [(0.98, "int8"), (1.1, "torch")])
def test_a_tuned_encoder_stays_on_the_back_end_of_the_pretrained_one(
    encoder, always_tuned, tmp_path, monkeypatch, pretrained_limit, backend
):
    monkeypatch.setattr(int8, "_LEAST_COSINE", pretrained_limit)
    tune = tuner.Tuner.tune
    # Long tuning takes an encoder below the limit for pretrained ones.
    monkeypatch.setattr(
        tuner.Tuner, "tune", lambda *given: monkeypatch.setattr(int8, "_LEAST_COSINE", 1.1) or tune(*given)
    )
    rows = tiny.labelled_rows(24, words=(8, 12))
    best(rows, encoder, backend="int8", epochs=1, cache=tmp_path / "cache", output=tmp_path / "model")

    elsewhere = graphpool.Predictor.from_pretrained(tmp_path / "model", cache_dir=tmp_path / "other cache")
    assert elsewhere.model.config.has_tuned_encoder
    assert getattr(elsewhere.model.config, "backend", "torch") == backend_of(elsewhere._runner()).name == backend


@pytest.fixture
def lessons(monkeypatch):
    """The lessons that a run has tuned on."""
    seen, tune = [], tuner.Tuner.tune
    monkeypatch.setattr(
        tuner.Tuner, "tune", lambda self, lesson, *rest: seen.append(lesson) or tune(self, lesson, *rest)
    )
    return seen


def test_the_rounds_that_score_a_set_tune_as_its_last_round_does(encoder, always_tuned, lessons):
    best(tiny.labelled_rows(54, words=(8, 12)), encoder, tuned_layers=1, epochs=1)
    # Alone, the rows of the first round would be a handful.
    assert len(lessons[0].rows) < 50 <= len(lessons[-1].rows)
    assert [lesson.start.scale for lesson in lessons] == [4, 4, 4, 4]


def test_a_small_set_is_tuned_without_each_row_and_at_last_on_all(encoder, always_tuned, lessons):
    rows = [row | {"author": number // 3} for number, row in enumerate(tiny.labelled_rows(24, words=(8, 12)))]
    predictor = best(rows, encoder, group_column="author", tuned_layers=1, epochs=1)
    *rounds, last = [set(lesson.rows.tolist()) for lesson in lessons]
    assert last == set(range(24))
    assert sorted(row for learnt in rounds for row in last - learnt) == sorted(last)
    assert all(len({row // 3 for row in learnt}) * 3 == len(learnt) for learnt in rounds)
    assert all(lesson.named_labels.tolist() == [0, 1] and lesson.start.scale == 1 for lesson in lessons)
    assert predictor.training["texts"]["validation"] == 24
    changed = changed_weights(predictor, encoder)
    assert changed and all(name.startswith("encoder.layer.1.") for name in changed)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["multi-label", "regression", "pairs", "times", "unlabelled"])
def test_every_kind_of_data_is_tuned_on(encoder, always_tuned, problem):
    rows = tiny.labelled_rows(30, words=(4, 60 if problem == "multi-label" else 8))
    changes = {
        "multi-label": lambda number, row: {"label": [row["label"], *["third"] * (number % 3 == 0)]},
        "regression": lambda number, row: {"label": 1000.5 + 50 * (row["label"] == "good") + number / 10},
        "pairs": lambda number, row: {"text_pair": tiny.filler(3, number)},
        "times": lambda number, row: {"day": number},
        "unlabelled": lambda number, row: {"label": row["label"] if number < 20 else None},
    }
    rows = [row | changes[problem](number, row) for number, row in enumerate(rows)]
    options = {"time_column": "day"} if problem == "times" else {}
    predictor = best(rows, encoder, "hipool" if problem == "multi-label" else "vispool", epochs=1, **options)
    assert changed_weights(predictor, encoder)
    assert np.isfinite(predictor.training["tuning"]["tuned"]["loss"])
    assert predictor.training["tuning"]["tuned"]["loss"] < 2


@pytest.mark.slow
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_stopped_run_resumes_to_the_same_model(encoder, always_tuned, tmp_path, monkeypatch, caplog, is_damaged):
    rows = tiny.labelled_rows(24, words=(4, 70))
    options = {"epochs": 2, "learning_rate": 1e-3, "checkpoint_seconds": 0, "tuned_layers": 1}
    whole = best(rows, encoder, "hipool", **options)

    write = tuner.write_progress

    def stop_in_the_second_round(path, state):
        write(path, state)
        if path.stem == "round-1" and state["step"] == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuner, "write_progress", stop_in_the_second_round)
        best(rows, encoder, "hipool", output=tmp_path / "model", **options)
    if is_damaged:
        (path,) = (tmp_path / "model").rglob("round-1.safetensors")
        path.write_bytes(path.read_bytes()[:-64] + bytes(range(64)))
    with caplog.at_level(logging.INFO, "graphpool"):
        resumed = best(rows, encoder, "hipool", output=tmp_path / "model", resume=True, **options)
    assert ("is damaged" if is_damaged else "Resuming after step 2 of") in caplog.text
    torch.testing.assert_close(encoder_weights(resumed), encoder_weights(whole), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_run_that_starts_from_a_tuned_encoder_is_warned_of_its_scores(encoder, always_tuned, tmp_path, caplog):
    rows = tiny.labelled_rows(20)
    best(rows, encoder, output=tmp_path / "tuned", epochs=1)
    graphpool.train(rows, encoder=tmp_path / "tuned", output=tmp_path / "second")
    caplog.clear()
    graphpool.train(rows, encoder=tmp_path / "second")
    assert "the reported scores are too high" in caplog.text


@pytest.mark.slow
def test_compare_can_include_it(encoder, monkeypatch):
    monkeypatch.setattr("graphpool.encoder_tuning.plan._MOST_EPOCHS", 1)
    # The blend and TF-IDF are the first two, and the others take far longer.
    choose = comparison.choose_candidates
    monkeypatch.setattr(comparison, "choose_candidates", lambda *given: choose(*given)[:2])
    rows = tiny.labelled_rows(30)
    added = graphpool.compare(rows, encoder=encoder, best=True, seeds=1, trials=1)
    assert [row["name"] for row in added["models"]] == [
        "VISPool blend",
        "TF-IDF + SVM",
        "VISPool blend, tuned encoder",
        "The blend without its graph",
    ]
    as_model = graphpool.compare(rows, encoder=encoder, recipe="best", learning_rate=1e-3, seeds=1, trials=1)
    assert as_model["models"][0]["name"] == "VISPool blend, tuned encoder"


def test_labels_without_rows_leave_the_encoder_frozen(encoder, caplog):
    predictor = best([row["text"] for row in tiny.labelled_rows(20)], encoder, labels=["awful", "superb"])
    assert "stays frozen" in caplog.text and not changed_weights(predictor, encoder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "best", "freeze_encoder": True}, "To leave them frozen, pass recipe='blend'"),
        ({"recipe": "best", "use_layers": False}, "to leave them out, fast"),
        ({"recipe": "best", "lora": True}, "takes no lora"),
        ({"recipe": "best", "tuned_layers": 0}, "It takes a number above 0"),
        ({"tuned_layers": 2}, "is a setting of recipe='best'"),
    ],
)
def test_settings_that_do_not_go_with_it_are_refused(encoder, options, message):
    with pytest.raises(GraphpoolError, match=message):
        graphpool.train(tiny.labelled_rows(10), encoder=encoder, **options)
