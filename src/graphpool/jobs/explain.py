"""The job that explains each text's prediction, as records and as a page."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Example, Texts
from ..encoding.features import Featurizer
from ..explanations.evidence import Explanation, Picture
from ..explanations.explainer import Explainer
from ..explanations.spans import Span
from ..keywords import PathName
from ..pages.explanation_page import render_page
from ..results import ExplanationRecord
from ..runtime.messages import option
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, write_text
from ..task import Task
from ..writers.records import Output, write_records
from .blocks import compute_all_blocks
from .destination import Destination
from .job import Block, RecordJob, Schema
from .source_fields import SourceFields


def check_explain_outputs(destination: Destination, html: PathName | None) -> None:
    """Refuses a format that cannot hold explanations, and a page that may not be written."""
    output = destination.output
    is_one_file = html and isinstance(output, str | os.PathLike) and Path(output).resolve() == Path(html).resolve()
    if destination.file_format != "jsonl" or is_one_file:
        raise GraphpoolError(f"explain writes JSON Lines to {option('output')}, and the page to another file.")
    if html:
        check_output_file(Path(html), destination.may_replace_files)


class ExplainJob(RecordJob[list[Explanation]]):
    """Explains each text.

    Args:
        model: The trained model, on its back end.
        tokenizer: The model's tokenizer.
        label: The label to explain, or None for each text's most likely one.
        spans: The kind of span to score, or None for the model's usual one.
        html: The page to write, if any.

    Attributes:
        shown: The explanations that went into the page, once `write` has written it.
    """

    description = "Explaining"
    # Every text is a block of its own. One text takes many passes through the model, so it is worth saving at once.
    block_characters = 0

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        label: str | int | None,
        spans: str | None,
        html: PathName | None,
    ) -> None:
        self.featurizer = Featurizer(tokenizer, model.config)
        self.shown: list[Explanation] = []
        self._explainer = Explainer(model, self.featurizer, label, spans)
        self._task = Task.of(model.config)
        self._page = Path(html) if html else None

    def identity(self) -> tuple[object, ...]:
        return "explain", self._explainer.output, self._explainer.span_kind, self._page is not None

    def schema(self) -> Schema:
        schema = self._task.problem_type.prediction_schema(self._task.labels)
        schema |= {"explained_label": None, "spans": None}
        if self._task.problem_type.has_thresholds:
            schema["spans_by_label"] = None
        return schema

    def tokenize(self, examples: list[Example]) -> Block:
        return Block.to_explain(examples, self._explainer)

    def compute(self, block: Block) -> list[Explanation]:
        return [text.explanation for text in map(self._explainer.explain, block.examples, block.located_tokens)]

    def records(self, result: list[Explanation]) -> list[ExplanationRecord]:
        return [explanation.to_dict() for explanation in result]

    def entries(self, block: Block, result: list[Explanation], source: SourceFields) -> list[dict[str, Any]]:
        entries = [{"record": record} for record in super().entries(block, result, source)]
        if self._page:
            # The page also shows the text and the graph, which a record lacks.
            for entry, explanation in zip(entries, result, strict=True):
                entry["explanation"] = asdict(explanation)
        return entries

    def write(self, entries: Iterable[dict[str, Any]], output: Output, file_format: str, source: SourceFields) -> None:
        def records() -> Iterator[dict[str, Any]]:
            for entry in entries:
                if self._page:
                    self.shown.append(_restore_explanation(entry["explanation"]))
                yield entry["record"]

        write_records(records(), output, file_format)
        self._write_page(self.shown)

    def all_explanations(self, texts: Texts) -> list[Explanation]:
        """Runs the job without writing records. It writes the page, if there is one, and returns every explanation."""
        explanations = []
        for block in compute_all_blocks(self, texts.examples, texts.total):
            explanations.extend(block)
        self._write_page(explanations)
        return explanations

    def _write_page(self, explanations: list[Explanation]) -> None:
        if self._page and is_main_process():
            write_text(self._page, render_page(explanations))


def _restore_explanation(stored: dict[str, Any]) -> Explanation:
    """Returns the explanation that has these fields, in which JSON may have turned each tuple into a list."""
    explanation = Explanation(**stored)
    explanation.spans = [Span(*span) for span in stored["spans"]]
    explanation.picture = Picture(**stored["picture"])
    explanation.picture.edges = [(first, second) for first, second in explanation.picture.edges]
    explanation.pages = [(start, number) for start, number in stored["pages"]] if stored["pages"] else ()
    if explanation.spans_by_label is not None:
        for label, spans in explanation.spans_by_label.items():
            explanation.spans_by_label[label] = [Span(*span) for span in spans]
    return explanation
