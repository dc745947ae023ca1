"""What the server does with a request, apart from HTTP."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.features import Featurizer
from ..explanations.evidence import Explanation
from ..predictor import Predictor
from ..readers.formats import DOCUMENT_EXTENSIONS
from ..task import Task, decide, trained_columns
from .bodies import ScoreFunction, SpanKind, TextOrPair
from .errors import TooLargeError
from .lanes import Action, Lane, Result
from .settings import MAX_TEXTS_PER_REQUEST, ServerSettings

# Costs are counted in characters to predict for. A request that costs more than this goes to the long lane.
_MAX_SHORT_COST = 8000
# Each text costs this much on top of its characters.
_COST_PER_TEXT = 50
# Explaining a text costs so many times as much as predicting for it.
_EXPLAINING_COST_FACTOR = 8
# The long lane's queue is this share of the short lane's.
_LONG_QUEUE_SHARE = 0.25
_MAX_TOKENS_PER_CHARACTER = 4

_SCORE_FUNCTIONS: dict[ScoreFunction, Callable[[Tensor], Tensor]] = {
    "softmax": lambda logits: logits.softmax(dim=1),
    "sigmoid": torch.sigmoid,
    "none": lambda logits: logits,
}


class Classification(NamedTuple):
    """The model's outputs for the texts of one request."""

    logits: Tensor  # [texts, labels]
    truncated_texts: int  # how many of them the model did not read to their end


class LabelScore(TypedDict):
    """One label's score for one text. Where labels have thresholds, `predicted` says whether it passes its own."""

    label: str
    score: float
    predicted: NotRequired[bool]


class Service:
    """Runs a model for many requests at once. Long requests have a lane of their own, so they hold up no short one.

    Attributes:
        token_limit: The most tokens of a text that the model reads, or None if it reads any number.
    """

    def __init__(self, predictor: Predictor, settings: ServerSettings, on_batch: Callable[[int], None]) -> None:
        self.settings = settings
        self.config = predictor.model.config
        self.task = Task.of(self.config)
        limit = Featurizer(predictor.tokenizer, self.config).limit
        self.token_limit = limit if limit < LARGE_INTEGER else None
        self.lanes = {
            "short": Lane(predictor, settings.max_queue, on_batch),
            "long": Lane(predictor, math.ceil(settings.max_queue * _LONG_QUEUE_SHARE), on_batch),
        }

    async def classify(self, texts: list[TextOrPair], truncate: bool | None) -> Classification:
        """Returns the texts' logits. If `truncate` is False, it refuses a text that the model does not read whole."""
        results = await self._run(self._classify_batch, texts)
        truncated_texts = sum(is_truncated for _, is_truncated in results)
        if truncate is False and truncated_texts:
            raise TooLargeError("A text is longer than this model reads. Shorten it, or set truncate to true.")
        return Classification(torch.stack([logits for logits, _ in results]), truncated_texts)

    def rank_labels(self, logits: Tensor, function: ScoreFunction | None) -> list[list[LabelScore]]:
        """Returns each text's labels, the best first, from logits [texts, labels].

        Without a `function`, the scores are those of `Predictor.predict`.
        """
        problem_type = self.task.problem_type
        scores = _SCORE_FUNCTIONS[function](logits) if function else problem_type.scores(logits)
        # A regression model has no labels, but its config names its one output.
        labels = self.task.labels or [str(name) for name in self.config.id2label.values()]
        rankings = [
            [LabelScore(label=label, score=score) for label, score in zip(labels, row, strict=True)]
            for row in scores.tolist()
        ]
        if problem_type.has_thresholds:
            for ranking, marks in zip(rankings, decide(logits, self.config).bool().tolist(), strict=True):
                for entry, mark in zip(ranking, marks, strict=True):
                    entry["predicted"] = mark
        return [sorted(ranking, key=lambda entry: entry["score"], reverse=True) for ranking in rankings]

    async def embed(self, texts: list[TextOrPair], normalize: bool) -> NDArray[np.float32]:
        """Returns vectors [texts, width], which have the length 1 if `normalize` is set."""
        vectors = np.stack(await self._run(_embed_batch, texts))
        if normalize:
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors

    async def explain(self, texts: list[TextOrPair], label: str | None, spans: SpanKind | None) -> list[Explanation]:
        """Returns an explanation of each text. `label` and `spans` are as in `Predictor.explain`."""

        def explain_batch(predictor: Predictor, batch: list[TextOrPair]) -> list[Explanation]:
            return predictor.explain(batch, label=label, spans=spans)

        return await self._run(explain_batch, texts, _EXPLAINING_COST_FACTOR)

    async def explain_document(self, name: str, content: bytes) -> Explanation:
        """Returns an explanation of an uploaded file."""
        suffix = Path(name).suffix.casefold()
        if suffix not in DOCUMENT_EXTENSIONS:
            raise GraphpoolError(f"A document's name must end in one of {', '.join(sorted(DOCUMENT_EXTENSIONS))}.")

        def explain_upload(predictor: Predictor, _names: list[str]) -> list[Explanation]:
            with tempfile.TemporaryDirectory(prefix="graphpool-") as folder:
                path = Path(folder) / f"document{suffix}"
                path.write_bytes(content)
                try:
                    return predictor.explain([path])
                except GraphpoolError as error:
                    # The last line has the cause. The client knows the file by its own name, not by the server's path.
                    _, _, cause = str(error).rpartition("\n")
                    raise GraphpoolError(cause.strip().replace(str(path), name)) from None

        (explanation,) = await self.lanes["long"].run(explain_upload, [name], cost=len(content))
        explanation.name = name
        return explanation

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
            raise GraphpoolError('The model reads single texts, and ["a", "b"] is a pair. A batch is [["a"], ["b"]].')
        cost = cost_factor * sum(len(text) + _COST_PER_TEXT for parts in texts for text in parts)
        lane = self.lanes["long" if cost > _MAX_SHORT_COST else "short"]
        return await lane.run(action, texts, cost)

    def _classify_batch(self, predictor: Predictor, texts: list[TextOrPair]) -> list[tuple[Tensor, bool]]:
        """Returns each text's logits [labels], and whether it was truncated."""
        logits = predictor.logits(texts, fast=self.settings.fast)
        featurizer = Featurizer(predictor.tokenizer, self.config)
        return [(row, _is_truncated(parts, featurizer)) for row, parts in zip(logits, texts, strict=True)]


def _embed_batch(predictor: Predictor, texts: list[TextOrPair]) -> list[NDArray[np.float32]]:
    """Returns each text's vector [width]."""
    return list(predictor.embed(texts))


def _is_truncated(parts: TextOrPair, featurizer: Featurizer) -> bool:
    """Returns whether the model stops before the end of a text or a pair. Only a long one is tokenized to find out."""
    # Two more characters for each part leave room for the special tokens.
    most_tokens = _MAX_TOKENS_PER_CHARACTER * sum(len(part) + 2 for part in parts)
    if most_tokens <= featurizer.limit:
        return False
    truncated_before = featurizer.truncated
    pair = parts[1] if len(parts) > 1 else None
    featurizer([Example("", parts[0], pair)])
    return featurizer.truncated > truncated_before
