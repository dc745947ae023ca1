"""What one round of tuning learns from: labelled rows, and with few of those the labels' names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..blending.mean_sample import read_means
from ..blending.prototype_fit import Examples
from ..blending.training_texts import TrainingTexts
from ..encoding.features import Features
from .head import HeadStart, head_start

# The head starts from a sample of so many texts.
_MOST_TEXTS_FOR_START = 20_000
# Beside more examples of each label than this, the names would change nothing.
_MOST_EXAMPLES_BESIDE_NAMES = 64


class Lesson(NamedTuple):
    """The examples of a round are its training rows, and then some labels' names. It holds no text itself."""

    rows: NDArray[np.int64]
    named_labels: NDArray[np.int64]
    targets: Tensor  # class numbers [examples] or floats [examples, outputs]
    weights: Tensor  # [examples], with a mean of about 1
    start: HeadStart

    def features(self, example: int, train: Sequence[Features], names: dict[int, Features]) -> Features:
        """Returns an example's tokens, from those of the training rows and of each label's name."""
        if example < len(self.rows):
            return train[self.rows[example]]
        return names[self.named_labels[example - len(self.rows)]]


def make_lesson(texts: TrainingTexts, learnt: NDArray[np.bool_]) -> Lesson:
    """Returns the lesson that knows only the labels of the rows that learnt [rows] marks."""
    evidence = texts.folds.evidence
    # Of many near-copies only a few are learnt, so that they do not outweigh the other texts.
    rows = np.flatnonzero(learnt & evidence.is_counted)
    if not len(rows):
        rows = np.flatnonzero(learnt)
    targets = texts.targets[rows]
    given = evidence.given_to(rows)
    weights = torch.ones(len(rows)) if given is None else given / given.mean()

    sampled = np.random.default_rng(texts.seed).permutation(len(rows))[:_MOST_TEXTS_FOR_START]
    vectors = read_means(texts, texts.hints.source, rows[sampled])
    examples = Examples(vectors, targets[sampled], texts.outputs, weights[sampled])
    start = head_start(examples, texts.hints.names, texts.problem_type, rows=len(learnt))

    named_labels = _labels_to_name(texts, len(rows))
    if len(named_labels):
        targets = torch.cat([targets, torch.from_numpy(named_labels)])
        weights = torch.cat([weights, torch.ones(len(named_labels))])
    return Lesson(rows, named_labels, targets, weights, start)


def _labels_to_name(texts: TrainingTexts, rows: int) -> NDArray[np.int64]:
    """Returns the labels whose names are examples beside so many rows."""
    names = texts.hints.names
    has_few_examples = rows <= _MOST_EXAMPLES_BESIDE_NAMES * texts.outputs or texts.hints.lacks_examples.any()
    # Where labels go together, a name would say that all the others do not apply.
    if names is None or not has_few_examples or not texts.problem_type.has_exclusive_labels:
        return np.zeros(0, np.int64)
    return np.flatnonzero(names.any(dim=1).numpy())
