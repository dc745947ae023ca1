"""The job that gives each text its prediction, and the further fields that the caller asks for."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..evaluation.review import least_confidence
from ..explanations.evidence import Explanation
from ..explanations.explainer import Explainer
from ..runtime.messages import option, require_counts
from ..task import Task, decide, to_records
from ..writers.records import Output, write_records
from .job import Block, RecordJob, Schema
from .logits import LogitsJob, ModelOutputs
from .source_fields import SourceFields


@dataclass(frozen=True)
class PredictOptions:
    """The options of one call of `Predictor.predict`, which documents them."""

    fast: bool = False
    top_k: int | None = None
    evidence: int | None = None
    min_accuracy: float | None = None

    def check(self, task: Task, training: dict[str, Any]) -> None:
        """Refuses options that do not suit each other, or a model with this task and this record of its training."""
        if self.top_k is not None:
            require_counts(top_k=self.top_k)
        if self.evidence is not None:
            require_counts(evidence=self.evidence)
        if self.fast and self.evidence:
            raise GraphpoolError(
                f"{option('evidence')} runs the encoder on every text. Leave {option('fast', True)} out."
            )
        for name in ("top_k", "min_accuracy"):
            if getattr(self, name) is not None and not task.labels:
                raise GraphpoolError(f"A regression model has no labels. Leave {option(name)} out.")
        if self.min_accuracy is None:
            return
        if not 0 < self.min_accuracy <= 1:
            raise GraphpoolError(f"Give the accuracy as a share, as in {option('min_accuracy', 0.95)}.")
        if not training.get("held_out"):
            raise GraphpoolError(
                f"{option('min_accuracy')} needs the held-out scores that `train` stores, and this model has none. "
                "Train it again."
            )


class PredictedBlock(NamedTuple):
    """All that the records of one block are made from."""

    outputs: ModelOutputs
    explanations: Sequence[Explanation] = ()  # only where evidence is asked for


class Field(ABC):
    """A field that follows the prediction in each record."""

    name: str

    @abstractmethod
    def values(self, block: PredictedBlock) -> Sequence[object]:
        """Returns the field's value for each text of the block."""


class PathField(Field):
    """Says whether the cheap terms answered ("fast") or the whole model ("full")."""

    name = "path"

    def values(self, block: PredictedBlock) -> list[str]:
        assert block.outputs.is_fast is not None
        return ["fast" if is_fast else "full" for is_fast in block.outputs.is_fast.tolist()]


class ReviewField(Field):
    """Marks the predictions that a person should check, so that the others reach an accuracy."""

    name = "review"

    def __init__(self, config: PreTrainedConfig, held_out: dict[str, Any], fast: bool, min_accuracy: float) -> None:
        curve = held_out["full"]
        if fast and held_out.get("fast"):
            curve = held_out["fast"]
        self._config = config
        self._least_confidence = least_confidence(curve, min_accuracy)

    def values(self, block: PredictedBlock) -> list[bool]:
        logits = block.outputs.logits
        confidences = Task.of(self._config).problem_type.confidences(logits, decide(logits, self._config))
        return (confidences < self._least_confidence).tolist()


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
        training: The record of the model's training.
        options: The call's options, already checked.
    """

    description = "Predicting"

    def __init__(
        self,
        model: PreTrainedModel,
        runner: Callable[[], PreTrainedModel],
        tokenizer: PreTrainedTokenizerBase,
        training: dict[str, Any],
        options: PredictOptions,
    ) -> None:
        self._config = model.config
        self._options = options
        self._logits_job = LogitsJob(model, runner, tokenizer, options.fast)
        self.featurizer = self._logits_job.featurizer
        self.block_characters = self._logits_job.block_characters

        self._explainer: Explainer | None = None
        self._fields: list[Field] = []
        if options.fast:
            self._fields.append(PathField())
        if options.min_accuracy is not None:
            self._fields.append(ReviewField(model.config, training["held_out"], options.fast, options.min_accuracy))
        if options.evidence:
            self._fields.append(EvidenceField(options.evidence))
            self._explainer = Explainer(runner(), self.featurizer)

    def identity(self) -> tuple[object, ...]:
        options = self._options
        return "predict", options.fast, options.top_k, options.evidence, options.min_accuracy

    def schema(self) -> Schema:
        task = Task.of(self._config)
        schema = task.problem_type.prediction_schema(task.labels)
        if self._options.top_k:
            # A table has columns for each rank, so only the number of labels matters.
            schema["scores"] = dict.fromkeys(list(schema["scores"])[: self._options.top_k])
        return schema | {field.name: None for field in self._fields}

    def tokenize(self, examples: list[Example]) -> Block:
        if self._explainer is None:
            return super().tokenize(examples)
        return Block.to_explain(examples, self._explainer)

    def compute(self, block: Block) -> PredictedBlock:
        if self._explainer is None:
            return PredictedBlock(self._logits_job.compute(block))
        # Explaining a text computes its logits too.
        explained = list(map(self._explainer.explain, block.examples, block.located_tokens))
        logits = torch.cat([text.logits for text in explained])
        return PredictedBlock(ModelOutputs(logits), [text.explanation for text in explained])

    def records(self, result: PredictedBlock) -> Iterator[dict[str, Any]]:
        top_k = self._options.top_k
        further = {field.name: field.values(result) for field in self._fields}
        for index, record in enumerate(to_records(result.outputs.logits, self._config)):
            if top_k:
                record["scores"] = dict(heapq.nlargest(top_k, record["scores"].items(), key=itemgetter(1)))
            for name, values in further.items():
                record[name] = values[index]
            yield record

    def write(self, entries: Iterable[dict[str, Any]], output: Output, file_format: str, source: SourceFields) -> None:
        write_records(entries, output, file_format, like=source.schema, ranked=bool(self._options.top_k))
