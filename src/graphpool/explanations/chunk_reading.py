"""HiPool's evidence: each chunk's share, and from that each sentence's."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..modeling.chunking import count_chunks
from ..task import Task
from .evidence import Picture, Span
from .gradients import average_document, mean_gradient
from .passages import disjoint_stretches, to_spans
from .sentence_scores import SentenceScorer
from .sentences import split_sentences

# With more chunks than this, arcs between them would merge into a blot.
_MOST_CHUNKS_WITH_ARCS = 64


class ChunkReader:
    def __init__(self, model: PreTrainedModel, by_sentence: bool) -> None:
        self._model, self._config, self._by_sentence = model, model.config, by_sentence
        # By method, as the model may be wrapped by PEFT or come from a checkpoint's own code.
        self._hipool: Any = next(module for module in model.modules() if hasattr(type(module), "encode_chunks"))
        self._shape = getattr(model.config, "blend_shape", None)

    @cached_property
    def _blank(self) -> Tensor:
        """The vector [dim] of a chunk with no text."""
        return self._hipool.encode_chunks(torch.zeros(1, 0, dtype=torch.long, device=self._model.device))[0][0, 0]

    def __call__(
        self,
        inputs: dict[str, Tensor],
        encoding: Any,
        texts: dict[str, str],
        aim: Callable[[Tensor], list[Callable[[Tensor], Tensor]]],
    ) -> tuple[Tensor, list[list[Span]], Picture]:
        """The logits [1, labels], the spans for each measure of evidence that `aim` gives for those, and the graph."""
        config = self._config
        first, last = len(config.chunk_prefix_ids or ()), len(encoding) - len(config.chunk_suffix_ids or ())
        count = int(count_chunks(torch.tensor(last - first), config))
        firsts = range(first, first + count * config.chunk_stride, config.chunk_stride)
        ends = [min(one + config.chunk_capacity, last) for one in firsts]
        read = range(first, ends[-1])
        sentences = _sentences(encoding, texts, read, is_cut=read.stop < last) if self._by_sentence else {}
        scorer = SentenceScorer(self._hipool, inputs, read, list(sentences)) if sentences else None
        chunks = scorer.encode() if scorer else self._hipool.encode_chunks(**inputs)[0][0]
        has_arcs = count <= _MOST_CHUNKS_WITH_ARCS
        output = self._model(chunk_vectors=chunks[None], output_graphs=has_arcs, return_dict=True)

        if self._shape:
            owned = torch.tensor([first, *ends], device=chunks.device).diff() / max(ends[-1] - first, 1)
            start = average_document(self._hipool.pre_classifier, chunks, owned)
        else:
            start = self._blank.expand_as(chunks)

        def slopes(evidence: Callable[[Tensor], Tensor]) -> Tensor:
            return mean_gradient(
                lambda path: evidence(self._model(chunk_vectors=path, return_dict=True).logits), chunks, start
            )

        measures = aim(output.logits)
        gradients = torch.stack(list(map(slopes, measures)))
        chunk_scores = (gradients * (chunks.float() - start.float())).sum(dim=2).tolist()
        if scorer:
            scores = scorer.scores(gradients, chunks, start)
            if not self._shape and Task.of(config).labels:
                # A model has never seen an empty text, and may say anything of one. So count from even odds.
                totals = torch.stack([one(output.logits) - one(0 * output.logits) for one in measures])
                scores += (totals - scores.sum(dim=1, keepdim=True)) * scorer.token_shares
            rows = scores.tolist()
            spans = [[s._replace(score=one) for s, one in zip(sentences.values(), row, strict=True)] for row in rows]
        else:
            stretches = (disjoint_stretches(list(zip(firsts, ends, row, strict=True))) for row in chunk_scores)
            spans = [to_spans(one, encoding.offsets, encoding.sequence_ids, texts) for one in stretches]

        has_levels = config.hierarchy == "hipool" and (not self._shape or self._shape.node_layers)
        levels = range(1, config.num_graph_layers + 1) if has_levels else ()
        picture = Picture(
            chunk_scores=chunk_scores[0],
            edges=Picture.edges_of(output.graphs[0]) if output.graphs else [],
            level_sizes=[-(-count // config.pool_stride**level) for level in levels],
            pool_stride=config.pool_stride,
        )
        return output.logits, spans, picture


def _sentences(encoding: Any, texts: dict[str, str], read: range, is_cut: bool) -> dict[int, Span]:
    """The sentences by their first token among those `read`. One without a token joins its neighbour."""
    offsets, sources = encoding.offsets, encoding.sequence_ids
    found: dict[int, Span] = {}
    for source, (part, text) in enumerate(texts.items()):
        tokens = [token for token in read if sources[token] == source]
        if is_cut and tokens and tokens[-1] == read[-1]:
            text = text[: offsets[tokens[-1]][1]]
        # By its end, as a token may begin with the space before it.
        token_ends = [offsets[token][1] for token in tokens]
        for start, end in split_sentences(text) if tokens else ():
            token = tokens[min(bisect_right(token_ends, start), len(tokens) - 1)]
            if found and token_ends[-1] <= start:
                token = next(reversed(found))
            found[token] = found.get(token, Span(start, end, 0.0, part))._replace(end=end)
    return found
