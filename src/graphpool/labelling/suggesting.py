"""Picks the unlabelled rows that are most worth labelling."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..blending.frozen_encoder import FrozenEncoder
from ..blending.hints import check_labels_have_words, encode_hints, sample_unlabelled
from ..blending.prototype_fit import Examples
from ..configuration.errors import GraphpoolError
from ..data.copies import find_copies
from ..data.labelled_data import LabelledData, rows_of
from ..data.unlabelled import UNLABELLED, is_further
from ..novelty.whitening import unit_deviations
from ..results import Suggestion
from ..runtime.messages import option
from ..settings.run_settings import Settings
from .covering import cover
from .guessing import Guesser, LabelGuesser, NoGuesser, NumberGuesser
from .partly_labelled import PartlyLabelled

logger = logging.getLogger(__name__)

# The rows are chosen from a random sample of this size, as each of its texts is compared with every other.
_MOST_CANDIDATES = 3000
_CANDIDATES_PER_CHOICE = 3
MOST_SUGGESTED = 2000


@dataclass(frozen=True)
class Choice:
    """A row to label, with the guess for it."""

    row: dict[str, Any]  # as `rows_of` gives it
    guess: str | float | None
    score: float | None

    @property
    def is_further(self) -> bool:
        """This is true for a text of the further source, which is not yet in the table."""
        return is_further(self.row["place"])

    def as_record(self) -> Suggestion:
        """Returns the choice as `suggest` gives it."""
        row = self.row
        return {
            "id": row["row"] if row.get("id") is None else row["id"],
            "row": row["row"],
            "split": UNLABELLED if self.is_further else "train",
            "suggested": self.guess,
            "score": self.score,
            "text": row["text"],
        }


@torch.no_grad()
def choose_rows(sheet: PartlyLabelled, settings: Settings, encoder: FrozenEncoder, count: int) -> list[Choice]:
    """Returns so many rows to label next, the most useful first, and says what the last labels changed."""
    data = sheet.data
    assert data.unlabelled is not None
    check_labels_have_words(data, settings)
    unlabelled = sample_unlabelled(data.unlabelled, settings)
    candidates = _candidates(sheet, unlabelled, count, settings.seed)

    features = encoder.tokenize(data.examples("train"), "labelled texts")
    labelled = encoder.mean_vectors(features, "labelled texts")
    hints = encode_hints(encoder, data, settings, unlabelled, features)
    assert hints.unlabelled is not None
    guesser = _guesser(sheet, labelled, hints.unlabelled, hints.names)
    _report_last_labels(guesser, sheet, count, settings.seed)

    guesses = guesser.guesses
    mean = hints.unlabelled.mean(dim=0)
    chosen = cover(
        units=unit_deviations(hints.unlabelled[candidates], mean),
        labelled=unit_deviations(labelled, mean),
        weights=guesses.doubts[candidates],
        count=count,
        wanted=[mask[candidates] for mask in guesses.wanted],
    )
    positions = candidates[chosen]
    choices = []
    for position in positions:
        (row,) = rows_of(unlabelled, slice(position, position + 1))
        choices.append(Choice(row, guesses.answers[position], guesses.scores[position]))
    return choices


def _candidates(sheet: PartlyLabelled, unlabelled: pa.Table, count: int, seed: int) -> NDArray[np.int64]:
    """Returns the positions of the texts to choose from. None was offered before, or is a labelled text's near-copy."""
    labelled = sheet.data.splits["train"]
    is_open = sheet.can_offer(unlabelled)
    if len(labelled):
        families = find_copies(labelled, unlabelled)
        is_open &= ~np.isin(families[len(labelled) :], families[: len(labelled)])
    if not is_open.any():
        raise GraphpoolError(
            "No row is left to suggest: each one without a label was suggested before, or is a near-copy of a "
            "labelled one. Add texts, or train on these."
        )
    if is_open.sum() < count:
        logger.warning(
            f"Only {is_open.sum():,} distinct row(s) are left to suggest, though {option('count')} is {count}."
        )
    # Each round draws another sample.
    shuffled = np.random.default_rng([seed, len(labelled)]).permutation(np.flatnonzero(is_open))
    return shuffled[: max(_MOST_CANDIDATES, _CANDIDATES_PER_CHOICE * count)]


def _guesser(sheet: PartlyLabelled, labelled: Tensor, unlabelled: Tensor, names: Tensor | None) -> Guesser:
    data: LabelledData = sheet.data
    if not sheet.has_task:
        return NoGuesser(len(unlabelled))
    targets = torch.from_numpy(data.references("train"))
    if data.task.labels:
        return LabelGuesser(data.task.labels, Examples(labelled, targets, len(data.task.labels)), unlabelled, names)
    return NumberGuesser(labelled, targets, unlabelled)


def _report_last_labels(guesser: Guesser, sheet: PartlyLabelled, count: int, seed: int) -> None:
    """Logs whether the rows that were suggested last have helped. If none is marked, random rows stand in for them."""
    is_last = sheet.was_offered(sheet.data.splits["train"])
    subject = f"The last {is_last.sum():,} label(s)"
    if not is_last.any():
        is_last = np.random.default_rng(seed).permutation(len(is_last)) < min(count, len(is_last) // 2)
        subject = f"{is_last.sum():,} of the labels, drawn at random,"
    judged = guesser.effect_of(is_last) if is_last.any() else None
    if judged is None:
        logger.info("There are too few labels yet to say whether more will help.")
        return
    effect, is_help = judged
    verdict = "So labels still help." if is_help else "So they helped little, and this may be the time to train."
    logger.info(f"{subject} {effect}. {verdict}")
