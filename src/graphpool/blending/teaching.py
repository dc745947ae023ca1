"""A better model without layers: the whole encoder labels unlabelled texts for the cheap terms to learn from."""

import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from ..data.labelled_data import examples_of
from ..encoding.features import Featurizer
from ..encoding.stored_tokens import StoredTokens
from ..runtime.messages import option
from .blend_run import BlendRun
from .evidence import Evidence
from .folds import ForwardFolds
from .frozen_encoder import FrozenEncoder
from .hints import encode_hints
from .out_of_fold import OutOfFold
from .prototype_fit import Examples
from .spreading import Spreader
from .terms import PrototypeTerm, Term, cheap_kinds, fit_terms
from .training_texts import TrainingTexts

logger = logging.getLogger(__name__)

# The encoder reads at most so many tokens, labelled texts included, so that the recipe stays quick to train.
_MOST_TOKENS = 500_000
_FEWEST_TEXTS = 200
# A labelled text counts as so many that the teacher labelled.
_LABEL_WEIGHT = 3.0


def taught_or_own(run: BlendRun, texts: TrainingTexts, own: OutOfFold, cache: Path) -> OutOfFold:
    """Returns the mixes of the cheap terms once they are taught, if those do better out of fold than their `own`."""
    unlabelled = _texts_to_label(run, texts)
    if unlabelled is None:
        return own
    logger.info(
        f"The whole encoder labels {len(unlabelled):,} unlabelled texts for the n-grams and the embeddings to learn "
        f"from. The model will not need it. {option('teacher', False)} saves that time."
    )
    prototypes = next(term for term in own.terms if isinstance(term, PrototypeTerm))
    lesson = _Lesson(run, texts, unlabelled, cache, uses_names=prototypes.names is not None)
    taught_terms = {term.name: term for term in lesson.cross_validated_terms()}
    taught = run.mix([taught_terms.get(term.name, term) for term in own.terms], run.folds)

    own_loss, taught_loss = (blend.result(texts.model.config).loss for blend in (own, taught))
    outcome = "so they are used" if taught_loss < own_loss else "so they are left out"
    logger.info(f"Those labels took the out-of-fold loss from {own_loss:.3f} to {taught_loss:.3f}, {outcome}.")
    return taught if taught_loss < own_loss else own


def _texts_to_label(run: BlendRun, texts: TrainingTexts) -> pa.Table | None:
    """Returns the unlabelled texts that the teacher has time for, or None if they are too few to change much."""
    has_layers = getattr(texts.model.config.text_config, "num_hidden_layers", 0) > 0
    if run.unlabelled is None or not run.settings.teacher or not has_layers or texts.hints.lacks_examples.any():
        return None
    lengths = StoredTokens(Featurizer(run.encoder.tokenizer, texts.model.config), examples_of(run.unlabelled)).lengths
    shuffled = np.random.default_rng(texts.seed).permutation(len(lengths))
    rows = shuffled[texts.features.lengths.sum() + lengths[shuffled].cumsum() <= _MOST_TOKENS]
    if len(rows) < max(len(texts.features), _FEWEST_TEXTS):
        return None
    return run.unlabelled.take(np.sort(rows))


class _Lesson:
    """The labelled texts followed by unlabelled ones, and a teacher that labels those from the encoder's vectors."""

    def __init__(
        self, run: BlendRun, texts: TrainingTexts, unlabelled: pa.Table, cache: Path, uses_names: bool
    ) -> None:
        self._texts = texts
        teacher = FrozenEncoder(run.data, run.settings.model_copy(update={"use_layers": True}), cache)
        hints = encode_hints(teacher, run.data, run.settings, unlabelled, texts.features)
        assert hints.unlabelled is not None
        self._unlabelled_vectors = hints.unlabelled
        vectors = teacher.mean_vectors(texts.features, "train texts")
        labelled = Examples(
            vectors, texts.targets, texts.outputs, torch.from_numpy(texts.folds.evidence.weights).float()
        )
        self._spreader = Spreader(labelled, hints.unlabelled, hints.names if uses_names else None)
        examples = chain(run.data.examples("train"), examples_of(unlabelled))
        self._features = StoredTokens(Featurizer(run.encoder.tokenizer, texts.model.config), examples)

    def cross_validated_terms(self) -> list[Term]:
        """Returns the taught terms. A row's held-out output is from a teacher and a term that lacked its label."""
        folds = self._texts.folds
        terms = self._fit(teachers_rows=np.ones(len(folds.fold), bool), split=next(folds.splits()))
        held_out = torch.zeros(len(terms), len(folds.scored), self._texts.outputs, dtype=torch.float64)
        for learnt, answered in folds.splits():
            of_fold = self._fit(teachers_rows=learnt, split=(learnt, answered))
            held_out[:, torch.from_numpy(answered[folds.scored])] = torch.stack([term.held_out for term in of_fold])
        return [term.with_held_out(outputs) for term, outputs in zip(terms, held_out, strict=True)]

    def _fit(self, teachers_rows: NDArray[np.bool_], split: tuple[NDArray[Any], NDArray[Any]]) -> list[Term]:
        """Fits the cheap terms on the guesses of a teacher that knows some rows [rows], and holds one split out."""
        texts = self._texts
        guesses = self._spreader.fit(teachers_rows).cosines(self._unlabelled_vectors).argmax(dim=1)
        learnt, answered = split
        rows = np.arange(len(self._features))
        new_rows = rows[len(learnt) :]
        is_new = np.ones(len(new_rows), bool)
        weights = np.concatenate([_LABEL_WEIGHT * texts.folds.evidence.weights, is_new])
        # Folds of this kind say which rows are learnt, and those of a large set hold only one split out.
        folds = ForwardFolds(
            distinct=rows,
            copy_of=rows,
            group=np.concatenate([texts.folds.group, new_rows]),
            fold=np.concatenate([~answered, is_new]).astype(np.int64),
            scored_folds=1,
            scored=texts.folds.scored[answered[texts.folds.scored]],
            is_large=True,
            evidence=Evidence(np.ones(len(rows)), np.ones(len(rows), bool), None, weights),
            learnt=[np.concatenate([learnt, is_new])],
        )
        joined = replace(texts, features=self._features, targets=torch.cat([texts.targets, guesses]), folds=folds)
        return fit_terms(joined, kinds=cheap_kinds())
