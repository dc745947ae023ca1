"""Metrics, thresholds, class weights and intervals, against scikit-learn and SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight

from graphpool import load_metric
from graphpool.evaluation import intervals
from graphpool.evaluation.intervals import difference_intervals
from graphpool.evaluation.metrics import compute_metric
from graphpool.evaluation.thresholds import tune_thresholds
from graphpool.finetuning.objective import Loss
from graphpool.task import MULTI_LABEL, SINGLE_LABEL


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(2, 50), (5, 50), (2, (50, 4))], ids=["binary", "five classes", "multi-label"])
def test_classification_metrics(shape, random):
    found, truth = (random.integers(shape[0], size=shape[1]) for _ in range(2))
    expected = {"accuracy": metrics.accuracy_score(truth, found)}
    expected |= {f"f1_{average}": metrics.f1_score(truth, found, average=average) for average in ("macro", "micro")}
    if truth.ndim == 1:
        expected["matthews_correlation"] = metrics.matthews_corrcoef(truth, found)
        if shape[0] == 2:
            expected["f1"] = metrics.f1_score(truth, found)
    metric = load_metric("single-label" if truth.ndim == 1 else "multi-label")
    assert metric.compute(predictions=found, references=truth) == pytest.approx(expected)


def test_macro_f1_leaves_out_the_labels_that_are_neither_true_nor_predicted():
    truth = [[1, 0, 0, 0], [0, 1, 0, 0]]
    metric = load_metric("multi-label")
    assert metric.compute(predictions=truth, references=truth)["f1_macro"] == 1
    with_false_alarm = [[1, 0, 1, 0], [0, 1, 0, 0]]
    assert metric.compute(predictions=with_false_alarm, references=truth)["f1_macro"] == pytest.approx(2 / 3)


def test_regression_metrics(random):
    found, truth = random.normal(size=(2, 50))
    assert load_metric("regression").compute(predictions=found, references=truth) == pytest.approx(
        {
            "pearson": stats.pearsonr(found, truth).statistic,
            "spearman": stats.spearmanr(found, truth).statistic,
            "mse": np.mean((found - truth) ** 2),
            "mae": np.mean(abs(found - truth)),
        }
    )


def test_thresholds_reach_the_best_f1_and_rare_labels_share_one(random):
    marks = (random.random((200, 4)) < [0.5, 0.2, 0.02, 0]).astype(int)
    scores = np.clip(0.25 * marks + random.random((200, 4)) * [0.6, 0.3, 0.3, 0.3], 0, 1)
    thresholds = tune_thresholds(scores, marks)

    def best_f1(values, truth):
        return max(2 * truth[values >= cut].sum() / ((values >= cut).sum() + truth.sum()) for cut in values)

    for label in (0, 1):
        reached = metrics.f1_score(marks[:, label], scores[:, label] >= thresholds[label])
        assert reached == pytest.approx(best_f1(scores[:, label], marks[:, label]))
    assert thresholds[2] == thresholds[3]
    assert metrics.f1_score(marks.ravel(), scores.ravel() >= thresholds[2]) == pytest.approx(
        best_f1(scores.ravel(), marks.ravel())
    )


def test_balanced_weights_reach_the_loss():
    labels, logits = torch.tensor([0, 0, 0, 0, 1, 2, 2]), torch.randn(7, 3)
    weights = SINGLE_LABEL.balanced_weights(labels, 3)
    assert weights.tolist() == pytest.approx(compute_class_weight("balanced", classes=np.arange(3), y=labels.numpy()))
    expected = metrics.log_loss(
        labels.numpy(), logits.double().softmax(dim=1).numpy(), sample_weight=weights[labels].numpy()
    )
    assert Loss(SINGLE_LABEL, weights, 0)({"logits": logits}, labels).item() == pytest.approx(expected, rel=1e-5)
    assert MULTI_LABEL.balanced_weights(torch.tensor([[1.0, 1], [0, 1], [0, 0], [0, 0]]), 2).tolist() == [3, 1]


def test_the_interval_matches_scipys_paired_bootstrap(random):
    truth = random.integers(2, size=400)
    first, second = (np.where(random.random(400) < accuracy, truth, 1 - truth) for accuracy in (0.9, 0.75))
    (interval,) = difference_intervals("accuracy", truth, [[first], [second]])
    paired = (first == truth).astype(float) - (second == truth)
    assert interval == pytest.approx(
        stats.bootstrap((paired,), np.mean, method="percentile", rng=1).confidence_interval, abs=0.01
    )


@pytest.mark.parametrize(
    ("problem_type", "classes", "shape"), [(SINGLE_LABEL, 2, [40]), (SINGLE_LABEL, 30, [40]), (MULTI_LABEL, 2, [40, 5])]
)
def test_a_difference_is_that_of_scikit_learns_scores(problem_type, classes, shape, random, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 10)
    truth, first, second = random.integers(classes, size=(3, *shape))
    for metric in problem_type.metric_names(classes):
        draws, differences = np.random.default_rng(0), []
        for _ in range(10):
            rows = draws.integers(40, size=40)
            ours, theirs = (compute_metric(metric, one[rows], truth[rows]) for one in (first, second))
            differences.append(ours - theirs)
        (interval,) = difference_intervals(metric, truth, [[first], [second]])
        assert interval == pytest.approx(np.percentile(differences, [2.5, 97.5]))


def test_one_lucky_seed_is_not_a_win(random):
    truth = random.integers(2, size=400)
    usual = np.where(random.random(400) < 0.7, truth, 1 - truth)
    ((low, high),) = difference_intervals("accuracy", truth, [[truth, usual, usual], [usual] * 3])
    assert low == 0 < high
