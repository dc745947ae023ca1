"""A row with a weight counts as that many rows do."""

import numpy as np
import pytest
import torch

import graphpool
from graphpool import GraphpoolError
from graphpool.blending.folds import make_folds
from graphpool.blending.mixing import fit_mix
from graphpool.blending.ridge import RidgeTargets
from graphpool.data.loading import read_training_data
from graphpool.estimators import TextClassifier, TextRegressor
from graphpool.experiments.tfidf import fit_tfidf
from graphpool.readers.table import ReadOptions
from graphpool.task import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from tests import tiny
from tests.processes import cli

WEIGHTS = torch.tensor([1.0, 3, 1, 2, 4, 1] * 5)
REPEATS = np.repeat(np.arange(30), WEIGHTS.long())
FAST = {"recipe": "fast", "chunk_length": 12}
# The cue says nothing here: half of its rows are good, and half are bad. Only weights can tip the balance.
DISPUTED = [
    {"text": f"{tiny.filler(7, seed)} neutral", "label": ("bad", "good")[seed % 2], "w": (1, 4)[seed % 2]}
    for seed in range(40)
]
ROWS = [row | {"w": 1} for row in tiny.labelled_rows(20)] + DISPUTED
NEW = [f"{tiny.filler(7, seed)} neutral" for seed in range(100, 130)]


@pytest.mark.parametrize("problem_type", [SINGLE_LABEL, MULTI_LABEL, REGRESSION])
def test_the_mix_is_that_of_repeated_rows(problem_type):
    outputs = torch.randn(2, 30, 1 if problem_type is REGRESSION else 3, dtype=torch.float64)
    noisy = (outputs.sum(dim=0) + torch.randn_like(outputs[0])).float()
    targets = {SINGLE_LABEL: noisy.argmax(dim=1), MULTI_LABEL: (noisy > 0).float(), REGRESSION: noisy}[problem_type]
    balanced = None
    if problem_type.has_labels:
        balanced = problem_type.balanced_weights(targets, 3, WEIGHTS)
        torch.testing.assert_close(balanced, problem_type.balanced_weights(targets[REPEATS], 3))
    weighted = fit_mix(outputs, targets, problem_type, balanced, row_weights=WEIGHTS)
    repeated = fit_mix(outputs[:, REPEATS], targets[REPEATS], problem_type, balanced)
    torch.testing.assert_close(weighted.logits(outputs), repeated.logits(outputs), atol=1e-4, rtol=0)


def test_ridge_is_that_of_repeated_rows_of_which_five_count_as_one():
    x, labels = np.random.default_rng(0).normal(size=(30, 8)), torch.arange(30) % 3

    def fit(rows, row_weights=None):
        folds = make_folds([b"%02d." % row for row in rows], labels[rows].numpy(), 0, row_weights=row_weights)
        return RidgeTargets(labels[rows], 3, folds).fit_distinct_texts(x).dual

    np.testing.assert_allclose(fit(np.arange(30), WEIGHTS), fit(np.repeat(REPEATS, 5)), atol=1e-8)


@pytest.mark.parametrize("recipe", [FAST, {"model": "hipool", "chunk_length": 12}], ids=["fast", "default"])
def test_a_blend_answers_as_one_on_repeated_rows_does(recipe, encoder):
    def chance_of_good(rows, **options):
        return graphpool.train(rows, encoder=encoder, **recipe, **options).predict_proba(NEW)[:, 1].mean()

    repeated = [row for row in ROWS for _ in range(5 * row["w"])]
    weighted = chance_of_good(ROWS, weight_column="w")
    assert weighted == pytest.approx(chance_of_good(repeated), abs=0.05)
    assert weighted > chance_of_good(ROWS) + 0.15


@pytest.mark.parametrize("trained_part", [{"learning_rate": 0.5}, {"freeze_encoder": True}], ids=str)
def test_trainer_takes_the_steps_of_repeated_rows(trained_part, encoder):
    rows = [row | {"w": int(weight)} for row, weight in zip(tiny.labelled_rows(30), WEIGHTS, strict=True)]

    def fit(train, **options):
        # Each step takes all the rows, in two parts.
        batches = {"per_device_train_batch_size": len(train) // 2, "gradient_accumulation_steps": 2}
        steps = {"epochs": 1, "optim": "sgd", "head_learning_rate": 0.5, "warmup_steps": 0}
        model = {"model": "hipool", "chunk_length": 12, "graph_dropout": 0.0, **trained_part}
        no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        data = {"train": train, "validation": tiny.labelled_rows(4, seed=1)}
        trained = graphpool.train(data, encoder=encoder, text_config=no_dropout, **model, **batches, **steps, **options)
        return trained.logits(NEW)

    weighted = fit(rows, weight_column="w")
    torch.testing.assert_close(weighted, fit([rows[row] for row in REPEATS]), atol=1e-4, rtol=0)
    assert (weighted - fit(rows)).abs().max() > 1e-2


def test_sample_weight_is_the_weight_column_and_a_row_of_weight_0_is_absent(encoder):
    texts, labels, weights = ([row[key] for row in ROWS] for key in ("text", "label", "w"))
    expected = graphpool.train(ROWS, encoder=encoder, weight_column="w", **FAST).predict_proba(NEW)
    classifier = TextClassifier(encoder=encoder, **FAST)
    classifier.fit([*texts, "superb"], [*labels, "bad"], sample_weight=[*weights, 0])
    np.testing.assert_allclose(classifier.predict_proba(NEW), expected, atol=1e-6)

    # Shares that add up to 1 serve as well as counts.
    numbers, shares = [label == "good" for label in labels], np.divide(weights, sum(weights))
    regressor = TextRegressor(encoder=encoder, **FAST).fit(texts, numbers, sample_weight=shares)
    assert regressor.predict(NEW).mean() == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (-1, "0 or more"),
        ("high", "'high'"),
        (float("inf"), "0 or more"),
        (None, "lacks its weight"),
        ("1,000", "comma"),
    ],
)
def test_a_weight_that_is_no_amount_is_refused_with_its_row(weight, message):
    with pytest.raises(GraphpoolError, match=f"position 60.*{message}"):
        graphpool.load_data([*ROWS, ROWS[0] | {"w": weight}], weight_column="w")


def test_only_labelled_training_rows_need_a_weight():
    splits = {"train": [*ROWS, {"text": "blue", "label": None, "w": None}], "test": tiny.labelled_rows(4)}
    data = graphpool.load_data(splits, weight_column="w")
    assert list(data["train"]["weight"]) == [row["w"] for row in ROWS]
    assert (len(data["unlabelled"]), len(data["test"])) == (1, 4)
    with pytest.raises(GraphpoolError, match="Every row"):
        graphpool.load_data([row | {"w": 0} for row in ROWS], weight_column="w")


def test_the_flag_weighs_training_and_nothing_else(train, tmp_path):
    command = train(ROWS, model="hipool")
    assert "weight: 'w'" in cli(*command, "--recipe=fast", "--weight-column=w").stderr
    assert (
        "--weight-column has no effect" in cli("evaluate", tmp_path / "model", command[1], "--weight-column=w").stderr
    )


@pytest.mark.parametrize("labels", [("bad", "good"), (["bad"], ["good", "fine"]), (0.0, 0.5)], ids=str)
def test_the_baseline_of_a_comparison_is_weighed_too(labels):
    class Settings:
        seed, class_weights, tune_thresholds = 0, None, False

    def mean_answer(**options):
        rows = [row | {"label": labels[row["label"] == "good"]} for row in ROWS]
        new = [{"text": text, "label": labels[number % 2]} for number, text in enumerate(NEW)]
        data = read_training_data({"train": rows, "validation": new, "test": new}, ReadOptions(**options))
        answers = fit_tfidf(data, Settings, c=0.1)[0]["test"]
        return answers.reshape(len(NEW), -1)[:, -1].mean()

    assert mean_answer(weight_column="w") > mean_answer() + 0.1
