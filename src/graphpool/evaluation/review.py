"""What held-out answers can promise, and which new answers a person must review for a promise to hold.

`describe_support` turns held-out answers into curves, which training.json stores. Each point of a curve is one way to
choose the answers for review, with the accuracy or the recall that it gave. A promise takes the point that reviews
least, of those whose lower confidence bound keeps it.
"""

import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from .scoring import Evaluation

# A promise needs its one-sided 99% lower bound to hold. A 95% bound would break about one promise in ten, as the new
# texts have their own luck too.
STANDARD_ERRORS = 2.33

_MOST_CUTS = 100
_MOST_RECALL_CUTS = 40
# No probability reaches this cut.
_NO_REVIEW = 2.0


class Point(NamedTuple):
    """One way to choose the answers for review, with how it did on the held-out texts."""

    cut: float
    kept: float  # the accuracy or the recall that it gave
    groups: int  # the independent texts behind that figure
    reviewed: float  # the share of all the texts that it marked


class Cut(NamedTuple):
    """The cut that keeps a promise, or None if none does, with what to tell the user."""

    value: float | None
    notice: str

    @property
    def level(self) -> int:
        """The notice is a warning where the promise cannot be kept."""
        return logging.WARNING if self.value is None else logging.INFO


def coverage_curve(confidence: NDArray[Any], is_right: NDArray[Any]) -> list[tuple[float, int, int]]:
    """Returns how many answers are right above each cut in confidence. Both arguments are [texts].

    Each point is a cut, the number of texts that reach it, and the number of those that are right. The highest cut
    comes first, and the last one admits every text.
    """
    curve = []
    for cut in _confidence_cuts(confidence):
        reaches = confidence >= cut
        curve.append((cut, int(reaches.sum()), int(is_right[reaches].sum())))
    return curve


def describe_support(held_out: "Evaluation") -> dict[str, Any]:
    """Returns the curves on which `min_accuracy` and `min_recall` rest, from texts that were not trained on."""
    groups = held_out.groups()
    problem_type = held_out.problem_type
    scores = problem_type.scores(held_out.logits.double()).numpy()
    recall = {}
    for output, label in enumerate(held_out.data.task.labels):
        has_label = has_output(held_out.references, output)
        is_predicted = has_output(held_out.predictions, output)
        recall[label] = [list(point) for point in recall_curve(scores[:, output], is_predicted, has_label, groups)]
    accuracy = [list(point) for point in accuracy_curve(held_out.confidences(), held_out.is_right(), groups)]
    return {"accuracy": accuracy, "recall": recall}


def has_output(answers: NDArray[Any], output: int) -> NDArray[np.bool_]:
    """Returns whether [texts] each answer, a class number or a row of marks, has the label of that output."""
    return answers == output if answers.ndim == 1 else answers[:, output] == 1


def accuracy_curve(confidence: NDArray[Any], is_right: NDArray[Any], groups: NDArray[Any]) -> list[Point]:
    """Returns the accuracy of the answers that reach each cut in confidence, most reviewed first. All are [texts]."""
    curve = []
    for cut in _confidence_cuts(confidence):
        reaches = confidence >= cut
        accuracy, group_count = _share_by_groups(is_right[reaches], groups[reaches])
        curve.append(Point(cut, accuracy, group_count, reviewed=float(1 - reaches.mean())))
    return curve


def recall_curve(
    scores: NDArray[Any], is_predicted: NDArray[Any], has_label: NDArray[Any], groups: NDArray[Any]
) -> list[Point]:
    """Returns the share of a label's texts that get the label or are reviewed, most reviewed first. All are [texts].

    An answer without the label is reviewed if the label's probability reaches the cut.
    """
    if not has_label.any():
        return []
    missed_scores = np.sort(scores[has_label & ~is_predicted])
    cuts = np.append(missed_scores, _NO_REVIEW)
    if len(cuts) > _MOST_RECALL_CUTS:
        # The first few misses matter most, so the cuts are densest there.
        cuts = cuts[np.geomspace(1, len(cuts), _MOST_RECALL_CUTS).round().astype(int) - 1]
    curve = []
    for cut in np.unique(cuts).tolist():
        is_reviewed = ~is_predicted & (scores >= cut)
        recall, group_count = _share_by_groups((is_predicted | is_reviewed)[has_label], groups[has_label])
        curve.append(Point(cut, recall, group_count, reviewed=float(is_reviewed.mean())))
    return curve


def accuracy_cut(curve: Sequence[Sequence[Any]], accuracy: float, texts: int, standard_errors: float) -> Cut:
    """Returns the confidence under which answers are reviewed, from an `accuracy_curve` on so many held-out texts."""
    point, supported = _least_review(curve, accuracy, standard_errors)
    if point is None:
        return Cut(
            None,
            f"An accuracy of {accuracy:g} cannot be reached: {texts:,} held-out texts support at most "
            f"{supported:g}. Every row is marked for review. Ask for less, or train on more texts.",
        )
    return Cut(
        point.cut,
        f"Answers with a confidence under {point.cut:.4f} are marked for review. Of {texts:,} held-out texts that was "
        f"{point.reviewed:.0%}, and {point.kept:.1%} of the others were right.",
    )


def recall_cut(curve: Sequence[Sequence[Any]], label: str, recall: float, standard_errors: float) -> Cut:
    """Returns the label's probability from which other answers are reviewed, from its `recall_curve`."""
    point, supported = _least_review(curve, recall, standard_errors)
    if point is None:
        examples = Point(*curve[0]).groups if curve else 0
        needed = "Ask for less"
        if recall < 1:
            needed += f", or train or calibrate on at least {fewest_examples(recall, standard_errors):,} such texts"
        return Cut(
            None,
            f"A recall of {recall:g} for {label!r} cannot be reached: {examples:,} independent held-out texts with "
            f"that label support at most {supported:g}. Every row is marked for review. {needed}.",
        )
    if point.cut == _NO_REVIEW:
        return Cut(point.cut, f"No review is needed for {label!r}: {point.kept:.1%} of its held-out texts got it.")
    return Cut(
        point.cut,
        f"Other answers are marked for review where {label!r} has a probability of at least {point.cut:.3g}. That "
        f"was {point.reviewed:.0%} of the held-out texts, and {point.kept:.1%} of those with the label got it or "
        "were marked.",
    )


def fewest_examples(share: float, standard_errors: float) -> int:
    """Returns how many held-out texts, without one mistake, it takes to support a share below 1."""
    return math.ceil(round(standard_errors**2 * share / (1 - share), 6))


def lower_bound(share: float, count: int, standard_errors: float) -> float:
    """Returns the lower end of Wilson's score interval for a share of so many independent trials."""
    z = standard_errors
    spread = z * (count * share * (1 - share) + z**2 / 4) ** 0.5
    return (count * share + z**2 / 2 - spread) / (count + z**2)


def _least_review(curve: Sequence[Sequence[Any]], wanted: float, standard_errors: float) -> tuple[Point | None, float]:
    """Returns the last point whose lower bound reaches what is wanted, if any does, and the most that any supports."""
    points = [Point(*point) for point in curve]
    bounds = [lower_bound(point.kept, point.groups, standard_errors) for point in points]
    reaching = [point for point, bound in zip(points, bounds, strict=True) if bound >= wanted]
    # It is rounded down, so that asking for this much succeeds.
    supported = int(1000 * max(bounds, default=0)) / 1000
    return (reaching[-1] if reaching else None), supported


def _confidence_cuts(confidence: NDArray[Any]) -> list[float]:
    """Returns up to 100 of the confidences [texts], from high to low. The last is the lowest of all."""
    cuts = np.unique(np.quantile(confidence, np.arange(_MOST_CUTS) / _MOST_CUTS, method="lower"))
    return cuts[::-1].tolist()


def _share_by_groups(is_good: NDArray[Any], groups: NDArray[Any]) -> tuple[float, int]:
    """Returns the share of good rows, and the number of groups that they are in. Both arguments are [rows].

    The share is the lower of that among the rows and the mean of the groups' own, so no large group can carry it.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    group_shares = np.bincount(group_of, weights=is_good) / sizes
    return float(min(is_good.mean(), group_shares.mean())), len(sizes)
