"""What the problem types compute for an evaluation, against values that are worked out by hand."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch

from graphpool import load_metric
from graphpool.task import MULTI_LABEL, REGRESSION, SINGLE_LABEL


@pytest.mark.parametrize(
    ("short_name", "name"),
    [
        ("single-label", "single_label_classification"),
        ("multi-label", "multi_label_classification"),
        ("regression", "regression"),
    ],
)
def test_a_problem_type_equals_the_name_that_transformers_gives_it(short_name, name):
    problem_type = load_metric(short_name).problem_type
    for same in (problem_type, copy.deepcopy(problem_type), pickle.loads(pickle.dumps(problem_type))):
        assert same == name and same.short_name == short_name
        assert f"{same}" == name and json.dumps(same) == f'"{name}"'


def test_single_label_doubts_and_confidences():
    logits = torch.tensor([[0.8, 0.2], [0.3, 0.7], [0.6, 0.4]]).log()
    references = np.array([0, 0, 2])
    assert SINGLE_LABEL.doubts(logits, references) == pytest.approx([0.2, 0.7, 1])
    assert SINGLE_LABEL.confidences(logits, np.array([0, 1, 0])) == pytest.approx([0.8, 0.7, 0.6])
    assert SINGLE_LABEL.label_counts(references, 2).tolist() == [2, 0]


def test_multi_label_doubts_and_confidences():
    logits = torch.tensor([[0.9, 0.2], [0.6, 0.7]]).logit()
    references = np.array([[1, 0, 0], [1, 1, 1]])
    assert MULTI_LABEL.doubts(logits, references) == pytest.approx([0.2, 1])
    assert MULTI_LABEL.confidences(logits, np.array([[1, 0], [1, 1]])) == pytest.approx([0.9 * 0.8, 0.6 * 0.7])
    assert MULTI_LABEL.label_counts(references, 2).tolist() == [2, 1]


def test_a_regression_doubts_by_the_error():
    assert REGRESSION.doubts(torch.tensor([[1.0], [5.0]]), np.array([1.5, 2.0])) == pytest.approx([0.5, 3])


def test_the_baselines_of_multi_label_data_include_one_that_is_not_empty():
    training = np.array([[0, 0], [0, 0], [0, 0], [0, 1], [1, 1]])
    assert [answer.tolist() for answer in MULTI_LABEL.baseline_answers(training)] == [[0, 0], [0, 1]]
