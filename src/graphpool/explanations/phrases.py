"""Joins scored words into the phrases that are quoted."""

from collections.abc import Mapping, Sequence

from .spans import Span

_MOST_WORDS = 4
# A neighbour joins a phrase if it has at least this share of the score of the phrase's strongest word.
_LEAST_SHARE = 1 / 3
# Tokenizers split "didn't" and "top-up" at these, but a reader sees one word.
_MARKS_INSIDE_WORDS = ("'", "\u2019", "-")


def join_into_phrases(words: Sequence[Span], texts: Mapping[str, str]) -> list[Span]:
    """Returns phrases that hold each word once, in reading order. A phrase's score is the sum of its words' scores.

    The strongest word that is still free starts a phrase, which grows by its stronger neighbour for as long as that
    points the same way and is strong enough. Punctuation stands alone. `texts` are by the name that a span gives them.
    """
    words = _whole_words(words, texts)
    is_free = [not _is_punctuation(word, texts) for word in words]
    phrases = {index: word for index, word in enumerate(words) if not is_free[index]}
    for seed in sorted(range(len(words)), key=lambda index: -abs(words[index].score)):
        if is_free[seed]:
            members = _grow(seed, words, is_free)
            phrases[members.start] = _joined(words[members.start : members.stop])
            for index in members:
                is_free[index] = False
    return [phrases[index] for index in sorted(phrases)]


def _grow(seed: int, words: Sequence[Span], is_free: Sequence[bool]) -> range:
    """Returns the indices of the words in the phrase that starts from the word `seed`."""

    def share(index: int) -> float:
        may_join = 0 <= index < len(words) and is_free[index] and words[index].part == words[seed].part
        return words[index].score / words[seed].score if may_join and words[seed].score else 0

    start = seed
    stop = seed + 1
    while stop - start < _MOST_WORDS and max(share(start - 1), share(stop)) >= _LEAST_SHARE:
        if share(start - 1) > share(stop):
            start -= 1
        else:
            stop += 1
    return range(start, stop)


def _whole_words(pieces: Sequence[Span], texts: Mapping[str, str]) -> list[Span]:
    """Returns the pieces, with those that an apostrophe or a hyphen connects as one."""
    words: list[Span] = []
    for piece in pieces:
        touches_previous = bool(words) and (words[-1].part, words[-1].end) == (piece.part, piece.start)
        around_border = texts[piece.part][piece.start - 1 : piece.start + 1]
        if touches_previous and any(mark in around_border for mark in _MARKS_INSIDE_WORDS):
            words[-1] = _joined([words[-1], piece])
        else:
            words.append(piece)
    return words


def _is_punctuation(span: Span, texts: Mapping[str, str]) -> bool:
    return not any(character.isalnum() for character in texts[span.part][span.start : span.end])


def _joined(spans: Sequence[Span]) -> Span:
    return spans[0]._replace(end=spans[-1].end, score=sum(span.score for span in spans))
