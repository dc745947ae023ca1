"""Reported scores on data in which a random fold would give the labels away."""

import random

import numpy as np
import pytest

import graphpool
from graphpool.blending.terms import node_term
from graphpool.evaluation import intervals
from graphpool.experiments import candidates
from tests import tiny


def words(generator, count):
    return " ".join(generator.choices("bcdefghijklmnopqrstuvwxyz", k=count))


def signed_rows(authors, seed=0):
    """Rows whose label is a toss for each author, and so follows only from the author's signature."""
    generator = random.Random(seed)
    rows = []
    for author in range(authors):
        signature = words(generator, 5)
        label = generator.choice(["bad", "good"])
        rows += [{"text": f"{words(generator, 8)} {signature}", "label": label, "author": author} for _ in range(5)]
    return rows


def drifting_rows(days, seed=0):
    """Rows whose cue words are drawn anew for each day."""
    generator = random.Random(seed)
    rows = []
    for day in range(days):
        for label in "bad", "good":
            cue = words(generator, 5)
            rows += [{"text": f"{words(generator, 8)} {cue}", "label": label, "day": day} for _ in range(5)]
    return rows


@pytest.fixture
def options(encoder):
    return {"encoder": encoder, "recipe": "fast", "model": "vispool"}


def reported(predictor):
    return predictor.training["scores"]["validation"]["accuracy"]


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("make_rows", "size", "column"),
    [(signed_rows, 160, {"group_column": "author"}), (drifting_rows, 60, {"time_column": "day"})],
    ids=["authors", "days"],
)
def test_the_reported_score_falls_to_what_new_authors_and_days_get(
    make_rows, size, column, is_large, options, monkeypatch
):
    if is_large:
        monkeypatch.setattr("graphpool.blending.folds._MOST_CROSS_VALIDATED", 200)
    rows = make_rows(size)
    honest = graphpool.train(rows, **options, **column)
    on_new_rows = honest.evaluate(make_rows(60, seed=1))["accuracy"]
    assert reported(honest) == pytest.approx(on_new_rows, abs=0.15)
    assert reported(graphpool.train(rows, **options)) > on_new_rows + 0.25


def test_near_copies_do_not_raise_the_reported_score(options):
    generator = random.Random(0)
    rows = [{"text": words(generator, 50), "label": generator.choice("abcd")} for _ in range(120)]
    forwarded = [row | {"text": row["text"] + " blue paper"} for row in rows]
    alone = reported(graphpool.train(rows, **options))
    assert reported(graphpool.train(rows + forwarded, **options)) == pytest.approx(alone, abs=0.08)


def test_the_networks_learn_from_earlier_rows_of_other_groups(encoder, monkeypatch, caplog):
    rows = [row | {"day": day, "author": day % 7} for day, row in enumerate(tiny.labelled_rows(28))]
    # This label has only one author.
    rows[3]["label"] = rows[24]["label"] = "plain"
    calls = []
    train, predict = node_term._NodeTrainer.train, node_term._NodeTrainer.predict
    monkeypatch.setattr(node_term, "_LEAST_STEPS", 1)
    monkeypatch.setattr(node_term._NodeTrainer, "train", lambda *a, **k: calls.append(a[1]) or train(*a, **k))
    monkeypatch.setattr(node_term._NodeTrainer, "predict", lambda *a: calls.append(a[2]) or predict(*a))
    graphpool.train(rows, encoder=encoder, group_column="author", time_column="day")

    assert caplog.text.count("1 label(s) occur in only one group: 'plain'.") == 1
    *held_out, final = calls
    assert final.tolist() == list(range(28))
    assert sorted(np.concatenate(held_out[1::2])) == list(range(11, 28))
    for learnt, answered in zip(held_out[::2], held_out[1::2], strict=True):
        assert learnt.max() < answered.min() and set(learnt % 7).isdisjoint(answered % 7)


def test_audit_does_not_judge_a_row_by_its_own_author(options):
    def agreement(**column):
        records = graphpool.audit(signed_rows(60), **options, **column)
        return np.mean([record["label"] == record["suggested"] for record in records])

    assert agreement(group_column="author") < 0.7 < 0.85 < agreement()


@pytest.mark.parametrize("is_large", [False, True])
def test_audit_with_times_ranks_every_row_and_answers_later_ones_from_the_past(is_large, options, monkeypatch):
    if is_large:
        monkeypatch.setattr("graphpool.blending.folds._MOST_CROSS_VALIDATED", 100)
    rows = drifting_rows(30)
    records = graphpool.audit(rows, **options, time_column="day")
    records.sort(key=lambda record: record["row"])
    assert [(record["row"], record["label"]) for record in records] == list(enumerate(row["label"] for row in rows))
    agrees = np.array([record["label"] == record["suggested"] for record in records])
    assert agrees[120:].mean() < 0.7 < 0.8 < agrees[:120].mean()


@pytest.mark.parametrize("column", ["group", "time"])
def test_no_candidate_of_a_comparison_sees_across_groups_or_times(column, options, monkeypatch):
    seen = []

    def record_splits(self, data, *_):
        seen.append({split: rows[column].to_pylist() for split, rows in data.splits.items()})
        return candidates.Outcome({split: data.references(split) for split in data.splits}, 1, 1)

    monkeypatch.setattr(intervals, "RESAMPLES", 20)
    monkeypatch.setattr(candidates.Candidate, "train", record_splits)
    monkeypatch.setattr(candidates.TfidfCandidate, "train", record_splits)
    result = graphpool.compare(signed_rows(30), **options, seeds=1, trials=1, **{f"{column}_column": "author"})
    assert len(seen) == 3
    for splits in seen:
        assert sum(len(set(values)) for values in splits.values()) == 30
        if column == "time":
            assert max(splits["train"]) < min(splits["validation"]) <= max(splits["validation"]) < min(splits["test"])
    if column == "group":
        assert f"are in {len(set(seen[0]['test']))} groups" in str(result)
