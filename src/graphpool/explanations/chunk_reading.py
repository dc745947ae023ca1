"""HiPool's evidence: each chunk's share, and from that each sentence's."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..modeling.chunking import count_chunks
from ..task import Task
from .evidence import Picture
from .gradients import average_document, mean_gradient
from .passages import disjoint_stretches, to_spans
from .sentence_scores import SentenceScorer
from .sentences import split_sentences
from .spans import Span

# With more chunks than this, arcs between them would merge into a blot.
_MOST_CHUNKS_WITH_ARCS = 64
# A measure maps logits [batch, labels] to the number [batch] that an explanation divides up.
Measure = Callable[[Tensor], Tensor]


class ChunkReader:
    """Scores the chunks of a text by integrated gradients, and turns those scores into spans."""

    def __init__(self, model: PreTrainedModel, by_sentence: bool) -> None:
        self._model = model
        self._config = model.config
        self._by_sentence = by_sentence
        self._blend = model.config.blend_shape
        # It is found by its method, as the model may be wrapped by PEFT or come from a checkpoint's own code.
        self._hipool: Any = next(module for module in model.modules() if hasattr(type(module), "encode_chunks"))

    def __call__(
        self,
        inputs: dict[str, Tensor],
        encoding: Any,
        texts: dict[str, str],
        measures_for: Callable[[Tensor], list[Measure]],
    ) -> tuple[Tensor, list[list[Span]], Picture]:
        """Returns the logits [1, labels], the spans for each measure that is wanted for those logits, and the graph."""
        content_end = len(encoding) - len(self._config.chunk_suffix_ids or ())
        chunk_ranges = self._chunk_ranges(content_end)
        read = range(chunk_ranges[0].start, chunk_ranges[-1].stop)
        sentences = _sentences(encoding, texts, read, is_cut=read.stop < content_end) if self._by_sentence else {}
        scorer = SentenceScorer(self._hipool, inputs, read, list(sentences)) if sentences else None
        chunks = scorer.encode() if scorer else self._hipool.encode_chunks(**inputs)[0][0]
        has_arcs = len(chunk_ranges) <= _MOST_CHUNKS_WITH_ARCS
        output = self._model(chunk_vectors=chunks[None], output_graphs=has_arcs, return_dict=True)

        measures = measures_for(output.logits)
        start = self._neutral_document(chunks, chunk_ranges)
        gradients = torch.stack([self._mean_gradient(measure, chunks, start) for measure in measures])
        chunk_scores = (gradients * (chunks.float() - start.float())).sum(dim=2).tolist()
        if scorer:
            scores = scorer.scores(gradients, chunks, start)
            if not self._blend and Task.of(self._config).labels:
                # A fine-tuned model has never seen an empty text, and may say anything of one. So the scores are
                # made to add up to the measure's distance from logits of zero, at which all labels are equally likely.
                totals = torch.stack([measure(output.logits) - measure(0 * output.logits) for measure in measures])
                scores += (totals - scores.sum(dim=1, keepdim=True)) * scorer.token_shares
            spans = [_with_scores(sentences.values(), row) for row in scores.tolist()]
        else:
            spans = [_passages(chunk_ranges, row, encoding, texts) for row in chunk_scores]
        return output.logits, spans, self._picture(chunk_scores[0], output.graphs)

    def _chunk_ranges(self, content_end: int) -> list[range]:
        """Returns the positions of each chunk's tokens, in a text whose special tokens follow `content_end`."""
        config = self._config
        content_start = len(config.chunk_prefix_ids or ())
        count = int(count_chunks(torch.tensor(content_end - content_start), config))
        starts = [content_start + number * config.chunk_stride for number in range(count)]
        return [range(start, min(start + config.chunk_capacity, content_end)) for start in starts]

    def _neutral_document(self, chunks: Tensor, chunk_ranges: list[range]) -> Tensor:
        """Returns the chunks [n, dim] from which the gradients are integrated."""
        if not self._blend:
            return self._empty_chunk.expand_as(chunks)
        # A token that two chunks share belongs to the first.
        borders = [chunk_ranges[0].start, *(chunk.stop for chunk in chunk_ranges)]
        token_shares = torch.tensor(borders, device=chunks.device).diff() / max(borders[-1] - borders[0], 1)
        return average_document(self._hipool.pre_classifier, chunks, token_shares)

    @cached_property
    def _empty_chunk(self) -> Tensor:
        """This is the vector [dim] of a chunk with no text."""
        vectors, _ = self._hipool.encode_chunks(torch.zeros(1, 0, dtype=torch.long, device=self._model.device))
        return vectors[0, 0]

    def _mean_gradient(self, measure: Measure, chunks: Tensor, start: Tensor) -> Tensor:
        def evidence(documents: Tensor) -> Tensor:
            return measure(self._model(chunk_vectors=documents, return_dict=True).logits)

        return mean_gradient(evidence, chunks, start)

    def _picture(self, chunk_scores: list[float], graphs: tuple[Tensor, ...] | None) -> Picture:
        config = self._config
        level_sizes = []
        if config.hierarchy == "hipool" and (not self._blend or self._blend.node_layers):
            levels = range(1, config.num_graph_layers + 1)
            level_sizes = [math.ceil(len(chunk_scores) / config.pool_stride**level) for level in levels]
        edges = Picture.edges_of(graphs[0]) if graphs else []
        return Picture(chunk_scores=chunk_scores, edges=edges, level_sizes=level_sizes, pool_stride=config.pool_stride)


def _with_scores(sentences: Iterable[Span], scores: list[float]) -> list[Span]:
    return [sentence._replace(score=score) for sentence, score in zip(sentences, scores, strict=True)]


def _passages(chunk_ranges: list[range], scores: list[float], encoding: Any, texts: dict[str, str]) -> list[Span]:
    """Returns spans that do not overlap, from the scores of chunks that may."""
    scored_chunks = [(chunk.start, chunk.stop, score) for chunk, score in zip(chunk_ranges, scores, strict=True)]
    return to_spans(disjoint_stretches(scored_chunks), encoding.offsets, encoding.sequence_ids, texts)


def _sentences(encoding: Any, texts: dict[str, str], read: range, is_cut: bool) -> dict[int, Span]:
    """Returns the sentences by their first token among those `read`. One without a token joins its neighbour."""
    offsets = encoding.offsets
    sources = encoding.sequence_ids
    sentences: dict[int, Span] = {}
    for source, (part, text) in enumerate(texts.items()):
        tokens = [token for token in read if sources[token] == source]
        if not tokens:
            continue
        # A token is placed by its end, as it may begin with the space before it.
        token_ends = [offsets[token][1] for token in tokens]
        if is_cut and tokens[-1] == read[-1]:
            text = text[: token_ends[-1]]
        for start, end in split_sentences(text):
            if sentences and token_ends[-1] <= start:
                first_token = next(reversed(sentences))
            else:
                first_token = tokens[min(bisect_right(token_ends, start), len(tokens) - 1)]
            sentences[first_token] = sentences.get(first_token, Span(start, end, 0.0, part))._replace(end=end)
    return sentences
