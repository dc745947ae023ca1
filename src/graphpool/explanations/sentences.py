"""Divides a text into sentences, and text without full stops into pieces of about that size."""

import re
from collections.abc import Iterator
from itertools import pairwise

import py3langid
import sentencex

from ..data.cells import word_count

_MOST_WORDS = 100
_MOST_WORDS_WITHOUT_STOP = 40
_MOST_CHARACTERS = 1000
# A run without letters, such as a paragraph's number, goes with what follows it unless it is longer than this.
_LONGEST_NUMBERING = 100
_LANGUAGE_SAMPLE_CHARACTERS = 1000

# The places at which to divide a long piece, from the best to the worst. The escapes are the CJK forms.
_BREAKS = [
    re.compile(r"[;:]\s+|[\uff1b\uff1a]"),
    re.compile(r",\s+|[\uff0c\u3001]"),
    re.compile(r"\s+"),
]
_LINE_BREAK = re.compile(r"\n\s*")
_LETTER = re.compile(r"[^\W\d_]")
_HTML_LINE_BREAKS = re.compile(r"(\s*<br ?/?>)+")

# The characters from a start up to an end.
Range = tuple[int, int]


def split_sentences(text: str) -> list[Range]:
    """Returns the range of each sentence, in order. Together they hold all of the text but its white space."""
    starts = [0]
    sentence_has_letter = False
    for start, end in _pieces(text):
        may_end_sentence = sentence_has_letter or start - starts[-1] > _LONGEST_NUMBERING
        if may_end_sentence and text[start:end].strip():
            # Tags such as <br /> stay with the sentence that they end.
            tags = _HTML_LINE_BREAKS.match(text, start, end)
            starts.append(tags.end() if tags else start)
            sentence_has_letter = False
        if _LETTER.search(text, max(start, starts[-1]), end):
            sentence_has_letter = True

    ranges = []
    for start, end in pairwise([*starts, len(text)]):
        sentence = text[start:end]
        if sentence.strip():
            ranges.append((end - len(sentence.lstrip()), start + len(sentence.rstrip())))
    return ranges


def _pieces(text: str) -> Iterator[Range]:
    """Yields the sentences that the rules of the text's language find, with any long one divided."""
    language, _ = py3langid.classify(text[:_LANGUAGE_SAMPLE_CHARACTERS])
    for sentence in sentencex.get_sentence_boundaries(language, text):
        start = sentence["start_index"]
        end = sentence["end_index"]
        # A line break inside a sentence only wraps it. Without a full stop, as in a transcript, it ends a piece.
        if sentence["boundary_symbol"] and _fits(text[start:end], _MOST_WORDS):
            yield start, end
            continue
        line_starts = [match.end() for match in _LINE_BREAK.finditer(text, start, end) if match.end() < end]
        for line_start, line_end in pairwise([start, *line_starts, end]):
            yield from _halve_until_short(text, line_start, line_end)


def _fits(piece: str, most_words: int) -> bool:
    return len(piece) <= _MOST_CHARACTERS and word_count(piece) <= most_words


def _halve_until_short(text: str, start: int, end: int) -> Iterator[Range]:
    if _fits(text[start:end], _MOST_WORDS_WITHOUT_STOP):
        yield start, end
        return
    cut = _break_near_middle(text, start, end)
    yield from _halve_until_short(text, start, cut)
    yield from _halve_until_short(text, cut, end)


def _break_near_middle(text: str, start: int, end: int) -> int:
    """Returns the best kind of break that lies near the middle of a range, or the middle itself if none does."""
    middle = (start + end) // 2
    reach = min((end - start) // 4, _MOST_CHARACTERS)
    for kind in _BREAKS:
        places = [match.end() for match in kind.finditer(text, middle - reach, middle + reach)]
        if places:
            return min(places, key=lambda place: abs(place - middle))
    return middle
