"""Which parts of a text decided its prediction."""

from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.batching import compute_logits
from ..encoding.features import Features, Featurizer, pad_batch
from ..modeling.modeling_hipool import HiPoolModel
from ..readers.table import listing
from ..task import REGRESSION, SINGLE_LABEL, Task, to_records
from .evidence import Explanation, Picture, Span
from .passages import disjoint_stretches, integrated_gradients, to_spans
from .words import word_spans

# With more chunks than this, arcs between them would merge into a blot.
_MOST_CHUNKS_WITH_ARCS = 64


class Explainer:
    """Explains one text after another with the same model."""

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, label: str | int | None = None
    ) -> None:
        self._model, self._task = model, Task.of(model.config)
        self.featurizer = Featurizer(tokenizer, model.config)
        if not tokenizer.is_fast:
            raise GraphpoolError("This tokenizer gives no character offsets. Use the encoder's fast tokenizer.")
        if label is not None and self._task.problem_type is REGRESSION:
            raise GraphpoolError("A regression model has no labels, and its score is what is explained. Leave it out.")
        if label is not None and label not in (*self._task.labels, *range(len(self._task.labels))):
            raise GraphpoolError(f"The model has no label {label!r}. Choose from {listing(self._task.labels, 40)}.")
        self._output = self._task.labels.index(label) if isinstance(label, str) else label

    @torch.inference_mode(False)
    @torch.no_grad()
    def __call__(self, example: Example) -> Explanation:
        truncated_before = self.featurizer.truncated
        features, encoding = self.featurizer.with_offsets(example)
        texts = {"text": example.text} | ({} if example.pair is None else {"text_pair": example.pair})
        read = self._read_chunks if self._model.config.model_type == "hipool" else self._read_tokens
        logits, spans, picture = read(features, encoding, texts)
        return Explanation(
            example.text,
            example.pair,
            prediction=next(to_records(logits.float().cpu(), self._model.config)),
            label=self._task.labels[self._explained(logits)] if self._task.labels else None,
            spans=spans,
            picture=picture,
            truncated=self.featurizer.truncated > truncated_before,
            name=None if example.id is None else str(example.id),
        )

    def _explained(self, logits: Tensor) -> int:
        return int(logits.argmax()) if self._output is None else self._output

    def _evidence(self, logits: Tensor, output: int) -> Tensor:
        """The log-odds of one output, or the regression score: [texts], from logits [texts, labels]."""
        logits = logits.float()
        if self._task.problem_type is not SINGLE_LABEL:
            return logits[:, output]
        return logits[:, output] - torch.cat([logits[:, :output], logits[:, output + 1 :]], dim=1).logsumexp(dim=1)

    def _inputs(self, features: Features) -> dict[str, Tensor]:
        return {name: tensor.to(self._model.device) for name, tensor in pad_batch([features], 0).items()}

    def _read_tokens(
        self, features: Features, encoding: Any, texts: dict[str, str]
    ) -> tuple[Tensor, list[Span], Picture]:
        has_graph = self._model.config.model_type == "vispool"
        output = self._model(
            **self._inputs(features), return_dict=True, **({"output_graphs": True} if has_graph else {})
        )
        explained = self._explained(output.logits)
        spans = word_spans(
            lambda variants: self._evidence(compute_logits(self._model, variants), explained), features, encoding, texts
        )
        if not output.get("graphs"):
            return output.logits, spans, Picture()
        strings = list(texts.values())
        tokens = [
            token if source is None else strings[source][start:end].strip()
            for token, source, (start, end) in zip(
                encoding.tokens, encoding.sequence_ids, encoding.offsets, strict=True
            )
        ]
        return output.logits, spans, Picture(tokens=tokens, edges=_edges(output.graphs[0]))

    @cached_property
    def _hipool(self) -> HiPoolModel:
        # By method, as the model may be wrapped by PEFT or come from a checkpoint's own code.
        return next(module for module in self._model.modules() if hasattr(type(module), "encode_chunks"))

    @cached_property
    def _blank(self) -> Tensor:
        """The vector [dim] of a chunk with no text."""
        return self._hipool.encode_chunks(torch.zeros(1, 0, dtype=torch.long, device=self._model.device))[0][0, 0]

    def _read_chunks(
        self, features: Features, encoding: Any, texts: dict[str, str]
    ) -> tuple[Tensor, list[Span], Picture]:
        config = self._model.config
        chunks = self._hipool.encode_chunks(**self._inputs(features))[0]
        count = chunks.shape[1]
        output = self._model(chunk_vectors=chunks, output_graphs=count <= _MOST_CHUNKS_WITH_ARCS, return_dict=True)
        evidence = partial(self._evidence, output=self._explained(output.logits))
        scores = integrated_gradients(
            lambda path: evidence(self._model(chunk_vectors=path, return_dict=True).logits), chunks[0], self._blank
        ).tolist()

        first, last = len(config.chunk_prefix_ids or ()), len(encoding) - len(config.chunk_suffix_ids or ())
        starts = range(first, first + count * config.chunk_stride, config.chunk_stride)
        stretches = [
            (start, min(start + config.chunk_capacity, last), score)
            for start, score in zip(starts, scores, strict=True)
        ]
        spans = to_spans(disjoint_stretches(stretches), encoding.offsets, encoding.sequence_ids, texts)

        has_graph = not config.blend_shape or config.blend_shape.node_layers
        layers = range(1, config.num_graph_layers + 1) if config.hierarchy == "hipool" and has_graph else ()
        picture = Picture(
            chunk_scores=scores,
            edges=_edges(output.graphs[0]) if output.graphs else [],
            level_sizes=[-(-count // config.pool_stride**layer) for layer in layers],
            pool_stride=config.pool_stride,
        )
        return output.logits, spans, picture


def _edges(adjacency: Tensor) -> list[tuple[int, int]]:
    """The pairs i < j that adjacency [1, n, n] joins."""
    return [(i, j) for i, j in adjacency[0].triu(1).nonzero().tolist()]
