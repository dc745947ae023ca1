"""The recipe `best`: tune the encoder, fit a blend on it, and keep that where rows that it did not see show a gain.

A round tunes the pretrained encoder without some rows, and the terms that it gives answer just those rows. A large set
has one round, whose encoder it keeps. A small set has three, which between them answer every row, and then a last one
that learns from all its rows.
"""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..assembly.runs import Fit
from ..blending.blend import fit_blend
from ..blending.blend_run import BlendRun
from ..blending.folds import Folds
from ..blending.hints import label_words
from ..blending.mean_sample import blend_novelty
from ..blending.terms import PrototypeTerm, Term, fit_terms
from ..blending.training_texts import TrainingTexts
from ..data.labelled_data import LabelledData
from ..data.texts import Example
from ..encoding.features import Features, Featurizer
from ..runtime.messages import option
from ..runtime.processes import is_main_process, on_main
from ..settings.tuned_settings import TunedSettings
from .estimate import announce
from .lesson import Lesson, make_lesson
from .plan import Plan, make_plan
from .tuner import Tuner
from .verdict import Verdict, judge

logger = logging.getLogger(__name__)

# What was made with a tuned encoder serves no later run, so it lies in this part of the run's work folder.
_FOLDER = "tuning"


@torch.no_grad()
def fit_tuned_blend(
    data: LabelledData, settings: TunedSettings, folder: Path, cache: Path, resumable: bool
) -> Fit | None:
    """Trains a blend on a tuned encoder. Several processes share the work, and the main one gets the result."""
    if not data.can_be_checked():
        logger.warning("Too few rows are labelled to check that tuning the encoder helps, so it stays frozen.")
        return fit_blend(data, settings, cache)

    run = BlendRun(data, settings, cache)
    assert run.encoder.frozen is not None
    plan = make_plan(run.folds, run.features["train"].lengths, run.encoder.model, settings)
    tuner = Tuner(run.encoder.model, run.encoder.frozen.encoder, plan, settings, run.targets.class_weights)
    announce(run, plan, tuner)

    # Only the main process fits terms, so only its `blends` holds any.
    blends = _Blends(run, plan)
    run.share_out(data.only("train"))
    lessons = on_main(blends.fit_frozen)
    config = run.encoder.model.config
    was_tuned_before = getattr(config, "has_tuned_encoder", False)
    config.has_tuned_encoder = True

    def tune(number: int) -> None:
        if len(lessons) > 1:
            logger.info(f"Round {number + 1} of {len(lessons)}.")
        features = partial(lessons[number].features, train=run.features["train"], names=_name_features(run))
        path = folder / _FOLDER / f"round-{number}.safetensors" if resumable else None
        tuner.tune(lessons[number], features, settings.seed + number, path)
        run.encoder.reload(folder / _FOLDER)

    for number in range(len(plan.rounds)):
        tune(number)
        run.share_out(data.only("train"))
        on_main(blends.fit_round)

    verdict = on_main(blends.judge)
    if not verdict.keeps_tuned:
        tuner.layers.restore()
        if not was_tuned_before:
            del config.has_tuned_encoder
        run.encoder.reload(cache)
    elif len(lessons) > len(plan.rounds):
        tune(len(plan.rounds))
    run.share_out(data)
    if not is_main_process():
        return None
    fitted = blends.finish_tuned() if verdict.keeps_tuned else blends.finish_frozen()
    return replace(fitted, tuning=verdict.as_record() | {"layers": tuner.layers.count})


class _Fitted(NamedTuple):
    """The terms of a blend, with the texts that they were fitted on."""

    texts: TrainingTexts
    terms: list[Term]

    def prototypes(self) -> PrototypeTerm:
        return next(term for term in self.terms if isinstance(term, PrototypeTerm))


class _Blends:
    """Fits the terms on the frozen encoder, and again on each tuned one."""

    _frozen: _Fitted

    def __init__(self, run: BlendRun, plan: Plan) -> None:
        self._run = run
        self._plan = plan
        self._rounds: list[_Fitted] = []
        answered = np.concatenate([one.folds.scored for one in plan.rounds])
        # These folds score the rows that some round leaves out.
        self._folds = replace(run.folds, scored=np.sort(answered))
        self._order = answered.argsort()

    def fit_frozen(self) -> list[Lesson]:
        """Fits the terms of the default recipe, and returns what each round is to learn from."""
        texts = self._run.training_texts()
        self._frozen = _Fitted(texts, fit_terms(texts))
        return [make_lesson(self._with_useful_names(texts), learnt) for learnt in self._plan.learnt_rows]

    def fit_round(self) -> None:
        """Fits the terms on the encoder of the next round."""
        self._rounds.append(self._fit_again(self._run.training_texts(), self._plan.rounds[len(self._rounds)].folds))

    def judge(self) -> Verdict:
        """Compares the frozen and the tuned blend. Both are weighed and scored on the rows that the rounds left out."""
        frozen = self._run.mix(_answering(self._frozen, self._folds), self._folds)
        tuned = self._run.mix(self._with_answers_of_rounds(self._rounds[0].terms), self._folds)
        return judge(frozen, tuned, self._run.encoder.model.config)

    def finish_frozen(self) -> Fit:
        """Returns the blend on all the layers of the pretrained encoder."""
        texts, terms = self._frozen
        return self._run.finish(self._run.mix(terms, texts.folds), texts, partial(blend_novelty, texts))

    def finish_tuned(self) -> Fit:
        """Returns the blend on the encoder as it is now. All that it says of new texts comes from the rounds."""
        final = self._rounds[0]
        if len(self._rounds) > 1:
            texts = self._run.training_texts()
            # The encoder has learnt from every row, which now lies closer to its prototype than a new text would.
            cosines = torch.cat([one.prototypes().held_out for one in self._rounds])
            texts = replace(texts, hints=texts.hints._replace(new_texts_cosines=cosines))
            final = self._fit_again(texts, self._plan.rounds[-1].folds)
        mixed = self._run.mix(self._with_answers_of_rounds(final.terms), self._folds)
        fit_novelty = partial(blend_novelty, final.texts, [one.texts for one in self._rounds])
        return self._run.finish(mixed, replace(final.texts, folds=self._folds), fit_novelty)

    def _fit_again(self, texts: TrainingTexts, folds: Folds) -> _Fitted:
        """Fits the terms that read the encoder's layers. The others are those of the frozen blend."""
        texts = replace(self._with_useful_names(texts), folds=folds)
        cheap = [term for term in _answering(self._frozen, folds) if term.is_cheap]
        return _Fitted(texts, fit_terms(texts, fitted=cheap))

    def _with_useful_names(self, texts: TrainingTexts) -> TrainingTexts:
        """Returns the texts without the names that the frozen blend found misleading."""
        useful = self._frozen.prototypes().names
        names = texts.hints.names
        if names is not None:
            names = None if useful is None else names * useful.any(dim=1, keepdim=True)
        return replace(texts, hints=texts.hints._replace(names=names))

    def _with_answers_of_rounds(self, terms: list[Term]) -> list[Term]:
        """Returns copies of some terms, whose held-out outputs are those of the same terms in the rounds."""
        return [
            term.with_held_out(torch.cat([one.terms[place].held_out for one in self._rounds])[self._order])
            for place, term in enumerate(terms)
        ]


def _answering(fitted: _Fitted, folds: Folds) -> list[Term]:
    """Returns copies of some terms that hold outputs only for the scored rows of `folds`."""
    positions = fitted.texts.folds.scored.searchsorted(folds.scored)
    return [term.with_held_out(term.held_out[positions]) for term in fitted.terms]


def _name_features(run: BlendRun) -> dict[int, Features]:
    """Returns the tokens of each label's name or description, by the label's number."""
    words = {number: text for number, text in enumerate(label_words(run.data, run.settings)) if text}
    features = Featurizer(run.encoder.tokenizer, run.encoder.model.config)(
        Example(option("labels"), text) for text in words.values()
    )
    return dict(zip(words, features, strict=True))
