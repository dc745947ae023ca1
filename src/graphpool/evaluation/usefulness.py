"""The signs that a trained model is of no use, or that its answers or its scores would mislead."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ..readers.table import listing, shorten
from ..runtime.messages import FEW_LABELS, option
from .metrics import LOWER_IS_BETTER, compute_metric
from .scoring import Evaluation

_FEWEST_TO_SCORE = 5
# How often a model that knows nothing may be said to rank some label well.
_FALSE_PRAISE = 0.001
# With very many texts, even a ranking that is of no use is clearly above chance.
_LEAST_USEFUL_AUC = 0.6

NOT_CALIBRATED = (
    "The scores are not calibrated, as balanced class weights make rare labels look likelier than they are. "
    "For scores that are probabilities, run `calibrate` on held-out rows, or train without class_weights."
)
NOT_CHECKED = (
    "The scores are unchecked and not calibrated, as too few rows are labelled to test the model. Read some of its "
    "answers before you rely on them. To check it, label the rows that graphpool suggests, and train again."
)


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
    has_examples = ~evaluation.data.lacks_examples()
    is_never_predicted = (times_predicted == 0) & has_examples
    never = _list_labels(labels, is_never_predicted)
    if never:
        first_missing = labels[is_never_predicted.argmax()]
        weaknesses.append(
            f"The model never predicts {never} on the {split} texts. Add examples, or predict with "
            f"{_min_recall_for(first_missing)}, which marks the texts that may have such a label for review."
        )
    times_true = evaluation.problem_type.label_counts(evaluation.references, len(labels))
    rare = _list_labels(labels, (times_true < _FEWEST_TO_SCORE) & has_examples)
    if rare:
        weaknesses.append(f"Too rare to score, with under {_FEWEST_TO_SCORE} {split} texts each: {rare}. Add examples.")
    lacking = _list_labels(labels, ~has_examples)
    if lacking:
        weaknesses.append(
            f"Only a name or a description stands for {lacking}. No training row shows how well those labels are "
            "given, so the validation scores and the promises do not cover them. Label some of their texts."
        )
    if evaluation.data.was_suggested and evaluation.split == "train":
        weaknesses.append("Suggested rows are harder than most, so these scores may understate the model.")
    if is_balanced:
        weaknesses.append(NOT_CALIBRATED)
    return weaknesses


def has_uncalibrated_scores(training: dict[str, Any]) -> bool:
    """Returns whether the record of a model's training says that class weights have moved its scores."""
    is_balanced = training.get("settings", {}).get("class_weights") == "balanced"
    return is_balanced and not training.get("calibration")


def _no_better_than_guessing(evaluation: Evaluation, split: str, is_balanced: bool) -> str | None:
    """Returns a warning if giving every text the same answer scores as well as the model's answers do."""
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

    both_scores = f"its {split} {metric} is {score:{digits}}, against {baseline:{digits}}"
    well_ranked = _well_ranked_labels(evaluation)
    if well_ranked:
        best_ranked = max(well_ranked, key=lambda label: well_ranked[label])
        return (
            f"The model ranks the texts clearly above chance, with a ROC AUC of {_list_rankings(well_ranked)}. "
            f"Its answers do not show that: {both_scores} for {problem_type.baseline_name}. "
            f"To find the texts of a rare label, predict with {_min_recall_for(best_ranked)}."
        )
    return (
        f"The model does no better than always guessing {problem_type.baseline_name}: {both_scores}. "
        "Check the columns, or add examples."
    )


def _well_ranked_labels(evaluation: Evaluation) -> dict[str, float]:
    """Returns the ROC AUC of each label whose texts the model ranks above the others, by more than luck explains."""
    if not evaluation.problem_type.has_labels:
        return {}
    ranking = evaluation.ranking()
    if not ranking.labels:
        return {}
    # Each further label is one more chance to be lucky.
    needed_deviations = stats.norm.isf(_FALSE_PRAISE / len(ranking.labels))
    groups = evaluation.groups()
    well_ranked = {}
    for label, label_ranking in zip(ranking.labels, ranking.by_label(), strict=True):
        auc, _ = label_ranking.scores()
        positives = _independent_texts(groups[label_ranking.has_label])
        negatives = _independent_texts(groups[~label_ranking.has_label])
        # This is the standard deviation of a random ranking's ROC AUC, as in the Mann-Whitney test.
        deviation = np.sqrt((positives + negatives + 1) / (12 * positives * negatives))
        if auc >= max(0.5 + needed_deviations * deviation, _LEAST_USEFUL_AUC):
            well_ranked[evaluation.data.label_names[label]] = float(auc)
    return well_ranked


def _independent_texts(groups: NDArray[np.int64]) -> float:
    """Returns how many unrelated texts are as much evidence as these groups [texts]. Equal groups count as one each."""
    sizes = np.bincount(groups)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _min_recall_for(label: str) -> str:
    return option("min_recall", {label: 0.95})


def _list_rankings(auc_by_label: dict[str, float]) -> str:
    """Returns the best-ranked labels with their scores, as a message lists them."""
    best_first = sorted(auc_by_label, key=lambda label: -auc_by_label[label])
    return ", ".join(f"{auc_by_label[label]:.3f} for {shorten(label)}" for label in best_first[:FEW_LABELS])


def _list_labels(labels: Sequence[str], is_chosen: NDArray[np.bool_]) -> str:
    """Returns the labels that is_chosen [labels] marks, as a message lists them."""
    return listing((labels[index] for index in np.flatnonzero(is_chosen).tolist()), most=FEW_LABELS)
