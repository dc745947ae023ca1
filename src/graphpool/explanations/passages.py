"""The scores of chunks, which may overlap, as passages of the text."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

from .evidence import Span

_WORD_SO_FAR = re.compile(r"(?<=\s)\S{0,40}\Z")

# A token range [start, end) and its score.
Stretch = tuple[int, int, float]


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
