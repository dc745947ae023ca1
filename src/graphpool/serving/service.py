"""What the server does with a request, apart from HTTP."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.features import Featurizer
from ..explanations.evidence import Explanation
from ..predictor import Predictor
from ..readers.formats import DOCUMENT_EXTENSIONS
from ..task import MULTI_LABEL, Task, decide
from .bodies import MOST_TEXTS
from .lanes import Action, Lane

# A request that costs more, in characters to predict for, goes to the lane for long work.
_SHORT_COST, _COST_OF_EXPLAINING, _COST_OF_A_TEXT = 8000, 8, 50


class TooLargeError(Exception):
    pass


class Service:
    def __init__(self, predictor: Predictor, fast: bool, max_queue: int, on_batch: Callable[[int], None]) -> None:
        self.config, self.task, self._fast = predictor.model.config, Task.of(predictor.model.config), fast
        self.lanes = {
            "short": Lane(predictor, max_queue, on_batch),
            "long": Lane(predictor, -(-max_queue // 4), on_batch),
        }

    async def classify(self, texts: list[list[str]], truncate: bool | None) -> tuple[Tensor, int]:
        """Logits [texts, labels], and how many of the texts the model did not read to their end."""
        rows, is_cut = zip(*await self._run(self._logits, texts), strict=True)
        if truncate is False and any(is_cut):
            raise TooLargeError("A text is longer than this model reads. Shorten it, or set truncate to true.")
        return torch.stack(rows), sum(is_cut)

    def ranked(self, logits: Tensor, scores: Tensor) -> list[list[dict[str, Any]]]:
        """Each text's labels, the best first. Both are [texts, labels]."""
        labels = self.task.labels or [str(name) for name in self.config.id2label.values()]
        answers = [
            [{"label": name, "score": one} for name, one in zip(labels, row, strict=True)] for row in scores.tolist()
        ]
        if self.task.problem_type is MULTI_LABEL:
            for entries, marks in zip(answers, decide(logits, self.config).bool().tolist(), strict=True):
                for entry, mark in zip(entries, marks, strict=True):
                    entry["predicted"] = mark
        return [sorted(entries, key=lambda entry: -entry["score"]) for entries in answers]

    async def embed(self, texts: list[list[str]]) -> Sequence[Any]:
        return await self._run(Predictor.embed, texts)

    async def explain(self, texts: list[list[str]], **options: Any) -> Sequence[Explanation]:
        return await self._run(partial(Predictor.explain, **options), texts, _COST_OF_EXPLAINING)

    async def explain_document(self, name: str, content: bytes) -> Explanation:
        if (suffix := Path(name).suffix.casefold()) not in DOCUMENT_EXTENSIONS:
            raise GraphpoolError(f"A document's name must end in one of {', '.join(sorted(DOCUMENT_EXTENSIONS))}.")

        def explain(predictor: Predictor, _: list[Any]) -> list[Explanation]:
            with tempfile.TemporaryDirectory(prefix="graphpool-") as folder:
                (path := Path(folder) / f"document{suffix}").write_bytes(content)
                try:
                    return predictor.explain([path])
                except GraphpoolError as error:
                    raise GraphpoolError(str(error).rpartition("\n")[2].strip().replace(str(path), name)) from None

        (explanation,) = await self.lanes["long"].run(explain, [name], len(content))
        explanation.name = name
        return explanation

    async def _run(self, action: Action, texts: list[list[str]], factor: int = 1) -> Sequence[Any]:
        if len(texts) > MOST_TEXTS:
            raise TooLargeError(f"A request holds at most {MOST_TEXTS:,} texts, not {len(texts):,}. Send several.")
        is_single = getattr(self.config, "data_columns", None) and not self.task.pairs
        if is_single and any(len(one) > 1 for one in texts):
            raise GraphpoolError('The model reads single texts, and ["a", "b"] is a pair. A batch is [["a"], ["b"]].')
        cost = factor * sum(len(text) + _COST_OF_A_TEXT for one in texts for text in one)
        return await self.lanes["long" if cost > _SHORT_COST else "short"].run(action, texts, cost)

    def _logits(self, predictor: Predictor, texts: list[list[str]]) -> list[tuple[Tensor, bool]]:
        """Each text's logits [labels], and whether it was truncated."""
        logits, featurizer = predictor.logits(texts, fast=self._fast), Featurizer(predictor.tokenizer, self.config)

        def is_cut(parts: list[str]) -> bool:
            before = featurizer.truncated
            # A character is at most four tokens.
            if 4 * sum(len(part) + 2 for part in parts) > featurizer.limit:
                featurizer([Example("", *parts)])  # type: ignore[arg-type]
            return featurizer.truncated > before

        return list(zip(logits, map(is_cut, texts), strict=True))
