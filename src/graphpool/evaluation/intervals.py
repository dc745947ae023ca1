"""Bootstrap intervals, for a model's scores and for the differences between models."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..task.problem_type import Answers
from .metrics import compute_metric, exact_matches, pad_unseen_labels
from .scoring import Evaluation

RESAMPLES = 1000
# With more texts than this, a fifth of the resamples is enough.
_MANY_TEXTS = 20_000
_PERCENTILES = [2.5, 97.5]

# Gives the metrics, by name, of a resample: the numbers [texts] of the rows that were drawn.
Scorer = Callable[[NDArray[Any]], dict[str, float]]


class Resampler:
    """Draws texts anew, a whole group at a time, as the texts of one group are not independent evidence."""

    def __init__(self, texts: int, groups: NDArray[Any] | None = None) -> None:
        # A single group would be drawn the same every time, which would claim that there is no luck at all.
        if groups is None or (groups == groups[0]).all():
            groups = np.arange(texts)
        _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
        # Groups are numbered as they first occur, so that the draws do not depend on their names.
        self._group_of_row = first_rows.argsort().argsort()[group_of_row]
        self._group_count = len(first_rows)

    def draw(self, random: np.random.Generator) -> NDArray[np.int64]:
        """Returns the rows of as many groups as there are, drawn with replacement."""
        drawn = random.integers(self._group_count, size=self._group_count)
        times_drawn = np.bincount(drawn, minlength=self._group_count)
        return np.repeat(np.arange(len(self._group_of_row)), times_drawn[self._group_of_row])


def difference_intervals(
    metric: str, references: Answers, models: Sequence[Sequence[Answers]], groups: NDArray[Any] | None = None
) -> list[tuple[float, float]]:
    """Returns the 95% interval of the first model's mean score minus that of each other model.

    A model is given as its predictions for each seed. Every resample draws both the texts and the seeds anew, and all
    models share the draw, so an interval covers the luck of both. Texts with equal groups [texts] are drawn together.
    """
    resampler = Resampler(len(references), groups)
    random = np.random.default_rng(0)
    scorers = [[_make_scorer([metric], predictions, references) for predictions in runs] for runs in models]
    seed_count = len(models[0])
    scores = np.empty((RESAMPLES, len(models)))
    for resample in range(RESAMPLES):
        rows = resampler.draw(random)
        seeds, times_drawn = np.unique(random.integers(seed_count, size=seed_count), return_counts=True)
        for model, scorer_of_seed in enumerate(scorers):
            by_seed = [scorer_of_seed[seed](rows)[metric] for seed in seeds]
            # The correlation of a constant prediction is NaN, and counts as 0.
            scores[resample, model] = np.average(np.nan_to_num(by_seed), weights=times_drawn)
    low, high = np.percentile(scores[:, :1] - scores[:, 1:], _PERCENTILES, axis=0)
    return list(zip(low.tolist(), high.tolist(), strict=True))


def score_intervals(
    evaluation: Evaluation, groups: NDArray[Any] | None = None
) -> dict[str, tuple[float, float] | None]:
    """Returns the 95% interval of each metric, from drawing the texts anew, or their groups [texts] if given.

    A metric that is undefined on these texts has None.
    """
    names = evaluation.problem_type.metric_names(len(evaluation.data.task.labels))
    scorer = _make_scorer(names, evaluation.predictions, evaluation.references)
    texts = len(evaluation.references)
    resamples = RESAMPLES if texts <= _MANY_TEXTS else RESAMPLES // 5
    random = np.random.default_rng(0)
    resampler = Resampler(texts, groups)
    draws = [scorer(resampler.draw(random)) for _ in range(resamples)]
    intervals = {name: _middle_of([scores[name] for scores in draws]) for name in names}
    # Matthews' correlation with a constant is undefined too, though by convention its score is 0.
    answers = (evaluation.predictions, evaluation.references)
    if "matthews_correlation" in intervals and any(np.ptp(classes) == 0 for classes in answers):
        intervals["matthews_correlation"] = None
    return intervals


def _middle_of(draws: list[float]) -> tuple[float, float] | None:
    """Returns the middle 95% of the draws in which a metric is defined, or None if there are none."""
    defined = [draw for draw in draws if np.isfinite(draw)]
    if not defined:
        return None
    low, high = np.percentile(defined, _PERCENTILES)
    return float(low), float(high)


class _Counts(NamedTuple):
    """The counts in one resample, from which every metric of classes follows."""

    true: NDArray[Any]  # [labels]: the texts that have each label
    predicted: NDArray[Any]  # [labels]: the texts that are given it
    both: NDArray[Any]  # [labels]: the true positives
    right: float  # the texts whose whole answer is right
    texts: int


def _f1_by_label(counts: _Counts) -> NDArray[Any]:
    return 2 * counts.both / np.maximum(counts.true + counts.predicted, 1)


def _f1_macro(counts: _Counts) -> float:
    occurs = counts.true + counts.predicted > 0
    return _f1_by_label(counts).sum() / max(occurs.sum(), 1)


def _f1_micro(counts: _Counts) -> float:
    return 2 * counts.both.sum() / max((counts.true + counts.predicted).sum(), 1)


def _matthews_correlation(counts: _Counts) -> float:
    covariance = counts.right * counts.texts - counts.true @ counts.predicted
    true_variance = counts.texts**2 - counts.true @ counts.true
    predicted_variance = counts.texts**2 - counts.predicted @ counts.predicted
    return covariance / np.sqrt(max(predicted_variance * true_variance, 1))


# These equal scikit-learn's metrics, which would take minutes over all the resamples when there are many labels.
_FROM_COUNTS: dict[str, Callable[[_Counts], float]] = {
    "accuracy": lambda counts: counts.right / counts.texts,
    "f1_macro": _f1_macro,
    "f1_micro": _f1_micro,
    "f1": lambda counts: _f1_by_label(counts)[1],
    "matthews_correlation": _matthews_correlation,
}


def _make_scorer(names: list[str], predictions: Answers, references: Answers) -> Scorer:
    """Returns the scorer of the named metrics. It works from counts wherever a metric can."""
    count = _make_counter(predictions, references) if _FROM_COUNTS.keys() & names else None

    def score(rows: NDArray[Any]) -> dict[str, float]:
        counts = count(rows) if count else None
        scores = {}
        for name in names:
            if counts is not None and name in _FROM_COUNTS:
                scores[name] = _FROM_COUNTS[name](counts)
            else:
                scores[name] = compute_metric(name, predictions[rows], references[rows])
        return scores

    return score


def _make_counter(predictions: Answers, references: Answers) -> Callable[[NDArray[Any]], _Counts]:
    """Returns a function that counts a resample [texts] with one sparse product."""
    texts = len(references)
    predictions = pad_unseen_labels(predictions, references)
    classes = max(predictions.max(), references.max(), 1) + 1
    true = _sparse_marks(references, classes)
    predicted = _sparse_marks(predictions, classes)
    is_right = exact_matches(predictions, references)[:, None]
    # [3 * labels + 1, texts]: what each text adds to each count.
    contributions = sparse.hstack([true, predicted, true * predicted, is_right]).T.tocsr()

    def count(rows: NDArray[Any]) -> _Counts:
        totals = contributions @ np.bincount(rows, minlength=texts)
        true_counts, predicted_counts, both_counts = np.split(totals[:-1], 3)
        return _Counts(true_counts, predicted_counts, both_counts, totals[-1], len(rows))

    return count


def _sparse_marks(answers: Answers, classes: int) -> sparse.csr_array:
    """Returns sparse marks [texts, labels], from marks of that shape or from class numbers [texts] below `classes`."""
    if answers.ndim > 1:
        return sparse.csr_array(answers).astype(float)
    texts = len(answers)
    return sparse.csr_array((np.ones(texts), (np.arange(texts), answers)), shape=(texts, classes))
