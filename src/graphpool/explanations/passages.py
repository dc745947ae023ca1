"""Turns the scores of chunks, which may overlap, into passages of the text, which do not."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from .spans import Span

# A passage's border moves by at most this many characters to fall between two words.
_LONGEST_WORD = 40
_START_OF_WORD = re.compile(rf"(?<=\s)\S{{0,{_LONGEST_WORD}}}\Z")
_REST_OF_WORD = re.compile(rf"\S{{0,{_LONGEST_WORD}}}(?!\S)")


class Stretch(NamedTuple):
    """The tokens from `start` up to `end`, with their score."""

    start: int
    end: int
    score: float


def disjoint_stretches(scored_chunks: Sequence[tuple[int, int, float]]) -> list[Stretch]:
    """Returns stretches that cover overlapping chunks exactly once. Each chunk is given as a stretch, in order.

    The strongest chunks that do not overlap stay whole, as their evidence may lie anywhere in them. Text between two
    of those gets the weakest score of the chunks that read it, since the stronger ones share text with a kept chunk.
    """
    chunks = [Stretch(*chunk) for chunk in scored_chunks]
    kept = _strongest_disjoint_chunks(chunks)
    stretches = [chunks[index] for index in kept]
    # The indices -1 and len(chunks) stand for the two ends of the text.
    for before, after in pairwise([-1, *kept, len(chunks)]):
        gap_start = chunks[before].end if before >= 0 else chunks[0].start
        gap_end = chunks[after].start if after < len(chunks) else chunks[-1].end
        if gap_start < gap_end:
            middle = (gap_start + gap_end) // 2
            scores = [chunk.score for chunk in chunks[before + 1 : after] if chunk.start <= middle < chunk.end]
            stretches.append(Stretch(gap_start, gap_end, min(scores, key=abs)))
    return sorted(stretches)


def _strongest_disjoint_chunks(chunks: list[Stretch]) -> list[int]:
    """Returns the indices, in order, of the best chunk and then of the strongest ones that overlap no earlier pick."""
    indices = range(len(chunks))
    best = max(indices, key=lambda index: chunks[index].score)
    strongest_first = sorted(indices, key=lambda index: -abs(chunks[index].score))
    is_taken = [False] * chunks[-1].end
    kept = set()
    for index in [best, *strongest_first]:
        start, end, _ = chunks[index]
        if not any(is_taken[start:end]):
            is_taken[start:end] = [True] * (end - start)
            kept.add(index)
    return sorted(kept)


def to_spans(
    stretches: Sequence[Stretch],
    offsets: Sequence[tuple[int, int]],
    sources: Sequence[int | None],
    texts: dict[str, str],
) -> list[Span]:
    """Returns the stretches as spans of characters, whose borders fall between words.

    Args:
        stretches: Disjoint stretches, in order.
        offsets: The characters of each token, in its text.
        sources: The number of each token's text, or None for a special token.
        texts: The text, and the second text of a pair, by the name that a span gives it.
    """
    # For each text, the parts of the stretches that lie in it, in characters.
    passages: list[list[Span]] = [[] for _ in texts]
    parts = list(texts)
    for stretch in stretches:
        for source, run in groupby(range(stretch.start, stretch.end), key=sources.__getitem__):
            if source is not None:
                tokens = list(run)
                start, _ = offsets[tokens[0]]
                _, end = offsets[tokens[-1]]
                passages[source].append(Span(start, end, stretch.score, parts[source]))

    spans = []
    for text, passages_of_text in zip(texts.values(), passages, strict=True):
        spans += _aligned_to_words(text, passages_of_text)
    return spans


def _aligned_to_words(text: str, passages: list[Span]) -> list[Span]:
    """Returns consecutive passages of a text, moved so that they hold whole words and no white space at their ends."""
    if not passages:
        return []
    inner_borders = [_word_start(text, passage.start) for passage in passages[1:]]
    borders = [0, *inner_borders, _word_end(text, passages[-1].end)]
    aligned = []
    for passage, (start, end) in zip(passages, pairwise(borders), strict=True):
        words = text[start:end]
        if words.strip():
            aligned.append(passage._replace(start=end - len(words.lstrip()), end=start + len(words.rstrip())))
    return aligned


def _word_start(text: str, position: int) -> int:
    """Returns where the word at a position starts, or the position itself if no word starts near it."""
    if text[position : position + 1].isspace():
        return position
    start_of_word = _START_OF_WORD.search(text, max(0, position - _LONGEST_WORD - 1), position)
    return start_of_word.start() if start_of_word else position


def _word_end(text: str, position: int) -> int:
    """Returns where a word ends that may go on past its last token, as with an accent that the tokenizer dropped."""
    rest_of_word = _REST_OF_WORD.match(text, position, position + _LONGEST_WORD + 1)
    return rest_of_word.end() if rest_of_word else position
