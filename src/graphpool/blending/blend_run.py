"""The steps that every blend takes: encoding texts, mixing terms, and putting them into one scored model."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.batching import compute_logits
from ..encoding.stored_tokens import StoredTokens, tokenize_splits
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..novelty.measure import Novelty
from ..runtime.processes import is_launched
from ..runtime.spool import filtered
from ..settings.run_settings import Settings
from .assembling import assemble
from .fast_threshold import add_fast_path
from .folds import Folds, training_folds
from .from_names import check_has_texts
from .frozen_encoder import FrozenEncoder
from .hints import Hints, check_labels_have_words, encode_hints, usable_unlabelled
from .out_of_fold import OutOfFold, training_targets
from .stored_logits import logits_from_stored, shifts_by_chunks
from .terms import SpreadTerm, Term
from .training_texts import EncodedTexts, TrainingTexts

logger = logging.getLogger(__name__)


class BlendRun:
    """Holds the steps from checked data to a blend, and what they share.

    Attributes:
        unlabelled: The unlabelled texts to learn from, if there are any.
        encoder: The encoder that the terms read, under an untrained model.
    """

    def __init__(self, data: LabelledData, settings: Settings, cache: Path) -> None:
        self.data = data
        self.settings = settings
        check_labels_have_words(data, settings)
        self.unlabelled = usable_unlabelled(data, settings)
        if data.can_be_checked():
            self.targets = training_targets(data, settings)
        else:
            check_has_texts(data, self.unlabelled)
        self.encoder = FrozenEncoder(data, settings, cache)
        self._all_layers = getattr(self.encoder.model.config.text_config, "num_hidden_layers", 0)
        self._started = time.perf_counter()
        # What a split's texts cost, even where the cache has spared this run the work.
        self._seconds: dict[str, float] = {}
        self._sample_seconds = 0.0

    @cached_property
    def features(self) -> dict[str, StoredTokens]:
        """The tokens of each split."""
        features, self._seconds = tokenize_splits(self.data, self.encoder.model, self.encoder.tokenizer)
        self._started = time.perf_counter()
        return features

    @cached_property
    def folds(self) -> Folds:
        """The folds of the training split."""
        return training_folds(self.data, self.features["train"], self.settings.data_seed)

    def share_out(self, data: LabelledData, rows: NDArray[np.int64] | None = None) -> None:
        """Has each of several processes encode its share of the unlabelled texts and of some splits.

        Of the training split, they encode only the `rows`, if those are given.
        """
        self._share_out(data, rows, self.unlabelled)

    def share_out_sample(self, rows: NDArray[np.int64]) -> None:
        """Has each of several processes encode its share of some training rows."""
        self._share_out(self.data.only("train"), rows, unlabelled=None)

    def training_texts(self, rows: NDArray[np.int64] | None = None) -> TrainingTexts:
        """Encodes the hints, and the training texts or some ascending rows of them, with the encoder as it is now."""
        texts, seconds = self._texts(rows)
        # These texts hold the samples, whose cost is thus counted once. That also holds if no layer is left to run.
        self._seconds["train"] += max(seconds, self._sample_seconds)
        return replace(
            texts, hints=encode_hints(self.encoder, self.data, self.settings, self.unlabelled, texts.features)
        )

    def sample_texts(self, rows: NDArray[np.int64]) -> TrainingTexts:
        """Encodes some ascending training rows to try something on. They come without hints."""
        texts, seconds = self._texts(rows)
        self._sample_seconds = max(seconds, self._sample_seconds)
        return texts

    def mix(self, terms: list[Term], folds: Folds) -> OutOfFold:
        """Returns the mixes of fitted terms, whose held-out outputs are for the scored rows of `folds`."""
        return OutOfFold(self.data, self.settings, self.targets, terms, folds)

    def finish(self, out_of_fold: OutOfFold, texts: TrainingTexts, fit_novelty: Callable[[], Novelty]) -> Fit:
        """Puts the terms and the encoder into one model, reports on it, and scores it on the other splits.

        `texts` are those that the encoder's terms were fitted on.
        """
        start = self.encoder.model
        fast = out_of_fold.fast()
        model = assemble(start, out_of_fold.terms, out_of_fold.whole(), fast)
        held_out = {"full": out_of_fold.evaluate(out_of_fold.whole().logits, model.config)}
        described_terms = out_of_fold.describe_terms(start.config)
        _report_terms(described_terms, held_out["full"], has_validation="validation" in self.data.splits)
        if self.unlabelled is not None:
            _report_gain(len(self.unlabelled), described_terms, held_out["full"])
        if fast is not None:
            held_out["fast"] = add_fast_path(model, fast.logits, held_out["full"], shifts_by_chunks(model, texts))
        training_seconds = time.perf_counter() - self._started + self._seconds["train"]

        encoded = {}
        for split in self.data.evaluation_splits:
            encoded[split], seconds = self._encode(self.features[split], split)
            self._seconds[split] += seconds
        scorer = _SplitScorer(self.data, self.features, encoded, start, out_of_fold)
        evaluations = {"validation": held_out["full"]}
        for split in self.data.evaluation_splits:
            started = time.perf_counter()
            evaluations[split] = scorer.evaluate(model, split)
            self._seconds[split] += time.perf_counter() - started
        return Fit(
            model,
            self.encoder.tokenizer,
            best_epoch=float(max(term.epochs for term in out_of_fold.terms)),
            evaluations=evaluations,
            held_out=held_out,
            training_seconds=training_seconds,
            prediction_seconds=self._seconds,
            terms=described_terms,
            without=scorer.without,
            fit_novelty=fit_novelty,
            encoded=self._describe_encoding(texts),
            unlabelled_texts=0 if self.unlabelled is None else len(self.unlabelled),
        )

    def _describe_encoding(self, texts: TrainingTexts) -> dict[str, int]:
        """Returns how many of its layers the encoder ran, and on how many training rows."""
        layers = max(texts.layers, default=0)
        return {"layers": layers, "of_layers": self._all_layers, "texts": len(texts.features) if layers else 0}

    def _share_out(self, data: LabelledData, rows: NDArray[np.int64] | None, unlabelled: pa.Table | None) -> None:
        if self.encoder.frozen is None or not is_launched():
            return
        if rows is not None:
            train = data.splits["train"]
            data = replace(data, splits=data.splits | {"train": filtered(train, np.isin(np.arange(len(train)), rows))})
        self.encoder.frozen.share_out(data, self.encoder.tokenizer, unlabelled)

    def _texts(self, rows: NDArray[np.int64] | None) -> tuple[TrainingTexts, float]:
        """Returns all or some training rows without hints, and the seconds that encoding them takes."""
        features = self.features["train"]
        targets = self.targets.values
        folds = self.folds
        if rows is not None:
            features = features.take(rows)
            targets = targets[rows]
            folds = folds.of_rows(rows)
        encoded, seconds = self._encode(features, "train")
        hints = Hints(self.encoder.source, None, None, torch.from_numpy(self.data.lacks_examples()))
        return TrainingTexts(self.encoder.model, features, encoded, targets, folds, self.settings.seed, hints), seconds

    def _encode(self, features: StoredTokens, split: str) -> tuple[EncodedTexts | None, float]:
        """Returns the vectors of some texts, or None where no layer is run, and the seconds that they cost."""
        started = time.perf_counter()
        frozen = self.encoder.frozen
        if frozen is None:
            return None, 0.0
        vectors, seconds = frozen(features, f"{split} texts")
        # The store knows what the vectors cost, so the run's own clock skips this time.
        self._started += time.perf_counter() - started
        return EncodedTexts(frozen, vectors), seconds


@dataclass
class _SplitScorer:
    """Scores a blend on a split of the data, from the vectors that are already stored."""

    data: LabelledData
    features: dict[str, StoredTokens]
    encoded: dict[str, EncodedTexts | None]
    start: PreTrainedModel
    out_of_fold: OutOfFold

    def evaluate(self, model: PreTrainedModel, split: str) -> Evaluation:
        """Returns the answers of a blend of these terms on a split."""
        encoded = self.encoded[split]
        if encoded is not None:
            logits = logits_from_stored(model, self.features[split], encoded)
        else:
            logits = compute_logits(model, self.features[split])
        return evaluate_logits(logits, model.config, self.data, split)

    @torch.no_grad()
    def without(self, name: str, split: str) -> Evaluation:
        """Returns the answers on a split once the weights are refitted without one term."""
        others = self.out_of_fold.without(name)
        model = assemble(self.start, self.out_of_fold.terms, others, self.out_of_fold.fast())
        # This sets the smaller blend's own thresholds.
        self.out_of_fold.evaluate(others.logits, model.config)
        return self.evaluate(model, split)


def _report_terms(terms: list[dict[str, Any]], blended: Evaluation, has_validation: bool) -> None:
    """Logs the table of each term's score and weight."""

    def cell(value: float | None, digits: int = 3) -> str:
        return f"{math.nan if value is None else value:>12.{digits}f}"

    heading = f"Out-of-fold scores on {len(blended.references):,} training texts."
    if not has_validation:
        heading += " These serve as the validation scores, which flatter a little: the weights saw them."
    metric = blended.data.task.problem_type.main_metric
    lines = [heading, f"{'Term':<18}{metric:>12}{'Weight':>12}{'Without it':>12}"]
    for term in terms:
        lines.append(f"{term['name']:<18}{cell(term['score'])}{cell(term['weight'], 2)}{cell(term['without'])}")
    lines.append(f"{'the blend':<18}{cell(blended.main_score())}")
    logger.info("\n".join(lines))


def _report_gain(count: int, terms: list[dict[str, Any]], blended: Evaluation) -> None:
    """Logs what so many unlabelled texts added to the out-of-fold score."""
    without = next(term["without"] for term in terms if term["name"] == SpreadTerm.name)
    metric = blended.data.task.problem_type.main_metric
    logger.info(
        f"Out of fold, the {metric} is {blended.main_score():.3f} with the {count:,} unlabelled texts, "
        f"and {without:.3f} without them."
    )
