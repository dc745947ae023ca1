"""Which parts of a text decided its prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.batching import compute_logits
from ..encoding.features import Features, Featurizer, pad_batch
from ..readers.table import listing
from ..runtime.messages import option
from ..task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task, decide, to_records
from .chunk_reading import ChunkReader
from .evidence import Explanation, Picture, Span
from .words import word_spans


class Explainer:
    """Explains one text after another with the same model."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        label: str | int | None = None,
        spans: str | None = None,
    ) -> None:
        self._model, self._task = model, Task.of(model.config)
        self.featurizer = Featurizer(tokenizer, model.config)
        if not tokenizer.is_fast:
            raise GraphpoolError("This tokenizer gives no character offsets. Use the encoder's fast tokenizer.")
        if label is not None and self._task.problem_type is REGRESSION:
            raise GraphpoolError("A regression model has no labels, and its score is what is explained. Leave it out.")
        if label is not None and label not in (*self._task.labels, *range(len(self._task.labels))):
            raise GraphpoolError(f"The model has no label {label!r}. Choose from {listing(self._task.labels, 40)}.")
        kinds = ("sentences", "chunks") if model.config.model_type == "hipool" else ("words",)
        if spans not in (None, *kinds):
            raise GraphpoolError(f"This model's spans are {' or '.join(kinds)}. Pass {option('spans', kinds[0])}.")
        self._output = self._task.labels.index(label) if isinstance(label, str) else label
        self._chunks = ChunkReader(model, by_sentence=spans != "chunks") if "chunks" in kinds else None

    def __call__(self, example: Example) -> Explanation:
        return self.with_logits(example)[0]

    @torch.inference_mode(False)
    @torch.no_grad()
    def with_logits(self, example: Example) -> tuple[Explanation, Tensor]:
        """Also the logits [1, labels], on the CPU."""
        truncated_before = self.featurizer.truncated
        features, encoding = self.featurizer.with_offsets(example)
        texts = {"text": example.text} | ({} if example.pair is None else {"text_pair": example.pair})
        inputs = {name: tensor.to(self._model.device) for name, tensor in pad_batch([features], 0).items()}
        if self._chunks:
            logits, spans, picture = self._chunks(inputs, encoding, texts, self._aim)
        else:
            logits, spans, picture = self._read_tokens(inputs, features, encoding, texts)
        logits = logits.float().cpu()
        prediction = next(to_records(logits, self._model.config))
        names = [self._task.labels[output] if self._task.labels else None for output in self._explained(logits)]
        by_label = {name: spans[names.index(name)] for name in prediction.get("labels", ())}
        explanation = Explanation(
            example.text,
            example.pair,
            prediction,
            label=names[0],
            spans=spans[0],
            picture=picture,
            truncated=self.featurizer.truncated > truncated_before,
            name=None if example.id is None else str(example.id),
            spans_by_label=by_label if "labels" in prediction else None,
            pages=example.pages,
        )
        return explanation, logits

    def _explained(self, logits: Tensor) -> list[int]:
        """The label that was asked for, or else the most likely; then any other that multi-label predicts."""
        outputs = [int(logits.argmax()) if self._output is None else self._output]
        if self._task.problem_type is MULTI_LABEL:
            outputs += decide(logits.float().cpu(), self._model.config)[0].nonzero().flatten().tolist()
        return list(dict.fromkeys(outputs))

    def _aim(self, logits: Tensor) -> list[Callable[[Tensor], Tensor]]:
        return [partial(self._evidence, output=output) for output in self._explained(logits)]

    def _evidence(self, logits: Tensor, output: int) -> Tensor:
        """The log-odds of one output, or the regression score: [texts], from logits [texts, labels]."""
        logits = logits.float()
        if self._task.problem_type is not SINGLE_LABEL:
            return logits[:, output]
        return logits[:, output] - torch.cat([logits[:, :output], logits[:, output + 1 :]], dim=1).logsumexp(dim=1)

    def _read_tokens(
        self, inputs: dict[str, Tensor], features: Features, encoding: Any, texts: dict[str, str]
    ) -> tuple[Tensor, list[list[Span]], Picture]:
        has_graph = self._model.config.model_type == "vispool"
        output = self._model(**inputs, return_dict=True, **({"output_graphs": True} if has_graph else {}))

        def evidence(variants: list[Features]) -> Tensor:
            logits = compute_logits(self._model, variants)
            return torch.stack([measure(logits) for measure in self._aim(output.logits)])

        spans = word_spans(evidence, features, encoding, texts)
        if not output.get("graphs"):
            return output.logits, spans, Picture()
        strings = list(texts.values())
        tokens = [
            token if source is None else strings[source][start:end].strip()
            for token, source, (start, end) in zip(
                encoding.tokens, encoding.sequence_ids, encoding.offsets, strict=True
            )
        ]
        return output.logits, spans, Picture(tokens=tokens, edges=Picture.edges_of(output.graphs[0]))
