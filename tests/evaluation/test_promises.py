"""The promises, by seeded simulation: held-out texts choose a cut, and new texts judge it."""

import numpy as np
import pytest
from scipy import stats

from graphpool.evaluation.review import (
    STANDARD_ERRORS,
    accuracy_curve,
    accuracy_cut,
    fewest_examples,
    lower_bound,
    recall_curve,
    recall_cut,
)

DRAWS = 60


def answers(random, count):
    """Returns calibrated confidences, and whether each answer is right."""
    confidence = random.beta(4, 0.6, count)
    return confidence, random.random(count) < confidence


def rare_label(random, count):
    """Returns a rare label's calibrated probabilities, where it is predicted, and where it is true."""
    scores = random.beta(0.4, 2.5, count)
    return scores, scores > 0.5, random.random(count) < scores


def confidence_cut(confidence, is_right, groups, accuracy=0.95):
    return accuracy_cut(accuracy_curve(confidence, is_right, groups), accuracy, len(groups), STANDARD_ERRORS).value


def test_the_accuracy_holds_on_new_texts_and_many_go_unreviewed():
    random = np.random.default_rng(0)
    kept, unreviewed = [], []
    for _ in range(DRAWS):
        cut = confidence_cut(*answers(random, 1000), np.arange(1000))
        confidence, is_right = answers(random, 1000)
        passes = confidence >= (np.inf if cut is None else cut)
        kept.append(is_right[passes].sum() >= 0.95 * passes.sum())
        unreviewed.append(passes.mean())
    assert np.mean(kept) >= 0.9 and np.mean(unreviewed) > 0.4


def test_the_recall_holds_on_new_texts_and_many_go_unreviewed():
    random = np.random.default_rng(0)
    kept, unreviewed = [], []
    for _ in range(DRAWS):
        cut = recall_cut(recall_curve(*rare_label(random, 2000), np.arange(2000)), "rare", 0.9, STANDARD_ERRORS).value
        scores, is_predicted, has_label = rare_label(random, 2000)
        is_reviewed = ~is_predicted & (scores >= cut)
        kept.append((is_predicted | is_reviewed)[has_label].mean() >= 0.9)
        unreviewed.append(1 - is_reviewed.mean())
    assert np.mean(kept) >= 0.9 and np.mean(unreviewed) > 0.4


def test_the_same_rows_three_times_are_no_more_evidence():
    confidence, is_right = answers(np.random.default_rng(1), 600)
    once = accuracy_curve(confidence, is_right, np.arange(600))
    thrice = accuracy_curve(np.repeat(confidence, 3), np.repeat(is_right, 3), np.repeat(np.arange(600), 3))
    assert thrice[-1] == pytest.approx(once[-1])
    sure = np.ones(180)
    assert confidence_cut(sure, sure == 1, np.arange(180)) == 1
    assert confidence_cut(sure, sure == 1, np.arange(180) // 3) is None


def test_one_large_easy_group_does_not_carry_the_others():
    is_right = np.concatenate([np.ones(5000, bool), np.arange(500) % 5 > 0])
    groups = np.concatenate([np.zeros(5000, int), 1 + np.arange(500)])
    assert is_right.mean() > 0.98 and confidence_cut(np.ones(5500), is_right, groups) is None


def test_a_recall_without_support_names_the_most_that_has_some_and_the_texts_that_it_needs():
    def cut_with(examples, recall):
        marks = np.ones(examples, bool)
        curve = recall_curve(np.full(examples, 0.9), marks, marks, np.arange(examples))
        return recall_cut(curve, "rare", recall, STANDARD_ERRORS)

    refused = cut_with(38, 0.95)
    assert refused.value is None and "38 independent" in refused.notice and "at most 0.874" in refused.notice
    assert cut_with(38, 0.874).value is not None
    needed = fewest_examples(0.95, STANDARD_ERRORS)
    assert f"at least {needed} such" in refused.notice
    assert cut_with(needed, 0.95).value is not None and cut_with(needed - 1, 0.95).value is None
    assert cut_with(0, 0.5).value is None


def test_the_bound_is_scipys():
    interval = stats.binomtest(45, 50, alternative="greater").proportion_ci(stats.norm.cdf(2), method="wilson")
    assert lower_bound(0.9, 50, standard_errors=2) == pytest.approx(interval.low)
