"""Encoding only as many of a large set's texts as help. The encoder's terms level off long before the n-grams do."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..novelty.sampling import cluster_labels, sample_rows
from ..runtime.messages import option
from ..runtime.processes import on_main
from .blend_run import BlendRun
from .hints import MOST_LABELS_FOR_ALL_TERMS
from .out_of_fold import Result
from .terms import LayerMeanTerm, PrototypeTerm, Term, cheap_kinds, fit_terms

logger = logging.getLogger(__name__)

# Fewer tokens than this are encoded in minutes, so all are.
_FEWEST_TOKENS = 1_000_000
# The first sample has so many rows to learn from, and each further one twice as many as the one before.
_FIRST_ROWS = 1000
# Every sample holds so many rows of each class, or all that it has.
_ROWS_PER_CLASS = 10
# A sample has stopped gaining once doubling it gains less than both of these.
_LEAST_SHARE_OF_LOSS = 0.02
_LEAST_SCORE = 0.003


class Sample(NamedTuple):
    """The training rows to encode."""

    rows: NDArray[np.int64] | None = None  # ascending, or None for all of them
    cheap_terms: tuple[Term, ...] = ()  # any that are already fitted on all the rows; only in the main process


def grow_sample(run: BlendRun) -> Sample:
    """Encodes ever more rows until the held-out score stops rising, and returns them. The clock has no say."""
    if run.encoder.frozen is None or run.settings.encode_all:
        return Sample()
    samples = on_main(partial(_samples, run))
    trial = _Trial(run)
    earlier = None
    for rows in samples:
        run.share_out_sample(rows)
        result = on_main(partial(trial.score, rows))
        if earlier is not None and _has_levelled_off(earlier, result):
            logger.info(
                f"Encoding stopped at {len(rows):,} of the {len(run.data.splits['train']):,} training texts, as the "
                f"held-out score went only from {earlier.score:.3f} to {result.score:.3f}. The n-grams and the "
                f"embeddings learn from all the texts. {option('encode_all', True)} overrides this."
            )
            return Sample(rows, trial.cheap_terms)
        earlier = result
    return Sample(None, trial.cheap_terms)


def _has_levelled_off(earlier: Result, later: Result) -> bool:
    has_risen = later.score >= earlier.score + _LEAST_SCORE
    return not has_risen and later.loss > (1 - _LEAST_SHARE_OF_LOSS) * earlier.loss


def _samples(run: BlendRun) -> list[NDArray[np.int64]]:
    """Returns the ever larger samples to try, or none where all rows are to be encoded. Each has the scored rows."""
    folds = run.folds
    labels = len(run.data.task.labels)
    has_all_terms = labels <= MOST_LABELS_FOR_ALL_TERMS and not run.data.lacks_examples().any()
    if not folds.is_large or run.features["train"].lengths.sum() < _FEWEST_TOKENS or not has_all_terms:
        return []

    is_learnt, _ = next(folds.splits())
    shuffled = folds.in_random_order()
    learnt = shuffled[is_learnt[shuffled]]
    classes = cluster_labels(run.data.references("train"), run.data.task.problem_type)
    always = np.union1d(folds.scored, sample_rows(learnt, classes, _ROWS_PER_CLASS * labels, run.settings.data_seed))
    samples = []
    size = max(_FIRST_ROWS, 2 * _ROWS_PER_CLASS * labels)
    # A sample of most of the rows would save too little to be worth its trial.
    while 1.5 * size <= len(learnt):
        samples.append(np.union1d(always, learnt[:size]))
        size *= 2
    return samples if len(samples) > 1 else []


class _Trial:
    """Scores a blend whose cheap terms know all the rows, and whose linear terms and prototypes know a sample."""

    def __init__(self, run: BlendRun) -> None:
        self._run = run
        self.cheap_terms: tuple[Term, ...] = ()

    def score(self, rows: NDArray[np.int64]) -> Result:
        """Returns the result with the encoder's terms fitted on some rows."""
        run = self._run
        texts = run.sample_texts(rows)
        if not self.cheap_terms:
            # These terms read no stored vector.
            every = replace(texts, features=run.features["train"], targets=run.targets.values, folds=run.folds)
            self.cheap_terms = tuple(fit_terms(every, kinds=cheap_kinds()))
        blend = run.mix([*fit_terms(texts, kinds=[LayerMeanTerm, PrototypeTerm]), *self.cheap_terms], run.folds)
        return blend.result(run.encoder.model.config)
