"""Finds the parts of a text that decided its prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.batching import compute_logits
from ..encoding.features import Features, Featurizer, pad_batch
from ..families import family_of
from ..readers.table import listing
from ..results import Prediction
from ..runtime.messages import option
from ..task import Task, to_records
from .chunk_reading import ChunkReader
from .evidence import Explanation, Picture
from .spans import Span
from .words import word_spans


class LocatedTokens(NamedTuple):
    """The tokens of one text, with the place of each in the text."""

    features: Features
    encoding: Any  # the tokenizer's Encoding, or a LongEncoding
    is_truncated: bool


class ExplainedText(NamedTuple):
    """An explanation, with the logits that it explains."""

    explanation: Explanation
    logits: Tensor  # [1, labels], on the CPU


class Explainer:
    """Explains one text after another with the same model.

    Args:
        model: The trained model, on its back end.
        featurizer: Tokenizes for the model, and counts the texts that are truncated.
        label: The name or the output number of the label to explain, or None for each text's most likely one.
        spans: The kind of span to score, or None for the usual one of the model's family.

    Attributes:
        output: The output number of `label`, if there is one.
        span_kind: The kind of span that is scored.
    """

    def __init__(
        self, model: PreTrainedModel, featurizer: Featurizer, label: str | int | None = None, spans: str | None = None
    ) -> None:
        if not featurizer.tokenizer.is_fast:
            raise GraphpoolError("This tokenizer gives no character offsets. Use the encoder's fast tokenizer.")
        self._model = model
        self._featurizer = featurizer
        self._task = Task.of(model.config)
        self._family = family_of(model.config)
        self.output = None if label is None else _output_of(label, self._task)

        kinds = self._family.span_kinds
        self.span_kind = kinds[0] if spans is None else spans
        if self.span_kind not in kinds:
            raise GraphpoolError(f"This model's spans are {' or '.join(kinds)}. Pass {option('spans', kinds[0])}.")
        self._chunk_reader: ChunkReader | None = None
        if self._family.reads_in_chunks:
            self._chunk_reader = ChunkReader(model, by_sentence=self.span_kind == "sentences")

    def tokenize(self, example: Example) -> LocatedTokens:
        """Returns the tokens of an example, as `explain` takes them."""
        truncated_before = self._featurizer.truncated
        features, encoding = self._featurizer.with_offsets(example)
        return LocatedTokens(features, encoding, is_truncated=self._featurizer.truncated > truncated_before)

    # Scoring chunks takes gradients, which a caller's inference mode would forbid.
    @torch.inference_mode(False)
    @torch.no_grad()
    def explain(self, example: Example, tokens: LocatedTokens) -> ExplainedText:
        """Returns the explanation and the logits of an example that has these tokens."""
        texts = {"text": example.text}
        if example.pair is not None:
            texts["text_pair"] = example.pair
        inputs = {name: tensor.to(self._model.device) for name, tensor in pad_batch([tokens.features], 0).items()}
        if self._chunk_reader:
            logits, spans, picture = self._chunk_reader(inputs, tokens.encoding, texts, self._evidence_measures)
        else:
            logits, spans, picture = self._score_words(inputs, tokens, texts)

        logits = logits.float().cpu()
        prediction = cast(Prediction, next(to_records(logits, self._model.config)))
        # `spans` has one list for each of these labels.
        labels = [self._label_of(output) for output in self._explained_outputs(logits)]
        spans_by_label = None
        if "labels" in prediction:
            spans_by_label = {label: spans[labels.index(label)] for label in prediction["labels"]}
        explanation = Explanation(
            example.text,
            example.pair,
            prediction,
            label=labels[0],
            spans=spans[0],
            picture=picture,
            truncated=tokens.is_truncated,
            name=None if example.id is None else str(example.id),
            spans_by_label=spans_by_label,
            pages=example.pages,
            row=example.row.number if example.row else None,
            spans_are_words=self.span_kind == "words",
        )
        return ExplainedText(explanation, logits)

    def _label_of(self, output: int) -> str | None:
        return self._task.labels[output] if self._task.labels else None

    def _explained_outputs(self, logits: Tensor) -> list[int]:
        """Returns the outputs to explain for logits [1, labels].

        The first is the one that was asked for, or else the most likely. Any others that are predicted follow it.
        """
        first = int(logits.argmax()) if self.output is None else self.output
        predicted = self._task.problem_type.outputs_over_threshold(logits.float().cpu(), self._model.config)
        return [first, *(output for output in predicted if output != first)]

    def _evidence_measures(self, logits: Tensor) -> list[Callable[[Tensor], Tensor]]:
        """Returns `_evidence` for each output that is explained where a text has these logits [1, labels]."""
        return [partial(self._evidence, output=output) for output in self._explained_outputs(logits)]

    def _evidence(self, logits: Tensor, output: int) -> Tensor:
        """Returns the evidence [texts] for one output, from logits [texts, labels]."""
        return self._task.problem_type.evidence(logits.float(), output)

    def _score_words(
        self, inputs: dict[str, Tensor], tokens: LocatedTokens, texts: dict[str, str]
    ) -> tuple[Tensor, list[list[Span]], Picture]:
        """Returns the logits [1, labels], the words' spans for each explained output, and the graph."""
        requests = {"output_graphs": True} if self._family.has_graph else {}
        output = self._model(**inputs, return_dict=True, **requests)
        measures = self._evidence_measures(output.logits)

        def evidence(variants: list[Features]) -> Tensor:
            logits = compute_logits(self._model, variants)
            return torch.stack([measure(logits) for measure in measures])

        spans = word_spans(evidence, tokens.features, tokens.encoding, texts)
        picture = Picture()
        if output.get("graphs"):
            picture.tokens = _tokens_as_typed(tokens.encoding, list(texts.values()))
            picture.edges = Picture.edges_of(output.graphs[0])
        return output.logits, spans, picture


def _output_of(label: str | int, task: Task) -> int:
    """Returns the output number of a label that is given by its name or by that number."""
    if not task.problem_type.has_labels:
        raise GraphpoolError("A regression model has no labels, and its score is what is explained. Leave it out.")
    if label in task.labels:
        return task.labels.index(label)
    if label in range(len(task.labels)):
        return int(label)
    raise GraphpoolError(f"The model has no label {label!r}. Choose from {listing(task.labels, 40)}.")


def _tokens_as_typed(encoding: Any, texts: list[str]) -> list[str]:
    """Returns each token as it stands in the texts. A special token, which stands in none, keeps its own name."""
    typed = []
    for token, source, (start, end) in zip(encoding.tokens, encoding.sequence_ids, encoding.offsets, strict=True):
        if source is None:
            typed.append(token)
        else:
            typed.append(texts[source][start:end].strip())
    return typed
