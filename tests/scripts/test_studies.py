"""The studies of the default recipe, on a tiny encoder."""

import json
import re
from functools import partial

import pytest

import graphpool
from graphpool.explanations.evidence import Span
from scripts import default_recipe, tables
from scripts.studies import faithfulness, tuning
from tests import tiny
from tests.explanations.test_sentences import sentences


def test_spans_are_deleted_in_any_order():
    assert faithfulness.without("abcdefghij", [Span(1, 3, 0), Span(8, 10, 0), Span(4, 5, 0)]) == "adfgh"


@pytest.mark.slow
def test_a_planted_sentence_is_found_and_deleting_it_hurts_most():
    rows = faithfulness.planted_rows([" ".join(sentences(9, seed)) for seed in range(70)], is_test=False)
    assert all(row["sentence"] in row["text"] for row in rows)
    predictor = graphpool.train(rows[:60], encoder=tiny.REAL_ENCODER, recipe="fast")
    counts = faithfulness.planted(predictor, rows[60:])
    assert counts["texts"] == counts["right"] == 10 and counts["found"] >= 8
    result = faithfulness.deletion(predictor, [row["text"] for row in rows[60:]], lime_texts=0)
    assert result["top"]["mean"] > max(0.1, 3 * result["random"]["mean"])


@pytest.fixture
def cues(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.save_encoder(tmp_path / "intfloat" / "e5-small-v2", max_position_embeddings=512)
    for seed, split in enumerate(("train", "test")):
        tiny.write_jsonl(tmp_path / "cues" / f"{split}.jsonl", tiny.labelled_rows(60, words=(2, 40), seed=seed))


@pytest.mark.slow
def test_each_peer_is_a_step_that_outlives_a_later_failure(cues, tmp_path, monkeypatch):
    with pytest.raises(KeyError):
        default_recipe.main([".", "alternatives", "cues@tfidf", "cues@fast recipe", "cues@none", "--output", "."])
    results = json.loads((tmp_path / "alternatives.json").read_text())
    assert list(results) == ["cues@tfidf", "cues@fast recipe"]
    fast = graphpool.train("cues", recipe="fast").evaluate("cues")["accuracy"]
    assert results["cues@fast recipe"]["models"]["fast recipe"]["score"] == fast
    monkeypatch.setattr(tables, "_read", lambda *_: results)
    assert re.search(rf"`--recipe fast` +\| {100 * fast:.1f} ", tables.alternatives())


@pytest.mark.slow
def test_the_document_study_scores_what_predict_gives_and_runs_once(cues, tmp_path, monkeypatch, capsys):
    for _ in range(2):
        default_recipe.main([".", "documents", "cues", "--output", "."])
    assert capsys.readouterr().out.count("cues") == 1
    result, predictor = json.loads((tmp_path / "documents.json").read_text())["cues"], graphpool.train("cues")
    assert [result["models"][name]["score"] for name in ("default", "fast path")] == [
        predictor.evaluate("cues", fast=one)["accuracy"] for one in (False, True)
    ]
    monkeypatch.setattr(tables, "_read", lambda *_: {"cues": result})
    lead = 100 * (result["models"]["default"]["score"] - result["models"]["tfidf"]["score"])
    assert f"| {lead:+.1f} [" in tables.headline()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "step", "field"),
    [
        ("timed", "cues@6@0", "novel_share"),
        ("heads", "cues@6@1", "mean"),
        ("depth", "cues", "encoded"),
        ("claim", "cues:30:10@1", "models"),
        ("control", "cues:30:10@1@1e-4", "test"),
    ],
)
def test_each_study_of_the_encoders_work_gives_its_result(cues, tmp_path, monkeypatch, study, step, field):
    monkeypatch.setattr("graphpool.encoder_tuning.plan._MOST_EPOCHS", 1)
    monkeypatch.setattr(tuning, "_ENCODER_FOR_CLAIM", "intfloat/e5-small-v2")
    monkeypatch.setattr(tuning, "_SEEDS_OF_CLAIM", [42])
    monkeypatch.setattr(graphpool, "compare", partial(graphpool.compare, seeds=1, min_steps=1))
    default_recipe.main([".", study, step, "--output", "."])
    assert json.loads((tmp_path / f"{study}.json").read_text())[step][field] is not None
