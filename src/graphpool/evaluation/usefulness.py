"""Signs that a trained model is of no use."""

from collections.abc import Sequence

import numpy as np

from ..readers.table import listing
from ..task import MULTI_LABEL, REGRESSION
from .metrics import compute_metric
from .scoring import Evaluation

_FEWEST_TO_SCORE = 5


def find_weaknesses(evaluation: Evaluation, split: str, is_balanced: bool) -> list[str]:
    """A sentence for each. `is_balanced` says that training gave up accuracy for the rare classes on purpose."""
    task, predictions, references = evaluation.data.task, evaluation.predictions, evaluation.references
    trained = evaluation.data.references("train")
    if task.problem_type is REGRESSION:
        ours, guess = (
            compute_metric("mse", one, references) for one in (predictions, np.full(len(references), trained.mean()))
        )
        sentence = (
            f"The model does no better than always guessing the mean target: its {split} mse is {ours:.3g}, "
            f"against {guess:.3g}. Check the columns, or add examples."
        )
        return [sentence] * (not ours < guess)

    metric = "f1_macro" if is_balanced else task.problem_type.main_metric
    answers, counts = np.unique(trained, axis=0, return_counts=True)
    guesses = [answers[counts.argmax()]]
    if task.problem_type is MULTI_LABEL:
        # The commonest answer may be no label at all, which scores 0.
        guesses.append(np.eye(trained.shape[1], dtype=int)[trained.sum(axis=0).argmax()])
        predicted, present = predictions.sum(axis=0), references.sum(axis=0)
    else:
        predicted, present = (np.bincount(one, minlength=len(task.labels)) for one in (predictions, references))
    ours = compute_metric(metric, predictions, references)
    guess = max(compute_metric(metric, np.broadcast_to(one, references.shape), references) for one in guesses)

    def named(chosen: Sequence[bool]) -> str:
        return listing((label for label, is_chosen in zip(task.labels, chosen, strict=False) if is_chosen), most=100)

    found = []
    if ours <= guess:
        found.append(
            f"The model does no better than always guessing the commonest answer: its {split} {metric} is {ours:.3f}, "
            f"against {guess:.3f}. Check the columns, or add examples."
        )
    if never := named(predicted == 0):
        found.append(
            f"The model never predicts {never} on the {split} texts. Add examples, or set class_weights to balanced."
        )
    if rare := named(present < _FEWEST_TO_SCORE):
        found.append(f"Too rare to score, with under {_FEWEST_TO_SCORE} {split} texts each: {rare}. Add examples.")
    return found
