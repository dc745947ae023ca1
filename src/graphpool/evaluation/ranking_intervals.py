"""Bootstrap intervals for ROC AUC and average precision, which need the probabilities and not only the decisions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .intervals import Resampler
from .ranking import RANKING_METRICS, Ranking

_RESAMPLES = 1000
# With more probabilities than this, a fifth of the resamples is enough.
_MANY_PROBABILITIES = 100_000
# Resamples are scored together, until they hold this many counts.
_COUNTS_AT_ONCE = 10_000_000


def ranking_intervals(
    ranking: Ranking, groups: NDArray[Any], minus: Ranking | None = None
) -> dict[str, tuple[float, float] | None]:
    """Returns the 95% interval of each metric, from drawing the groups [texts] anew, or None where it is undefined.

    With `minus`, which is another model's ranking of the same texts, the intervals are of the paired difference.
    """
    resamples = _RESAMPLES
    if len(groups) * len(ranking.labels) > _MANY_PROBABILITIES:
        resamples //= 5
    batches = []
    for times_drawn in _draw(groups, resamples):
        scores = ranking.resampled_scores(times_drawn)
        if minus is not None:
            scores -= minus.resampled_scores(times_drawn)
        batches.append(scores)

    observed = np.array(list(ranking.scores().values()))
    lowest = 0.0
    if minus is not None:
        observed -= list(minus.scores().values())
        lowest = -1.0
    by_metric = zip(RANKING_METRICS, observed, np.hstack(batches), strict=True)
    return {name: _interval_around(score, draws, lowest) for name, score, draws in by_metric}


def _draw(groups: NDArray[Any], resamples: int) -> Iterator[NDArray[np.float32]]:
    """Yields how often [texts, resamples] each text is drawn, for some of the resamples at a time."""
    texts = len(groups)
    resampler = Resampler(texts, groups)
    random = np.random.default_rng(0)
    at_once = max(_COUNTS_AT_ONCE // texts, 1)
    for first in range(0, resamples, at_once):
        times_drawn = np.empty((min(at_once, resamples - first), texts), np.float32)
        for counts in times_drawn:
            counts[:] = np.bincount(resampler.draw(random), minlength=texts)
        yield np.ascontiguousarray(times_drawn.T)


def _interval_around(observed: float, draws: NDArray[np.float64], lowest: float) -> tuple[float, float] | None:
    """Returns the middle 95% of the draws [resamples], moved so that their median is the observed value."""
    # A resample may miss every text of a rare label, and then it says nothing.
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return None
    # A text that is drawn twice raises the precision at its own rank. Over many labels, that outweighs the spread.
    centred = defined - np.median(defined) + observed
    low, high = np.percentile(centred, [2.5, 97.5]).clip(lowest, 1)
    return float(low), float(high)
