"""The signs that a trained model is of no use."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..readers.table import listing
from .metrics import LOWER_IS_BETTER, compute_metric
from .scoring import Evaluation

_FEWEST_TO_SCORE = 5
_MOST_LISTED = 100


def find_weaknesses(evaluation: Evaluation, split: str, is_balanced: bool) -> list[str]:
    """Returns a warning for each weakness that the evaluation shows.

    `split` is what the warnings call its texts. `is_balanced` says that training gave up accuracy for the rare
    classes on purpose.
    """
    weaknesses = []
    no_better = _no_better_than_guessing(evaluation, split, is_balanced)
    if no_better:
        weaknesses.append(no_better)

    labels = evaluation.data.task.labels
    times_predicted = evaluation.problem_type.label_counts(evaluation.predictions, len(labels))
    never = _list_labels(labels, times_predicted == 0)
    if never:
        weaknesses.append(
            f"The model never predicts {never} on the {split} texts. Add examples, or set class_weights to balanced."
        )
    times_true = evaluation.problem_type.label_counts(evaluation.references, len(labels))
    rare = _list_labels(labels, times_true < _FEWEST_TO_SCORE)
    if rare:
        weaknesses.append(f"Too rare to score, with under {_FEWEST_TO_SCORE} {split} texts each: {rare}. Add examples.")
    return weaknesses


def _no_better_than_guessing(evaluation: Evaluation, split: str, is_balanced: bool) -> str | None:
    """Returns a warning if giving every text the same answer scores as well as the model does."""
    problem_type = evaluation.problem_type
    references = evaluation.references
    metric = problem_type.baseline_metric(is_balanced)
    score = compute_metric(metric, evaluation.predictions, references)
    baseline_scores = [
        compute_metric(metric, np.broadcast_to(answer, references.shape), references)
        for answer in problem_type.baseline_answers(evaluation.data.references("train"))
    ]
    if metric in LOWER_IS_BETTER:
        baseline = min(baseline_scores)
        is_better = score < baseline
        # An error is in the targets' units, so it may be of any size.
        digits = ".3g"
    else:
        baseline = max(baseline_scores)
        is_better = score > baseline
        digits = ".3f"
    if is_better:
        return None
    return (
        f"The model does no better than always guessing {problem_type.baseline_name}: its {split} {metric} is "
        f"{score:{digits}}, against {baseline:{digits}}. Check the columns, or add examples."
    )


def _list_labels(labels: Sequence[str], is_chosen: NDArray[np.bool_]) -> str:
    """Returns the labels that is_chosen [labels] marks, as a message lists them."""
    return listing((labels[index] for index in np.flatnonzero(is_chosen).tolist()), most=_MOST_LISTED)
