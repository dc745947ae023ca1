"""Folds that keep groups together and follow time."""

import numpy as np
import pytest

from graphpool import GraphpoolError
from graphpool.blending import dealing, folds
from graphpool.blending.folds import make_folds


def keys(numbers):
    return [b"%06d." % number for number in numbers]


def folds_of(strata, **options):
    return make_folds(keys(range(len(strata))), np.asarray(strata), 0, **options)


def assert_no_group_is_shared(made, groups):
    for learnt, answered in made.splits():
        assert learnt.any() and answered.any()
        assert set(groups[learnt]).isdisjoint(groups[answered])


def test_where_each_text_is_a_group_the_texts_are_dealt_in_the_order_of_their_labels():
    texts = np.random.default_rng(0).integers(60, size=100)
    _, first_rows, copy_of = np.unique(texts, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(3).permutation(len(first_rows)), (texts % 3)[first_rows]))
    made = make_folds(keys(texts), texts % 3, 3, groups=copy_of.max() - copy_of)
    assert made.fold.tolist() == (order.argsort() % 5)[copy_of].tolist()


def test_groups_that_share_a_text_are_joined():
    made = make_folds(keys([0, 1, 1, 2, 3, 4]), np.zeros(6), 0, groups=np.array([0, 0, 1, 1, 2, 3]))
    assert made.group.tolist() == [0, 0, 0, 0, 1, 2]
    assert made.scored_folds == 3
    assert_no_group_is_shared(made, made.group)


def test_a_stock_text_does_not_join_all_the_named_groups():
    groups = np.arange(40) // 4
    texts = np.where(np.arange(40) % 4, np.arange(40), 0)
    made = make_folds(keys(texts), texts % 2, 0, groups=groups, near_copies=texts)
    assert made.group.tolist() == groups.tolist() == made.group[made.distinct][made.copy_of].tolist()
    assert np.bincount(made.fold).tolist() == [8] * 5


@pytest.mark.parametrize("most_placed", [4000, 30])
def test_groups_stay_whole_in_folds_that_are_alike(most_placed, monkeypatch):
    monkeypatch.setattr(dealing, "_MOST_PLACED", most_placed)
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), [300, 150, *random.integers(1, 8, 598)])
    labels = np.where(groups < 2, np.arange(len(groups)), groups) % 3
    made = folds_of(labels, groups=groups)
    assert_no_group_is_shared(made, groups)
    for label in range(3):
        rows = np.bincount(made.fold[labels == label])
        assert rows.tolist() == pytest.approx([rows.mean()] * 5, rel=0.15)


def test_targets_are_spread_over_the_folds():
    groups = np.arange(900) // 3
    made = folds_of(groups / 300 + np.arange(900) * 1e-6, groups=groups)
    assert np.bincount(made.fold).tolist() == [180] * 5
    assert [groups[answered].mean() for _, answered in made.splits()] == pytest.approx([150] * 5, abs=5)


def test_one_group_of_near_copies_is_divided_with_a_warning(caplog):
    labels = np.arange(20) % 2
    assert folds_of(labels, groups=np.zeros(20, int)).fold.tolist() == folds_of(labels).fold.tolist()
    assert "near-copies of one another" in caplog.text
    with pytest.raises(GraphpoolError, match=r"one group.*group_column"):
        folds_of(labels, groups=np.zeros(20, int), near_copies=np.arange(20))


def test_near_copies_count_as_one_row_but_the_rows_of_a_named_group_do_not():
    near_copies = np.repeat([0, 1, 2, 3], [1, 3, 1, 20])
    expected = [1] + [1 / 3] * 3 + [1] + [1 / 5] * 20
    labels = np.arange(25) % 2
    for made in (
        folds_of(labels, groups=near_copies),
        folds_of(labels, groups=near_copies // 3, near_copies=near_copies),
    ):
        assert made.evidence.weights.tolist() == pytest.approx(expected)
        assert np.bincount(near_copies[made.evidence.is_counted]).tolist() == [1, 1, 1, 4]


def test_a_large_set_holds_out_many_groups_and_not_the_largest():
    groups = np.concatenate([np.zeros(20_000, int), 1 + np.arange(40_000) // 400])
    made = folds_of(np.arange(60_000) % 2, groups=groups)
    assert made.is_large and made.scored_folds == 1
    assert_no_group_is_shared(made, groups)
    assert len(set(groups[made.scored]) - {0}) == 25
    assert len(folds_of(np.arange(60_000) % 2, groups=groups, holds_all=True).scored) == 60_000


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("group_count", [12, 400, 100_000])
def test_each_fit_answers_later_rows_of_other_groups(group_count, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(folds, "_MOST_CROSS_VALIDATED", 100)
    random = np.random.default_rng(0)
    times = random.integers(30, size=600).astype(float)
    groups = random.integers(group_count, size=600)
    made = folds_of(np.arange(600) % 2, groups=groups, times=times)
    assert_no_group_is_shared(made, groups)
    for learnt, answered in made.splits():
        assert times[learnt].max() < times[answered].min()
        assert learnt.sum() > 0.5 * (times < times[answered].min()).sum()
    times_answered = sum(answered.astype(int) for _, answered in made.splits())
    assert times_answered.max() == 1
    assert made.scored.tolist() == np.flatnonzero(times_answered).tolist()
    if is_large:
        assert made.scored_folds == 1 and times[made.scored].min() >= 24
    else:
        assert made.scored.tolist() == np.flatnonzero(times >= np.sort(times)[240]).tolist()


def test_times_that_are_mostly_or_all_equal(caplog):
    labels = np.arange(40) % 2
    assert folds_of(labels, times=np.array([0.0] * 38 + [1, 2])).scored.tolist() == [38, 39]
    assert folds_of(labels, times=np.array([0.0] + [1] * 39)).scored.tolist() == list(range(1, 40))
    assert folds_of(labels, times=np.ones(40)).fold.tolist() == folds_of(labels).fold.tolist()
    assert "the same time" in caplog.text
