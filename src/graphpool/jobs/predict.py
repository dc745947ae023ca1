"""The job that gives each text its prediction, and the further fields that the caller asks for."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..explanations.evidence import Explanation
from ..explanations.explainer import Explainer
from ..runtime.messages import option, require_counts
from ..task import Task, to_records
from ..writers.records import Output, write_records
from .job import Block, RecordJob, Schema
from .logits import LogitsJob, ModelOutputs
from .promises import ReviewOptions, ReviewRules, is_empty_text
from .source_fields import SourceFields


@dataclass(frozen=True)
class PredictOptions:
    """The options of one call of `Predictor.predict`, which documents them."""

    fast: bool = False
    top_k: int | None = None
    evidence: int | None = None
    review: ReviewOptions = field(default_factory=ReviewOptions)

    def check(self, task: Task) -> None:
        """Refuses options that do not suit each other, or a model with this task."""
        if self.top_k is not None:
            require_counts(top_k=self.top_k)
        if self.evidence is not None:
            require_counts(evidence=self.evidence)
        if self.fast and self.evidence:
            raise GraphpoolError(
                f"{option('evidence')} runs the encoder on every text. Leave {option('fast', True)} out."
            )
        if self.top_k is not None and not task.labels:
            raise GraphpoolError(f"A regression model has no labels. Leave {option('top_k')} out.")


class PredictedBlock(NamedTuple):
    """All that the records of one block are made from."""

    examples: list[Example]
    outputs: ModelOutputs
    explanations: Sequence[Explanation] = ()  # only where evidence is asked for

    def is_empty(self) -> NDArray[np.bool_]:
        """Returns whether [texts] each text has nothing to read."""
        return np.array([is_empty_text(example) for example in self.examples])


class Field(ABC):
    """A field that follows the prediction in each record."""

    name: str

    @abstractmethod
    def values(self, block: PredictedBlock) -> Sequence[object]:
        """Returns the field's value for each text of the block."""


class PathField(Field):
    """Says whether an early stage answered ("fast"), or the whole model on the whole text ("full")."""

    name = "path"

    def values(self, block: PredictedBlock) -> list[str]:
        assert block.outputs.is_fast is not None
        return ["fast" if is_fast else "full" for is_fast in block.outputs.is_fast.tolist()]


class NoveltyField(Field):
    """Gives the share of the held-out texts that were more like the training texts than this one is."""

    name = "novelty"

    def values(self, block: PredictedBlock) -> list[float]:
        assert block.outputs.novelty is not None
        return np.where(block.is_empty(), 1.0, block.outputs.novelty.numpy()).tolist()


class ReviewField(Field):
    """Marks the predictions that a person should check, so that the promises hold for the others."""

    name = "review"

    def __init__(self, rules: ReviewRules) -> None:
        self._rules = rules

    def values(self, block: PredictedBlock) -> list[bool]:
        return self._rules.needs_review(block.outputs.logits, block.outputs.novelty, block.is_empty()).tolist()


class EvidenceField(Field):
    """Quotes the spans that most support each prediction."""

    name = "evidence"

    def __init__(self, count: int) -> None:
        self._count = count

    def values(self, block: PredictedBlock) -> Sequence[object]:
        return [explanation.quotations(self._count) for explanation in block.explanations]


class PredictJob(RecordJob[PredictedBlock]):
    """Predicts for each text.

    Args:
        model: The trained model.
        runner: Returns the model on its back end.
        tokenizer: The model's tokenizer.
        options: The call's options, already checked.
        rules: What marks an answer for review, if the options ask for that.
    """

    description = "Predicting"

    def __init__(
        self,
        model: PreTrainedModel,
        runner: Callable[[], PreTrainedModel],
        tokenizer: PreTrainedTokenizerBase,
        options: PredictOptions,
        rules: ReviewRules | None,
    ) -> None:
        self._config = model.config
        self._options = options
        self._rules = rules
        self._novelty = rules.novelty if rules else {}
        self._logits_job = LogitsJob(model, runner, tokenizer, options.fast, self._novelty)
        self.featurizer = self._logits_job.featurizer
        self.block_characters = self._logits_job.block_characters

        self._explainer: Explainer | None = None
        self._fields: list[Field] = []
        if options.fast:
            self._fields.append(PathField())
        if self._novelty:
            self._fields.append(NoveltyField())
        if rules is not None:
            self._fields.append(ReviewField(rules))
        if options.evidence:
            self._fields.append(EvidenceField(options.evidence))
            self._explainer = Explainer(runner(), self.featurizer)

    def identity(self) -> tuple[object, ...]:
        options = self._options
        identity = ("predict", options.fast, options.top_k, options.evidence, options.review.min_accuracy)
        if self._rules is None or not self._novelty:
            return (*identity, *sorted(options.review.recalls().items()))
        return (*identity, self._rules.max_novelty, *sorted(options.review.recalls().items()))

    def schema(self) -> Schema:
        task = Task.of(self._config)
        schema = task.problem_type.prediction_schema(task.labels)
        if self._options.top_k:
            # A table has columns for each rank, so only the number of labels matters.
            schema["scores"] = dict.fromkeys(list(schema["scores"])[: self._options.top_k])
        return schema | {extra.name: None for extra in self._fields}

    def tokenize(self, examples: list[Example]) -> Block:
        if self._explainer is None:
            return super().tokenize(examples)
        return Block.to_explain(examples, self._explainer)

    def compute(self, block: Block) -> PredictedBlock:
        if self._explainer is None:
            return PredictedBlock(block.examples, self._logits_job.compute(block))
        # Explaining a text computes its logits too.
        explained = list(map(self._explainer.explain, block.examples, block.located_tokens))
        logits = torch.cat([text.logits for text in explained])
        novelty = self._logits_job.compute(block).novelty if self._novelty else None
        outputs = ModelOutputs(logits, novelty=novelty)
        return PredictedBlock(block.examples, outputs, [text.explanation for text in explained])

    def records(self, result: PredictedBlock) -> Iterator[dict[str, Any]]:
        top_k = self._options.top_k
        further = {extra.name: extra.values(result) for extra in self._fields}
        for index, record in enumerate(to_records(result.outputs.logits, self._config)):
            if top_k:
                record["scores"] = dict(heapq.nlargest(top_k, record["scores"].items(), key=itemgetter(1)))
            for name, values in further.items():
                record[name] = values[index]
            yield record

    def entries(self, block: Block, result: PredictedBlock, source: SourceFields) -> list[dict[str, Any]]:
        entries = super().entries(block, result, source)
        if self._rules is not None:
            # A document that cannot be read has no result, and a person has to look at it too.
            for entry in entries:
                entry.setdefault(ReviewField.name, True)
        return entries

    def watch(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        if self._rules is None or not self._novelty:
            return entries
        return self._rules.watch_for_moved_data(entries)

    def write(self, entries: Iterable[dict[str, Any]], output: Output, file_format: str, source: SourceFields) -> None:
        write_records(entries, output, file_format, like=source.schema, ranked=bool(self._options.top_k))
