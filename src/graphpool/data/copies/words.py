"""Turns texts into numbered words, without their case, spacing, punctuation and numbers."""

import hashlib
import unicodedata
from collections.abc import Iterator
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...runtime.spool import Spool
from ..cells import is_unspaced

# The start of a document is enough to know it by, and this bounds the work.
_CHARACTERS_READ = 20_000
_WORDS_IN_BLOCK = 250_000
OPENING_LETTERS = 4
# Several dots mark a cut, and not the end of a sentence.
_SENTENCE_END = r"[^.][.?!\x{3002}\x{ff01}\x{ff1f}]\s*$"
# A text keeps its numbers unless it has this many other words, and those are this share of all its words.
_FEWEST_WORDS_BESIDE_NUMBERS = 3
_LEAST_SHARE_BESIDE_NUMBERS = 1 / 3
# Multiplying by a large odd number carries each bit of a hash into the higher bits.
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _Kind(IntEnum):
    """What a character does in a text. The kinds from LETTER on are parts of words."""

    GAP = 0
    BREAK = 1  # a line's end, or the ">" of a quotation
    LETTER = 2
    DIGIT = 3
    WORD_START = 4  # begins a word even with no gap before it


class Block:
    """The words of some texts, laid end to end.

    Attributes:
        texts: The number of each text [texts].
        lengths: How many words each text has [texts].
        starts: Where each text's words start [texts].
        owner: Which of this block's texts each word is in [words].
        hashes: A hash of each word [words].
        openings: A byte for each of a word's first letters, and 0 once it has ended [words, OPENING_LETTERS].
        follows_break: Whether each word is the first after a line break, a ">" or a colon [words].
    """

    def __init__(self, words: "Words", texts: NDArray[np.int64]) -> None:
        self.texts = texts
        self.lengths = words.lengths[texts]
        self.starts = self.lengths.cumsum() - self.lengths
        self.owner = np.repeat(np.arange(len(texts)), self.lengths)
        stored_at = np.arange(len(self.owner)) + (words.starts[texts] - self.starts)[self.owner]
        self.hashes = words.hashes.read()[stored_at].astype(np.uint64)
        self.openings = words.openings.read().reshape(-1, OPENING_LETTERS).take(stored_at, axis=0)
        self.follows_break = words.follows_break.read()[stored_at]

    @cached_property
    def _running_sums(self) -> NDArray[np.uint64]:
        """The sum [words] of the hashes of all pairs of neighbouring words so far."""
        return _scrambled(np.roll(self.hashes, 1) << np.uint64(32) | self.hashes).cumsum()

    def span_hashes(self, first: NDArray[Any], last: NDArray[Any]) -> NDArray[np.uint64]:
        """Returns a hash [spans] of the words from first [spans] to last [spans], both included."""
        return self.hashes[first] * _ODD_MULTIPLIER + self._running_sums[last] - self._running_sums[first]


class Words:
    """The words of many texts, on disk.

    Attributes:
        lengths: How many words each text has [texts].
        starts: Where each text's words start [texts].
        ends_sentence: Whether each text ends as a sentence does [texts].
        hashes: As in `Block`, and so are `openings` and `follows_break`.
    """

    def __init__(self, texts: pa.ChunkedArray) -> None:
        self.hashes = Spool(np.uint32)
        self.openings = Spool(np.uint8)
        self.follows_break = Spool(np.bool_)
        lengths = []
        ends_sentence = []
        for chunk in texts.chunks:
            found = _find_words(pc.utf8_slice_codeunits(chunk, 0, _CHARACTERS_READ).to_pylist())
            self.hashes.append(found.hashes)
            self.openings.append(found.openings)
            self.follows_break.append(found.follows_break)
            lengths.append(found.lengths)
            ends_sentence.append(np.array(pc.match_substring_regex(chunk, _SENTENCE_END), np.bool_))
        self.lengths = np.concatenate(lengths)
        self.starts = self.lengths.cumsum() - self.lengths
        self.ends_sentence = np.concatenate(ends_sentence)

    def blocks(self, texts: NDArray[np.int64]) -> Iterator[Block]:
        """Yields the words of texts [chosen], a few texts at a time. Each of them must have a word."""
        block_numbers = self.lengths[texts].cumsum() // _WORDS_IN_BLOCK
        for some_texts in np.split(texts, np.flatnonzero(np.diff(block_numbers)) + 1):
            yield Block(self, some_texts)

    def text_hashes(self) -> NDArray[np.uint64]:
        """Returns a hash [texts] that is the same for texts with the same words."""
        hashes = np.zeros(len(self.lengths), np.uint64)
        for block in self.blocks(np.flatnonzero(self.lengths)):
            hashes[block.texts] = block.span_hashes(block.starts, block.starts + block.lengths - 1)
        return hashes


class _FoundWords(NamedTuple):
    hashes: NDArray[np.uint32]  # [words]
    openings: NDArray[np.uint8]  # [words, OPENING_LETTERS]
    follows_break: NDArray[np.bool_]  # [words]
    lengths: NDArray[np.int64]  # [texts]


def _find_words(texts: list[str]) -> _FoundWords:
    """Returns the words of some texts, all found at once in one array of their characters."""
    folded = [unicodedata.normalize("NFKC", text).casefold().replace(": ", "\n") + "\n" for text in texts]
    kinds, values = _look_up("".join(folded))

    in_word = kinds >= _Kind.LETTER
    is_start = in_word & (~np.roll(in_word, 1) | (kinds == _Kind.WORD_START))
    starts = np.flatnonzero(is_start)
    # A word's hash is a sum over its pairs of neighbouring letters. The gap after it has the value 0.
    previous = np.roll(values, 1)
    previous[starts] = 0
    hashes = np.add.reduceat(values * (previous >> 1 | 1), starts, dtype=np.uint32)

    text_ends = np.cumsum([len(text) for text in folded], dtype=np.int64)
    text_of_word = text_ends.searchsorted(starts, side="right")
    is_number = _are_numbers(kinds, starts)
    all_words = np.bincount(text_of_word, minlength=len(texts))
    other_words = np.bincount(text_of_word[~is_number], minlength=len(texts))
    keeps_numbers = other_words < np.maximum(_FEWEST_WORDS_BESIDE_NUMBERS, _LEAST_SHARE_BESIDE_NUMBERS * all_words)
    is_kept = ~is_number | keeps_numbers[text_of_word]

    starts = starts[is_kept]
    breaks_before = np.flatnonzero(kinds == _Kind.BREAK).searchsorted(starts)
    return _FoundWords(
        hashes=hashes[is_kept],
        openings=_openings(values, is_start, starts),
        follows_break=np.diff(breaks_before, prepend=-1) > 0,
        lengths=np.where(keeps_numbers, all_words, other_words),
    )


def _openings(values: NDArray[np.uint32], is_start: NDArray[np.bool_], starts: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Returns the openings of the words at starts [words], from values [characters] and is_start [characters]."""
    openings = np.zeros((len(starts), OPENING_LETTERS), np.uint8)
    letters = np.where(values > 0, values >> 24 | 1, 0).astype(np.uint8)
    openings[:, 0] = letters[starts]
    letters[is_start] = 0
    for offset in range(1, OPENING_LETTERS):
        has_not_ended = openings[:, offset - 1] > 0
        openings[:, offset] = np.where(has_not_ended, letters.take(starts + offset, mode="clip"), 0)
    return openings


def _are_numbers(kinds: NDArray[np.uint8], starts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Returns whether each word [words] starts with a digit, as "3rd" does, or is mainly digits, as "AB1234" is."""
    digit_or_letter = (kinds == _Kind.DIGIT).view(np.int8) - (kinds == _Kind.LETTER).view(np.int8)
    return (kinds[starts] == _Kind.DIGIT) | (np.add.reduceat(digit_or_letter, starts, dtype=np.int32) > 0)


def _look_up(text: str) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """Returns the kind [characters] and the value [characters] of each character of a text."""
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.intp)
    uses = np.bincount(codes)
    kinds = np.zeros(len(uses), np.uint8)
    values = np.zeros(len(uses), np.uint32)
    for code in np.flatnonzero(uses).tolist():
        kinds[code], values[code] = _describe(chr(code))
    return kinds[codes], values[codes]


@cache
def _describe(character: str) -> tuple[_Kind, int]:
    """Returns a character's kind, and a value that looks random but is the same on every machine."""
    if character in "\n\r>":
        return _Kind.BREAK, 0
    category = unicodedata.category(character)
    # Letters, accents, digits and emoji make words.
    if category[0] not in "LMN" and category != "So":
        return _Kind.GAP, 0
    value = int.from_bytes(hashlib.blake2b(character.encode(), digest_size=4).digest())
    if category == "Nd":
        return _Kind.DIGIT, value
    # Where a script has no spaces, half of its characters start a word. Words then have about their real length.
    if is_unspaced(character) and value % 2:
        return _Kind.WORD_START, value
    return _Kind.LETTER, value


def _scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Returns hashes in which each bit depends on all the bits of a value."""
    values = values * _ODD_MULTIPLIER
    return (values ^ (values >> np.uint64(32))) * _ODD_MULTIPLIER
