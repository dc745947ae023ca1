"""Dividing a text into sentences, and what has no full stops into pieces of their size."""

import re
from collections.abc import Iterator
from itertools import pairwise

import py3langid
import sentencex

from ..data.cells import word_count

_MOST_WORDS, _MOST_WORDS_WITHOUT_STOP, _MOST_CHARACTERS = 100, 40, 1000
_LANGUAGE_SAMPLE = 1000
# From the best place to divide a long piece to the worst.
_BREAKS = [re.compile(one) for one in (r"[;:]\s+|[\uff1b\uff1a]", r",\s+|[\uff0c\u3001]", r"\s+")]
_LETTER = re.compile(r"[^\W\d_]")
_LEADING_TAGS = re.compile(r"(\s*<br ?/?>)+")


def split_sentences(text: str) -> list[tuple[int, int]]:
    """Ranges of characters, in order, that hold all but the white space."""
    language = py3langid.classify(text[:_LANGUAGE_SAMPLE])[0]
    starts, has_word = [0], False
    for found in sentencex.get_sentence_boundaries(language, text):
        for start, end in _pieces(text, found["start_index"], found["end_index"], bool(found["boundary_symbol"])):
            # A paragraph's number goes with what follows it, up to a point.
            if text[start:end].strip() and (has_word or start - starts[-1] > _MOST_WORDS):
                tags = _LEADING_TAGS.match(text, start, end)
                starts.append(tags.end() if tags else start)
                has_word = False
            has_word = has_word or bool(_LETTER.search(text, max(start, starts[-1]), end))
    ranges = ((start, text[start:end]) for start, end in pairwise([*starts, len(text)]))
    return [(at + len(one) - len(one.lstrip()), at + len(one.rstrip())) for at, one in ranges if one.strip()]


def _pieces(text: str, start: int, end: int, has_stop: bool) -> Iterator[tuple[int, int]]:
    """A line break inside a sentence only wraps it. Without a full stop, as in a transcript, it ends a piece."""
    if has_stop and _fits(text[start:end], _MOST_WORDS):
        yield start, end
        return
    breaks = [match.end() for match in re.compile(r"\n\s*").finditer(text, start, end) if match.end() < end]
    for first, last in pairwise([start, *breaks, end]):
        yield from _halves(text, first, last, _MOST_WORDS if has_stop and not breaks else _MOST_WORDS_WITHOUT_STOP)


def _fits(piece: str, words: int) -> bool:
    return len(piece) <= _MOST_CHARACTERS and word_count(piece) <= words


def _halves(text: str, start: int, end: int, words: int) -> Iterator[tuple[int, int]]:
    if _fits(text[start:end], words):
        yield start, end
        return
    middle, reach = (start + end) // 2, min((end - start) // 4, _MOST_CHARACTERS)
    places = ([match.end() for match in kind.finditer(text, middle - reach, middle + reach)] for kind in _BREAKS)
    cut = min(next(filter(None, places), [middle]), key=lambda place: abs(place - middle))
    yield from _halves(text, start, cut, _MOST_WORDS_WITHOUT_STOP)
    yield from _halves(text, cut, end, _MOST_WORDS_WITHOUT_STOP)
