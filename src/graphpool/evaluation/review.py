"""Which answers a person should review, so that the other answers reach a given accuracy."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

logger = logging.getLogger(__name__)

_MOST_CUTS = 100
# The standard normal quantile of a one-sided 95% bound.
_Z = 1.645


def coverage_curve(confidence: NDArray[Any], is_right: NDArray[Any]) -> list[tuple[float, int, int]]:
    """Returns how many answers are right above each cut in confidence. Both arguments are [texts].

    Each point is a cut, the number of texts that reach it, and the number of those that are right. The highest cut
    comes first, and the last one admits every text.
    """
    cuts = np.unique(np.quantile(confidence, np.arange(_MOST_CUTS) / _MOST_CUTS, method="lower"))
    curve = []
    for cut in cuts[::-1]:
        reaches = confidence >= cut
        curve.append((float(cut), int(reaches.sum()), int(is_right[reaches].sum())))
    return curve


def least_confidence(curve: Sequence[Sequence[Any]], accuracy: float) -> float:
    """Returns the lowest cut of a `coverage_curve` above which the accuracy is reached, or infinity if there is none.

    The held-out texts are only a sample, so it is the lower bound of their accuracy that has to reach it.
    """
    bounds = [_wilson_lower_bound(right, count) for _, count, right in curve]
    _, total, _ = curve[-1]
    reaching = [point for point, bound in zip(curve, bounds, strict=True) if bound >= accuracy]
    if not reaching:
        # It is rounded down, so that asking for this much succeeds.
        supported = int(1000 * max(bounds)) / 1000
        logger.warning(
            f"An accuracy of {accuracy:g} cannot be reached: {total:,} held-out texts support at most "
            f"{supported:g}. Every row is marked for review. Ask for less, or train on more texts."
        )
        return np.inf
    cut, count, right = reaching[-1]
    logger.info(
        f"Answers with a confidence under {cut:.4f} are marked for review. Of {total:,} held-out texts that was "
        f"{1 - count / total:.0%}, and {right / count:.1%} of the others were right."
    )
    return cut


def _wilson_lower_bound(right: int, count: int) -> float:
    """Returns the lower end of Wilson's score interval for the share right / count."""
    spread = _Z * (right * (count - right) / count + _Z**2 / 4) ** 0.5
    return (right + _Z**2 / 2 - spread) / (count + _Z**2)
