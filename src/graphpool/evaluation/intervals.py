"""Paired bootstrap intervals for differences between models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .metrics import compute_metric

RESAMPLES = 1000


def difference_intervals(
    metric: str, references: NDArray[Any], models: Sequence[Sequence[NDArray[Any]]]
) -> list[tuple[float, float]]:
    """95% intervals of the first model's mean score minus each other model's.

    A model is its predictions for each seed. Every resample draws the test texts and the seeds anew, and all models
    share the draw, so an interval holds the luck of both.
    """
    random = np.random.default_rng(0)
    scores = np.empty((RESAMPLES, len(models)))
    for resample in scores:
        rows = random.integers(len(references), size=len(references))
        seeds, counts = np.unique(random.integers(len(models[0]), size=len(models[0])), return_counts=True)
        for index, runs in enumerate(models):
            by_seed = [compute_metric(metric, runs[seed][rows], references[rows]) for seed in seeds]
            # A constant prediction has no correlation with anything.
            resample[index] = np.average(np.nan_to_num(by_seed), weights=counts)
    low, high = np.percentile(scores[:, :1] - scores[:, 1:], [2.5, 97.5], axis=0)
    return list(zip(low.tolist(), high.tolist(), strict=True))
