"""Bootstrap intervals that draw groups of texts."""

import numpy as np
import pytest

from graphpool.evaluation.intervals import difference_intervals


@pytest.mark.parametrize("metric", ["accuracy", "matthews_correlation"])
def test_the_same_rows_three_times_are_no_more_evidence(metric):
    true, first, second = np.random.default_rng(0).integers(2, size=(3, 80))
    once = difference_intervals(metric, true, [[first], [second]])
    rows = np.tile(np.arange(80), 3)
    thrice = (metric, true[rows], [[first[rows]], [second[rows]]])
    np.testing.assert_allclose(difference_intervals(*thrice, groups=500 - rows), once)
    assert np.ptp(difference_intervals(*thrice)) < 0.7 * np.ptp(once)


def test_a_single_group_still_has_an_interval():
    true, first, second = np.random.default_rng(0).integers(2, size=(3, 80))
    arguments = ("accuracy", true, [[first], [second]])
    assert difference_intervals(*arguments, groups=np.zeros(80)) == difference_intervals(*arguments)
