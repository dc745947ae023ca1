"""ROC AUC, average precision, their intervals and the precision-recall curve, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn import metrics

import graphpool
from graphpool.evaluation import ranking_intervals as intervals
from graphpool.evaluation.intervals import Resampler
from graphpool.evaluation.ranking import LabelRanking, Ranking, ranking_metrics
from graphpool.task import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from tests import tiny
from tests.processes import ROOT


@pytest.fixture
def random():
    return np.random.default_rng(0)


def logits_for(marks, random):
    """Logits that know something of the marks, and that often tie."""
    return torch.tensor(marks + random.integers(3, size=marks.shape), dtype=torch.float32)


def expected_scores(marks, probabilities, average="macro"):
    return {
        "roc_auc": metrics.roc_auc_score(marks, probabilities, average=average),
        "average_precision": metrics.average_precision_score(marks, probabilities, average=average),
    }


@pytest.mark.parametrize(("share_of_second", "rare"), [(0.1, 1), (0.9, 0), (0.5, 1)])
def test_two_classes_are_ranked_by_the_rare_one(share_of_second, rare, random):
    classes = (np.arange(300) < 300 * share_of_second).astype(int)
    logits = torch.tensor(np.c_[np.zeros(300), classes + random.integers(-2, 2, size=300)])
    expected = expected_scores(classes == rare, logits.softmax(dim=1)[:, rare])
    assert ranking_metrics(SINGLE_LABEL, logits, classes) == pytest.approx(expected)


def test_more_classes_are_averaged_over_those_that_occur_and_one_that_the_model_lacks_is_at_chance(random):
    classes = random.choice([0, 2, 3, 4], size=300)
    marks = np.eye(5)[classes]
    logits = logits_for(marks[:, :4], random)
    probabilities = np.c_[logits.double().softmax(dim=1).numpy(), np.zeros(300)]
    expected = expected_scores(marks[:, [0, 2, 3, 4]], probabilities[:, [0, 2, 3, 4]])
    assert ranking_metrics(SINGLE_LABEL, logits, classes) == pytest.approx(expected)


def test_multi_label_leaves_out_a_label_that_no_text_or_every_text_has(random):
    marks = (random.random((300, 5)) < [0.5, 0, 0.05, 1, 0.9]).astype(np.int8)
    logits = logits_for(marks, random)
    expected = expected_scores(marks[:, ::2], logits[:, ::2])
    assert ranking_metrics(MULTI_LABEL, logits, marks) == pytest.approx(expected)


def test_sure_answers_do_not_tie():
    logits = torch.tensor([[18.0, 0], [19, 0], [20, 0]])
    assert ranking_metrics(SINGLE_LABEL, logits, np.array([1, 1, 0])) == {"roc_auc": 1, "average_precision": 1}


def test_the_scores_are_undefined_for_one_class_and_absent_for_regression():
    only_good = [row for row in tiny.labelled_rows(6) if row["label"] == "good"]
    scores = graphpool.Predictor.from_pretrained(ROOT / "tests/released/f76bac2/fast").evaluate(only_good)
    assert scores["roc_auc"] is None and scores["average_precision"] is None
    assert ranking_metrics(REGRESSION, torch.zeros(3, 1), np.arange(3.0)) == {}


def test_the_curve_is_scikit_learns(random):
    has_label = random.random(200) < 0.2
    probabilities = (has_label + random.integers(9, size=200)) / 10
    curve = LabelRanking(probabilities, has_label).curve()
    precision, recall, cuts = metrics.precision_recall_curve(has_label, probabilities)
    places = cuts.searchsorted(curve.cuts)
    assert curve.precision == pytest.approx(precision[places]) and curve.recall == pytest.approx(recall[places])


@pytest.mark.parametrize("is_paired", [False, True])
def test_the_intervals_are_those_of_scikit_learns_scores_on_drawn_groups(is_paired, random, monkeypatch):
    monkeypatch.setattr(intervals, "_RESAMPLES", 20)
    monkeypatch.setattr(intervals, "_COUNTS_AT_ONCE", 500)
    marks = (random.random((60, 3)) < 0.4).astype(np.int8)
    # Some resamples miss the only text that has the last label.
    marks[:, 2] = np.arange(60) == 0
    groups = random.integers(25, size=60)
    new, old = logits_for(marks, random), logits_for(marks, random)

    draws = np.random.default_rng(0)
    resampled = []
    for _ in range(20):
        rows = Resampler(60, groups).draw(draws)
        cells = np.ix_(rows, np.flatnonzero(marks[rows].any(axis=0)))
        of_new, of_old = (list(expected_scores(marks[cells], one.numpy()[cells]).values()) for one in (new, old))
        resampled.append(np.subtract(of_new, of_old) if is_paired else of_new)
    minus = Ranking(MULTI_LABEL, old, marks) if is_paired else None
    found = intervals.ranking_intervals(Ranking(MULTI_LABEL, new, marks), groups, minus)
    of_new, of_old = (list(expected_scores(marks, one.numpy()).values()) for one in (new, old))
    observed = np.subtract(of_new, of_old) if is_paired else of_new
    expected = np.percentile(resampled, [2.5, 97.5], axis=0) - np.median(resampled, axis=0) + observed
    assert np.array(list(found.values())) == pytest.approx(expected.T)


def test_the_interval_of_many_rare_labels_holds_their_score(random):
    classes = np.arange(1500) % 300
    logits = torch.tensor(random.normal(size=(1500, 300)) + 1.5 * np.eye(300)[classes])
    ranking = Ranking(SINGLE_LABEL, logits, classes)
    low, high = intervals.ranking_intervals(ranking, np.arange(1500))["average_precision"]
    assert low < ranking.scores()["average_precision"] < high


def test_a_ranking_metric_can_pick_the_epoch(encoder, caplog):
    caplog.set_level("INFO", "graphpool")
    settings = {"model": "plain", "epochs": 2, "metric_for_best_model": "average_precision"}
    training = graphpool.train(tiny.labelled_rows(40), encoder=encoder, **settings).training
    by_epoch = [float(line.split()[-1]) for line in caplog.messages if line.startswith("Epoch")]
    assert training["scores"]["validation"]["average_precision"] == pytest.approx(max(by_epoch), abs=1e-4)
