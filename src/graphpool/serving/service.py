"""What the server does with a request, apart from HTTP."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from ..encoding.features import Featurizer
from ..explanations.evidence import Explanation
from ..jobs.promises import USUAL_NOVELTY, ReviewOptions
from ..predictor import Predictor
from ..results import Prediction
from ..task import Task, decide, trained_columns
from .bodies import BATCH_HINT, ScoreFunction, SpanKind, TextOrPair
from .documents import Document, Upload, read_uploads
from .errors import TooLargeError
from .lanes import Action, Lane, Result
from .reviewing import ReviewDesk, ReviewMarks
from .settings import MAX_TEXTS_PER_REQUEST, ServerSettings
from .truncation import Truncating, Truncation

# Costs are counted in characters to predict for. A request that costs more than this goes to the long lane.
_MAX_SHORT_COST = 8000
# Each text costs this much on top of its characters.
_COST_PER_TEXT = 50
# Explaining a text costs so many times as much as predicting for it.
_EXPLAINING_COST_FACTOR = 8
# The long lane's queue is this share of the short lane's.
_LONG_QUEUE_SHARE = 0.25

_SCORE_FUNCTIONS: dict[ScoreFunction, Callable[[Tensor], Tensor]] = {
    "softmax": lambda logits: logits.softmax(dim=1),
    "sigmoid": torch.sigmoid,
    "none": lambda logits: logits,
}


class LabelScore(TypedDict):
    """One label's score for one text. Where labels have thresholds, `predicted` says whether it passes its own."""

    label: str
    score: float
    predicted: NotRequired[bool]


class Classified(NamedTuple):
    """The answer for one text."""

    ranking: list[LabelScore]  # the best first
    marks: ReviewMarks | None  # only where review is asked for


class Explained(NamedTuple):
    """The explanation of one text."""

    explanation: Explanation
    marks: ReviewMarks | None  # only where review is asked for


class Predicted(NamedTuple):
    """The record that `Predictor.predict` gives one text."""

    prediction: Prediction
    marks: ReviewMarks | None  # only where review is asked for


class Answers(NamedTuple, Generic[Result]):
    """All that one request gets."""

    results: list[Result]  # one for each text
    truncated: int  # the number of texts that the model did not read whole


@dataclass(frozen=True)
class _Classifying:
    """The action that classifies a batch. Requests share a batch only if all these fields are equal."""

    function: ScoreFunction | None  # without one, the scores are those of `Predictor.predict`
    review: ReviewOptions
    fast: bool
    desk: ReviewDesk

    def __call__(self, predictor: Predictor, texts: list[TextOrPair]) -> list[Classified]:
        config = predictor.model.config
        reviewed = []
        marks: list[ReviewMarks | None] = [None] * len(texts)
        if self.review.given():
            reviewed = self.desk.predict(predictor, texts, self.review, self.fast)
            marks = [one.marks for one in reviewed]

        if reviewed and self.function is None:
            entries = [_entries_of_prediction(one.prediction, config) for one in reviewed]
        else:
            # A prediction has no logits, so other scores than its own take a pass of their own.
            entries = _entries_of_logits(predictor.logits(texts, fast=self.fast), self.function, config)

        return list(map(Classified, map(_best_first, entries), marks))


class Service:
    """Runs a model for many requests at once. Long requests have a lane of their own, so they hold up no short one.

    Attributes:
        checksum: The model's `Predictor.checksum`.
        token_limit: The most tokens of a text that the model reads, or None if it reads any number.
        has_novelty: Whether the model can say how novel a text is.
    """

    def __init__(self, predictor: Predictor, settings: ServerSettings, on_batch: Callable[[int], None]) -> None:
        self.settings = settings
        self.config = predictor.model.config
        self.task = Task.of(self.config)
        self.checksum = predictor.checksum
        self.has_novelty = _has_novelty(predictor)
        self._desk = ReviewDesk()
        limit = Featurizer(predictor.tokenizer, self.config).limit
        self.token_limit = limit if limit < LARGE_INTEGER else None
        long_queue = math.ceil(settings.max_queue * _LONG_QUEUE_SHARE)
        self.lanes = {
            "short": Lane(predictor, settings.max_queue, on_batch),
            "long": Lane(predictor, long_queue, on_batch),
            # Only its text shows how long a document is, so it is read before it joins one of the other lanes.
            "reading": Lane(predictor, long_queue, on_batch=lambda _size: None),
        }

    async def classify(
        self, texts: list[TextOrPair], truncation: Truncation, function: ScoreFunction | None, review: ReviewOptions
    ) -> Answers[Classified]:
        """Returns each text's labels and scores."""
        action = _Classifying(function, review, self.settings.fast, self._desk)
        return await self._run_truncating(action, texts, truncation)

    async def predict(self, texts: list[TextOrPair], review: ReviewOptions) -> Answers[Predicted]:
        """Returns each text's record, which also says what path it took."""
        fast = self.settings.fast

        def predict_batch(predictor: Predictor, batch: list[TextOrPair]) -> list[Predicted]:
            if review.given():
                return [Predicted(*one) for one in self._desk.predict(predictor, batch, review, fast)]
            return [Predicted(prediction, None) for prediction in predictor.predict(batch, fast=fast)]

        return await self._run_truncating(predict_batch, texts, Truncation())

    async def embed(self, texts: list[TextOrPair], dimensions: int | None, normalize: bool) -> NDArray[np.float32]:
        """Returns the vectors [texts, width] of the whole texts, first cut to any `dimensions` and then normalised."""
        vectors = np.stack(await self._run(_embed_batch, texts))
        width = vectors.shape[1]
        if dimensions is not None and dimensions > width:
            raise GraphpoolError(f"This model's vectors have {width:,} dimensions. Ask for at most that many.")
        vectors = vectors[:, :dimensions]
        if normalize:
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors

    async def explain(
        self,
        texts: list[TextOrPair],
        truncation: Truncation,
        review: ReviewOptions,
        label: str | None = None,
        spans: SpanKind | None = None,
    ) -> Answers[Explained]:
        """Returns an explanation of each text. `label` and `spans` are as in `Predictor.explain`."""

        def explain_batch(predictor: Predictor, batch: list[TextOrPair]) -> list[Explained]:
            marks = self._marks_of_explained(predictor, batch, review)
            return list(map(Explained, predictor.explain(batch, label=label, spans=spans), marks))

        return await self._run_truncating(explain_batch, texts, truncation, _EXPLAINING_COST_FACTOR)

    async def read(self, upload: Upload) -> Document:
        """Returns the text of an uploaded file, with its reader's notes."""
        if self.task.pairs:
            raise GraphpoolError("This model reads pairs of texts, so it cannot classify a document.")
        # Partials are never equal, so no file waits for those behind it in a batch.
        (document,) = await self.lanes["reading"].run(partial(read_uploads), [upload], cost=len(upload.content))
        return document

    async def explain_document(self, document: Document, review: ReviewOptions) -> Answers[Explained]:
        """Returns the explanation of a document, which knows its name and its pages."""
        answers = await self.explain([[document.text]], Truncation(), review)
        explanation = answers.results[0].explanation
        explanation.name = document.name
        explanation.pages = document.pages
        return answers

    def _marks_of_explained(
        self, predictor: Predictor, texts: list[TextOrPair], review: ReviewOptions
    ) -> list[ReviewMarks | None]:
        """Returns each text's marks. An explanation never takes the fast path, so its marks must not either."""
        if not review.given():
            return [None] * len(texts)
        return [one.marks for one in self._desk.predict(predictor, texts, review, fast=False)]

    async def _run_truncating(
        self, action: Action[TextOrPair, Result], texts: list[TextOrPair], truncation: Truncation, cost_factor: int = 1
    ) -> Answers[Result]:
        """Runs an action that may not read its texts whole, and counts those that it cuts."""
        outcomes = await self._run(Truncating(action, truncation), texts, cost_factor)
        return Answers([result for result, _ in outcomes], sum(is_truncated for _, is_truncated in outcomes))

    async def _run(
        self, action: Action[TextOrPair, Result], texts: list[TextOrPair], cost_factor: int = 1
    ) -> list[Result]:
        """Checks the texts, and runs the action in the lane that suits their cost."""
        if len(texts) > MAX_TEXTS_PER_REQUEST:
            raise TooLargeError(
                f"A request holds at most {MAX_TEXTS_PER_REQUEST:,} texts, not {len(texts):,}. Send several."
            )
        # A model that a script trained does not say whether it reads pairs.
        reads_single_texts = bool(trained_columns(self.config)) and not self.task.pairs
        if reads_single_texts and any(len(parts) > 1 for parts in texts):
            raise GraphpoolError(f'The model reads single texts, and ["a", "b"] is a pair. {BATCH_HINT}')
        cost = cost_factor * sum(len(text) + _COST_PER_TEXT for parts in texts for text in parts)
        lane = self.lanes["long" if cost > _MAX_SHORT_COST else "short"]
        return await lane.run(action, texts, cost)


def _has_novelty(predictor: Predictor) -> bool:
    try:
        predictor.predict([], max_novelty=USUAL_NOVELTY)
    except GraphpoolError:
        return False
    return True


def _entries_of_logits(
    logits: Tensor, function: ScoreFunction | None, config: PreTrainedConfig
) -> list[list[LabelScore]]:
    """Returns each text's labels with their scores, from logits [texts, labels]."""
    problem_type = Task.of(config).problem_type
    scores = _SCORE_FUNCTIONS[function](logits) if function else problem_type.scores(logits)
    labels = _output_names(config)
    entries = [
        [LabelScore(label=label, score=score) for label, score in zip(labels, row, strict=True)]
        for row in scores.tolist()
    ]
    if problem_type.has_thresholds:
        for text_entries, decisions in zip(entries, decide(logits, config).bool().tolist(), strict=True):
            for entry, is_predicted in zip(text_entries, decisions, strict=True):
                entry["predicted"] = is_predicted
    return entries


def _entries_of_prediction(prediction: Prediction, config: PreTrainedConfig) -> list[LabelScore]:
    """Returns a text's labels with their scores, from its record."""
    if "scores" not in prediction:
        return [LabelScore(label=_output_names(config)[0], score=prediction["score"])]
    entries = [LabelScore(label=label, score=score) for label, score in prediction["scores"].items()]
    if "labels" in prediction:
        for entry in entries:
            entry["predicted"] = entry["label"] in prediction["labels"]
    return entries


def _output_names(config: PreTrainedConfig) -> list[str]:
    """Returns the model's labels. A regression model has none, but its config names its one output."""
    return [str(config.id2label[output]) for output in range(config.num_labels)]


def _best_first(entries: list[LabelScore]) -> list[LabelScore]:
    return sorted(entries, key=lambda entry: entry["score"], reverse=True)


def _embed_batch(predictor: Predictor, texts: list[TextOrPair]) -> list[NDArray[np.float32]]:
    """Returns each text's vector [width]."""
    return list(predictor.embed(texts))
