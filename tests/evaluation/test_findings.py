"""What is read from an evaluation of each problem type: weaknesses, mistakes and counts, worked out by hand."""

import numpy as np
import pytest
import torch

from graphpool.data.loading import read_training_data
from graphpool.evaluation.breakdowns import label_scores
from graphpool.evaluation.mistakes import mistakes
from graphpool.evaluation.scoring import Evaluation
from graphpool.evaluation.usefulness import find_weaknesses
from graphpool.readers.table import ReadOptions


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


def test_the_largest_errors_of_a_regression_come_first():
    evaluation = evaluation_of([0.5, 1.5, 2.5], [1.5, 1.5, 0.0], [[1.5], [1.5], [0.0]])
    assert [(mistake["label"], mistake["error"]) for mistake in mistakes(evaluation)] == [(2.5, 2.5), (0.5, 1.0)]


def test_counts_are_whole_numbers_even_if_no_answer_is_right():
    evaluation = evaluation_of(["a", "a", "b"], [1, 1, 0], [[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]])
    shown = [f"{scores.texts} {scores.found} {scores.false_alarms}" for scores in label_scores(evaluation)]
    assert shown == ["2 0 1", "1 0 2"]
