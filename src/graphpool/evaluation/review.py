"""Which answers a person should review, so that the others reach some accuracy."""

import logging
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..task import MULTI_LABEL, ProblemType

logger = logging.getLogger(__name__)

_CUTS = 100
# One-sided 95%.
_Z = 1.645


def confidences(logits: Tensor, decisions: Any, problem_type: ProblemType) -> NDArray[np.float64]:
    """The probability [texts] that all of each decision is right, from logits [texts, labels] and `decide`'s result."""
    scores = problem_type.scores(logits.double())
    if problem_type is MULTI_LABEL:
        return torch.where(torch.as_tensor(decisions).bool(), scores, 1 - scores).prod(dim=1).numpy()
    return scores.amax(dim=1).numpy()


def coverage_curve(confidence: NDArray[Any], is_right: NDArray[Any]) -> list[tuple[float, int, int]]:
    """From the highest cut down: the cut, the texts that reach it, and the right ones among them. Both are [texts]."""
    cuts = np.unique(np.quantile(confidence, np.arange(_CUTS) / _CUTS, method="lower"))[::-1]
    return [(float(cut), int((confidence >= cut).sum()), int(is_right[confidence >= cut].sum())) for cut in cuts]


def least_confidence(curve: list[Any], accuracy: float) -> float:
    """The lowest cut above which held-out texts reach the accuracy, with a margin for their number."""
    bounds = [_wilson_bound(right, count) for _, count, right in curve]
    total = curve[-1][1]
    if reaching := [row for row, bound in zip(curve, bounds, strict=True) if bound >= accuracy]:
        cut, count, right = reaching[-1]
        logger.info(
            f"Answers with a confidence under {cut:.4f} are marked for review. Of {total:,} held-out texts that was "
            f"{1 - count / total:.0%}, and {right / count:.1%} of the others were right."
        )
        return cut
    logger.warning(
        f"An accuracy of {accuracy:g} cannot be reached: {total:,} held-out texts support at most "
        f"{int(1000 * max(bounds)) / 1000:g}. Every row is marked for review. Ask for less, or train on more texts."
    )
    return np.inf


def _wilson_bound(right: int, count: int) -> float:
    spread = _Z * (right * (count - right) / count + _Z**2 / 4) ** 0.5
    return (right + _Z**2 / 2 - spread) / (count + _Z**2)
