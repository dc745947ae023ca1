"""HiPool's evidence: integrated gradients on the chunk vectors, turned into passages of the text."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

import torch
from torch import Tensor

from .evidence import Span

_STEPS = 16
_NODES_PER_PASS = 4096
_WORD_SO_FAR = re.compile(r"(?<=\s)\S{0,40}\Z")

# A token range [start, end) and its score.
Stretch = tuple[int, int, float]


def integrated_gradients(evidence: Callable[[Tensor], Tensor], chunks: Tensor, blank: Tensor) -> Tensor:
    """Each chunk's share [n] of the evidence, as all chunks [n, dim] grow out of the vector of no text, blank [dim].

    A chunk is faded and never removed: removing a node would move every later one into another cluster.
    `evidence` maps documents [batch, n, dim] to [batch].
    """
    change = chunks.float() - blank.float()
    # The layers normalise their input, so most happens near the start. Steps of t^2 are densest there.
    times = (torch.arange(_STEPS, device=chunks.device) + 0.5) / _STEPS
    gradient = torch.zeros_like(change)
    for batch in times.split(max(1, _NODES_PER_PASS // len(chunks))):
        with torch.enable_grad():
            path = (blank + batch[:, None, None] ** 2 * change).to(chunks.dtype).requires_grad_()
            (slopes,) = torch.autograd.grad(evidence(path).sum(), path)
        gradient += (slopes * 2 * batch[:, None, None]).sum(dim=0) / _STEPS
    return (gradient * change).sum(dim=1)


def disjoint_stretches(chunks: Sequence[Stretch]) -> list[Stretch]:
    """Stretches that cover overlapping chunks exactly once.

    The strongest chunks that do not overlap stay whole, as their evidence may lie anywhere in them. Text between two
    of those gets the weakest score of the chunks that read it, since the stronger ones share text with a kept chunk.
    """
    top = max(range(len(chunks)), key=lambda index: chunks[index][2])
    taken = bytearray(chunks[-1][1])
    kept = []
    for index in sorted(range(len(chunks)), key=lambda index: (index != top, -abs(chunks[index][2]))):
        start, end, _ = chunks[index]
        if 1 not in taken[start:end]:
            taken[start:end] = b"\1" * (end - start)
            kept.append(index)
    kept.sort()

    stretches = [chunks[index] for index in kept]
    for left, right in pairwise([-1, *kept, len(chunks)]):
        start = chunks[left][1] if left >= 0 else chunks[0][0]
        end = chunks[right][0] if right < len(chunks) else chunks[-1][1]
        if start < end:
            readers = (score for low, high, score in chunks[left + 1 : right] if low <= (start + end) // 2 < high)
            stretches.append((start, end, min(readers, key=abs)))
    return sorted(stretches)


def to_spans(
    stretches: Sequence[Stretch],
    offsets: Sequence[tuple[int, int]],
    sources: Sequence[int | None],
    texts: dict[str, str],
) -> list[Span]:
    """Character spans that break between words. Token i stands at offsets[i] of text number sources[i]."""
    starts: list[list[tuple[int, float]]] = [[] for _ in texts]
    read_until = [0 for _ in texts]
    for first, end, score in stretches:
        for source, run in groupby(range(first, end), key=sources.__getitem__):
            if source is not None:
                tokens = list(run)
                starts[source].append((offsets[tokens[0]][0], score))
                read_until[source] = offsets[tokens[-1]][1]

    spans = []
    for source, (part, text) in enumerate(texts.items()):
        # What follows the last token up to a space, such as an accent that the tokenizer dropped, belongs to it.
        tail = re.match(r"\S{0,40}(?!\S)", text[read_until[source] : read_until[source] + 41])
        inner = [_word_start(text, start) for start, _ in starts[source][1:]]
        borders = [0, *inner, read_until[source] + (tail.end() if tail else 0)]
        for (start, end), (_, score) in zip(pairwise(borders), starts[source], strict=False):
            passage = text[start:end]
            if passage.strip():
                spans.append(Span(end - len(passage.lstrip()), start + len(passage.rstrip()), score, part))
    return spans


def _word_start(text: str, position: int) -> int:
    if text[position : position + 1].isspace():
        return position
    word = _WORD_SO_FAR.search(text, max(0, position - 41), position)
    return word.start() if word else position
