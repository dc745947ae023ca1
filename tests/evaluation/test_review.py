"""Finding wrong labels, and the answers that a person should review."""

import numpy as np
import pytest

import graphpool
from graphpool import GraphpoolError
from tests import tiny
from tests.processes import cli, json_lines

FLIPPED = {3, 18, 31}
ROWS = [row | {"id": 100 + n} for n, row in enumerate(tiny.labelled_rows(60, words=(4, 6)))]
LABELS = {
    "single-label": {"bad": "bad", "good": "good"},
    "multi-label": {"bad": ["a", "b"], "good": ["a"]},
    "regression": {"bad": 0.5, "good": 9.5},
}


def noisy(labels):
    """Returns the rows with their labels written as `labels` has them, and the opposite one in the flipped rows."""
    opposite = {"bad": "good", "good": "bad"}
    rows = []
    for number, row in enumerate(ROWS):
        name = opposite[row["label"]] if number in FLIPPED else row["label"]
        rows.append(row | {"label": labels[name]})
    return rows


@pytest.mark.parametrize("problem_type", LABELS)
def test_flipped_labels_come_first(problem_type, encoder):
    rows = noisy(LABELS[problem_type])
    records = graphpool.audit(rows, encoder=encoder, recipe="fast", chunk_length=32)
    assert {one["row"] for one in records[:3]} == FLIPPED
    assert sorted((one["id"], one["label"]) for one in records) == [(row["id"], row["label"]) for row in rows]
    if problem_type != "regression":
        assert all(one["suggested"] == LABELS[problem_type][ROWS[one["row"]]["label"]] for one in records[:3])


@pytest.mark.parametrize(
    "flags",
    [
        ["--recipe=fast", "--set=chunk_length=32"],
        [
            "--model=plain",
            "--epochs=6",
            "--set=per_device_train_batch_size=8",
            "--set=learning_rate=1e-2",
            "--set=metric_for_best_model=loss",
        ],
    ],
    ids=["large", "trainer"],
)
@pytest.mark.slow
def test_where_one_fit_does_not_hold_every_row_out_each_fold_gets_a_model(flags, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("graphpool.blending.folds._MOST_CROSS_VALIDATED", 20)
    # The cue is most of each text, so that a few steps teach it to a random encoder.
    texts = [f"{tiny.CUES[row['label']]} " * 3 + tiny.filler(2, seed=n) for n, row in enumerate(ROWS)]
    rows = [row | {"text": text} for row, text in zip(noisy(LABELS["single-label"]), texts, strict=True)]
    data = tiny.write_jsonl(tmp_path / "d.jsonl", rows)
    result = cli("audit", data, "--encoder", encoder, *flags)
    records = json_lines(result.stdout)
    assert "Fold 5 of 5" in result.stderr and sorted(one["id"] for one in records) == [row["id"] for row in ROWS]
    assert {one["id"] - 100 for one in records[:3]} == FLIPPED
    # The gap to the other rows is far wider than any difference between processors.
    assert records[2]["score"] > records[3]["score"] + 0.15


def test_duplicates_and_shared_texts_are_reported_and_every_split_is_ranked(encoder, tmp_path):
    tiny.write_jsonl(tmp_path / "d" / "train.jsonl", [*ROWS[:20], {"text": ROWS[0]["text"].upper(), "label": "good"}])
    tiny.write_jsonl(tmp_path / "d" / "test.jsonl", [ROWS[1], ROWS[30] | {"label": "typo"}])
    result = cli("audit", tmp_path / "d", "--encoder", encoder)
    assert "row 1 has 'bad'" in result.stderr and "row 21 has 'good'" in result.stderr
    assert "1 of the 2 test texts also occur in training" in result.stderr
    first, *others = json_lines(result.stdout)
    assert (first["id"], first["label"], first["split"]) == (130, "typo", "test") and len(others) == 22


@pytest.mark.parametrize("fast", [False, True])
def test_min_accuracy_marks_the_unsure_rows(fast, encoder, tmp_path, caplog):
    def rows(seed):
        unclear = [{"text": tiny.filler(6, seed + n), "label": ["bad", "good"][n % 2]} for n in range(60)]
        return tiny.labelled_rows(120, words=(4, 6), seed=seed) + unclear

    graphpool.train(rows(2000), encoder=encoder, output=tmp_path / "model")
    predictor = graphpool.Predictor.from_pretrained(tmp_path / "model")
    new = [row for seed in range(5) for row in rows(100 * seed)]
    records = predictor.predict(new, min_accuracy=0.95, fast=fast)
    decided = [one["label"] == new[one["row"]]["label"] for one in records if not one["review"]]
    assert np.mean(decided) >= 0.95 and 450 < len(decided) < 750
    assert all(one["review"] for one in predictor.predict(new, min_accuracy=0.999))
    assert "cannot be reached" in caplog.text
    with pytest.raises(GraphpoolError, match="as a share"):
        predictor.predict(new, min_accuracy=95)
    with pytest.raises(GraphpoolError, match="this model has none"):
        graphpool.Predictor(predictor.model, predictor.tokenizer).predict(new, min_accuracy=0.9)
