"""What is read from an evaluation of each problem type: weaknesses, mistakes and counts, worked out by hand."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import graphpool
from graphpool.data.loading import read_training_data
from graphpool.evaluation.breakdowns import label_scores
from graphpool.evaluation.mistakes import mistakes
from graphpool.evaluation.scoring import Evaluation
from graphpool.evaluation.usefulness import find_weaknesses
from graphpool.readers.table import ReadOptions
from tests import tiny


def evaluation_of(labels, predictions, logits):
    rows = [{"text": f"text number {number}", "label": label} for number, label in enumerate(labels)]
    data = read_training_data(rows, ReadOptions())
    logits = torch.tensor(logits)
    return Evaluation(data, np.array(predictions), data.references("train"), logits, "train", np.arange(len(rows)))


@pytest.mark.parametrize(
    ("labels", "answer", "logits", "expected"),
    [
        (["a", "a", "a", "b"], 0, [1.0, 0.0], "commonest answer: its test accuracy is 0.750, against 0.750"),
        (
            [[], [], ["a"], ["a", "b"]],
            [1, 0],
            [1.0, -1.0],
            "commonest answer: its test f1_micro is 0.571, against 0.571",
        ),
        ([0.5, 0.5, 2.5, 2.5], 2.5, [2.5], "mean target: its test mse is 2, against 1."),
    ],
    ids=["single-label", "multi-label", "regression"],
)
def test_a_constant_answer_is_no_better_than_guessing(labels, answer, logits, expected):
    evaluation = evaluation_of(labels, [answer] * 4, [logits] * 4)
    assert expected in find_weaknesses(evaluation, "test", is_balanced=False)[0]


def test_a_model_that_is_always_right_has_no_weakness():
    evaluation = evaluation_of(["a", "b"] * 5, [0, 1] * 5, [[1.0, 0.0], [0.0, 1.0]] * 5)
    assert find_weaknesses(evaluation, "test", is_balanced=False) == []


def rare_label_evaluation(shift, seed, copies=1, texts=300):
    """A model that never says "included", and whose log-odds are higher by `shift` for the 4% of texts that are."""
    random = np.random.default_rng(seed)
    is_rare = np.arange(texts) < 0.04 * texts
    log_odds = np.repeat(random.normal(size=texts) + shift * is_rare - 10, copies)
    labels = np.repeat(np.where(is_rare, "included", "rejected"), copies).tolist()
    evaluation = evaluation_of(labels, [1] * len(labels), [[one, 0.0] for one in log_odds])
    evaluation.groups = lambda: np.repeat(np.arange(texts), copies)
    return evaluation


def test_a_model_that_ranks_a_rare_label_well_is_pointed_to_min_recall():
    evaluation = rare_label_evaluation(shift=1.6, seed=0)
    ranks, never = find_weaknesses(evaluation, "test", is_balanced=False)
    auc = roc_auc_score(evaluation.references == 0, evaluation.logits[:, 0])
    assert f"{auc:.3f} for 'included'" in ranks and "guessing" not in ranks
    assert "min_recall={'included': 0.95}" in ranks
    assert "never predicts 'included'" in never and "min_recall" in never


@pytest.mark.parametrize("copies", [1, 20])
def test_a_model_that_ranks_at_random_is_no_better_than_guessing(copies):
    for seed in range(15):
        evaluation = rare_label_evaluation(shift=0, seed=seed, copies=copies, texts=75)
        assert "no better than always guessing" in find_weaknesses(evaluation, "test", is_balanced=False)[0]


def test_the_largest_errors_of_a_regression_come_first():
    evaluation = evaluation_of([0.5, 1.5, 2.5], [1.5, 1.5, 0.0], [[1.5], [1.5], [0.0]])
    assert [(mistake["label"], mistake["error"]) for mistake in mistakes(evaluation)] == [(2.5, 2.5), (0.5, 1.0)]


def test_counts_are_whole_numbers_even_if_no_answer_is_right():
    evaluation = evaluation_of(["a", "a", "b"], [1, 1, 0], [[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]])
    shown = [f"{scores.texts} {scores.found} {scores.false_alarms}" for scores in label_scores(evaluation)]
    assert shown == ["2 0 1", "1 0 2"]


def test_a_warning_names_a_few_labels_and_counts_the_others(encoder, caplog):
    rows = [{"text": tiny.filler(5, n), "label": f"topic {n % 12}"} for n in range(36)]
    predictor = graphpool.train(rows, encoder=encoder, recipe="fast", chunk_length=12)
    (rare,) = [one for one in predictor.training["warnings"] if "Too rare" in one]
    assert rare.count("topic") == 5 and "and 7 more" in rare

    predictor.evaluate([*rows, *({"text": "blue", "label": f"novel {n}"} for n in range(9))])
    (unseen,) = [one for one in caplog.messages if "never occur" in one]
    assert unseen.count("novel") == 5 and "and 4 more" in unseen
