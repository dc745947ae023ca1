"""Marks a server's answers for review, and keeps what the library says about that within bounds.

`Predictor.predict` takes each call for a whole job. A server's job never ends, and comes a few texts at a time.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NotRequired, TypedDict

from ..jobs import promises
from ..jobs.promises import USUAL_NOVELTY, ReviewOptions, warn_if_data_moved
from ..migrations import promises_of
from ..predictor import Predictor
from ..results import Prediction
from .bodies import TextOrPair

logger = logging.getLogger(__name__)

# Whether the data has moved is judged each time that so many texts have come.
_TEXTS_TO_JUDGE = 100
_SECONDS_BETWEEN_MOVE_WARNINGS = 3600
_MOST_NOTICES = 100


class ReviewMarks(TypedDict):
    """What an answer says about its review."""

    review: bool
    novelty: NotRequired[float]  # for a model that has prototypes
    review_notice: NotRequired[str]  # why every answer is marked, where a promise cannot be reached


class ReviewedPrediction(NamedTuple):
    """The record that `Predictor.predict` gives a text, and the marks for its answer."""

    prediction: Prediction
    marks: ReviewMarks


class ReviewDesk:
    """Predicts with the options that set `review`, and watches the texts of all requests for data that has moved."""

    def __init__(self) -> None:
        self._unjudged: list[float] = []
        # Each lane calls from a thread of its own.
        self._lock = threading.Lock()

    def predict(
        self, predictor: Predictor, texts: list[TextOrPair], options: ReviewOptions, fast: bool
    ) -> list[ReviewedPrediction]:
        """Returns each text's prediction and marks. At least one of the options must be given."""
        predictions = predictor.predict(texts, fast=fast, **vars(options))
        self._watch(predictions, held_out_texts=promises_of(predictor.training)["texts"])
        return [ReviewedPrediction(one, _marks(one, predictions.review_notices)) for one in predictions]

    def _watch(self, predictions: list[Prediction], held_out_texts: int) -> None:
        with self._lock:
            self._unjudged.extend(one["novelty"] for one in predictions if "novelty" in one)
            if len(self._unjudged) >= _TEXTS_TO_JUDGE:
                novel = sum(novelty > USUAL_NOVELTY for novelty in self._unjudged)
                warn_if_data_moved(novel, len(self._unjudged), held_out_texts)
                self._unjudged.clear()


def _marks(prediction: Prediction, notices: list[str]) -> ReviewMarks:
    marks = ReviewMarks(review=prediction["review"])
    if "novelty" in prediction:
        marks["novelty"] = prediction["novelty"]
    if notices:
        marks["review_notice"] = " ".join(notices)
    return marks


class _NoticeLimit(logging.Filter):
    """Lets through a fixed number of notices about thresholds, and one warning an hour that the data has moved."""

    def __init__(self) -> None:
        super().__init__()
        self._notices = 0
        self._last_move_warning = -math.inf

    def filter(self, record: logging.LogRecord) -> bool:
        if record.funcName == warn_if_data_moved.__name__:
            return self._admits_move_warning()
        self._notices += 1
        if self._notices == _MOST_NOTICES + 1:
            logger.warning(
                "Requests ask for many different promises, so no more of their thresholds are logged. An answer "
                "still has review_notice where its promise cannot be reached."
            )
        return self._notices <= _MOST_NOTICES

    def _admits_move_warning(self) -> bool:
        now = time.monotonic()
        if now - self._last_move_warning < _SECONDS_BETWEEN_MOVE_WARNINGS:
            return False
        self._last_move_warning = now
        return True


@contextmanager
def limiting_notices() -> Iterator[None]:
    """Keeps clients from filling the log with notices about review, whatever they send during the block."""
    limit = _NoticeLimit()
    promises.logger.addFilter(limit)
    try:
        yield
    finally:
        promises.logger.removeFilter(limit)
