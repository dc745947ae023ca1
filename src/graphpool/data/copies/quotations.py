"""Finds texts that stand word for word in another text.

Many different short messages have most of their words in common, so overlap says little about them. "What is my
balance" is no copy of "what is my balance in savings". What marks a copy is the way in which the rest is attached: it
is on lines of its own, or it is a footer that other texts have too, or it is an end that was cut off.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .words import OPENING_LETTERS, Block, Words

_FEWEST_QUOTED_WORDS = 2
# A text that was cut has kept at least this many words, and this share of the whole.
_FEWEST_WORDS_OF_CUT_TEXT = 3
_LEAST_SHARE_OF_CUT_TEXT = 0.5
# Shorter texts than this often start another by chance, so they count only in data that is full of cuts.
_FEWEST_WORDS_OF_CLEAR_CUT = 7
# In such data, this share of the texts is clearly cut, or that share may be.
_LEAST_SHARE_OF_CLEAR_CUTS = 0.02
_LEAST_SHARE_OF_POSSIBLE_CUTS = 0.1
# An ending is a footer if it has this many words, and was added to this many texts and this share of all texts.
_FEWEST_FOOTER_WORDS = 2
_FEWEST_FOOTER_USES = 3
_LEAST_FOOTER_SHARE = 0.002
# A text of so few words that stands in more texts than this is a stock phrase, such as "thanks in advance".
_MOST_WORDS_OF_STOCK_PHRASE = 7
_MOST_USES_OF_SHORT_TEXT = 8
_FILTER_BITS = 24


class _Lookup:
    """Finds texts by their hashes."""

    def __init__(self, hashes: NDArray[np.uint64], texts: NDArray[np.int64]) -> None:
        self._hashes, firsts = np.unique(hashes, return_index=True)
        self._texts = texts[firsts]
        # Nearly every search finds nothing, which a table of the hashes' first bits tells at once.
        self._may_hold = np.zeros(2**_FILTER_BITS, np.bool_)
        self._may_hold[self._first_bits(hashes)] = True

    def find(self, hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the positions [found] among hashes [searched] that are those of a text, and those texts [found]."""
        possible = np.flatnonzero(self._may_hold[self._first_bits(hashes)])
        places = self._hashes.searchsorted(hashes[possible]).clip(max=len(self._hashes) - 1)
        is_found = self._hashes[places] == hashes[possible]
        return possible[is_found], self._texts[places[is_found]]

    @staticmethod
    def _first_bits(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (hashes >> np.uint64(64 - _FILTER_BITS)).view(np.int64)


class _Quotations(NamedTuple):
    links: NDArray[np.int64]  # [quotations, 2]: the quoted text, and the one that it stands in
    ends_at_break: NDArray[np.bool_]  # [quotations]
    rest_hashes: NDArray[np.uint64]  # [quotations]: of the words that follow it
    rest_lengths: NDArray[np.int64]  # [quotations]


def find_quotations(words: Words, texts: NDArray[np.int64], most_uses: int) -> NDArray[np.int64]:
    """Returns links [links, 2] from each of texts [chosen] to those that quote it, add to it or go on from it.

    A text that stands in more than `most_uses` others is a disclaimer or the like, and gets no links.
    """
    links = np.concatenate([_whole_quotations(words, texts), _cut_ends(words, texts)])
    count = len(words.lengths)
    quoted, quoting = np.divmod(np.unique(links[:, 0] * count + links[:, 1]), count)
    allowed_uses = np.where(words.lengths > _MOST_WORDS_OF_STOCK_PHRASE, most_uses, _MOST_USES_OF_SHORT_TEXT)
    is_stock = np.bincount(quoted, minlength=count) > allowed_uses
    return np.column_stack([quoted, quoting])[~is_stock[quoted]]


def _whole_quotations(words: Words, texts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the links [links, 2] to texts that hold another between breaks, or before a footer."""
    quotable = texts[words.lengths[texts] >= _FEWEST_QUOTED_WORDS]
    lookup = _Lookup(words.text_hashes()[quotable], quotable)
    parts = [_quotations_in(block, lookup) for block in words.blocks(texts)]
    found = _Quotations(*map(np.concatenate, zip(*parts, strict=True)))

    _, which_rest, uses = np.unique(found.rest_hashes, return_inverse=True, return_counts=True)
    is_usual = uses[which_rest] >= max(_FEWEST_FOOTER_USES, _LEAST_FOOTER_SHARE * len(texts))
    has_footer = is_usual & (found.rest_lengths >= _FEWEST_FOOTER_WORDS)
    return found.links[found.ends_at_break | has_footer]


def _quotations_in(block: Block, lookup: _Lookup) -> _Quotations:
    """Returns the texts that stand in a block's texts, at their start or after a break."""
    first, last = _spans_from_breaks(block)
    positions, quoted = lookup.find(block.span_hashes(first, last))
    last = last[positions]
    quoting = block.texts[block.owner[last]]
    is_other_text = quoted != quoting
    last = last[is_other_text]

    text_last = (block.starts + block.lengths - 1)[block.owner[last]]
    following = np.minimum(last + 1, text_last)
    return _Quotations(
        links=np.column_stack([quoted, quoting])[is_other_text],
        ends_at_break=(last == text_last) | block.follows_break[following],
        rest_hashes=block.span_hashes(following, text_last),
        rest_lengths=text_last - last,
    )


def _spans_from_breaks(block: Block) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the first and the last word [spans] of each span that may be a quotation.

    Those are the spans from a text's start to any word, from a break to any word before the next break, and from a
    break to the text's end. They are about two for each word, however long the texts are.
    """
    every_word = np.arange(len(block.owner))
    text_first = block.starts[block.owner]
    text_last = text_first + block.lengths[block.owner] - 1
    line_first = np.maximum.accumulate(np.where(block.follows_break, every_word, 0))
    in_later_line = np.flatnonzero(line_first != text_first)
    later_breaks = in_later_line[block.follows_break[in_later_line]]
    first = np.concatenate([text_first, line_first[in_later_line], later_breaks])
    last = np.concatenate([every_word, in_later_line, text_last[later_breaks]])
    return first, last


def _cut_ends(words: Words, texts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the links [links, 2] from texts that break off to the longer ones that go on from there."""
    long_enough = texts[words.lengths[texts] >= _FEWEST_WORDS_OF_CUT_TEXT]
    unfinished = long_enough[~words.ends_sentence[long_enough]]
    hashes = []
    last_openings = np.zeros((len(words.lengths), OPENING_LETTERS), np.uint8)
    for block in words.blocks(unfinished):
        last = block.starts + block.lengths - 1
        hashes.append(_hashes_as_cut(block, last))
        last_openings[block.texts] = block.openings[last]
    lookup = _Lookup(np.concatenate(hashes), unfinished)
    parts = [_cuts_in(block, lookup, last_openings) for block in words.blocks(long_enough)]
    links, is_clear = map(np.concatenate, zip(*parts, strict=True))
    clear_share = len(np.unique(links[is_clear, 0])) / max(len(texts), 1)
    possible_share = len(np.unique(links[:, 0])) / max(len(texts), 1)
    if clear_share >= _LEAST_SHARE_OF_CLEAR_CUTS or possible_share >= _LEAST_SHARE_OF_POSSIBLE_CUTS:
        return links
    return links[is_clear]


def _cuts_in(
    block: Block, lookup: _Lookup, last_openings: NDArray[np.uint8]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Returns the links [links, 2] from cut texts to a block's texts, and whether each cut is clear [links].

    last_openings [all texts, letters] holds the opening of each text's last word.
    """
    kept_words = np.arange(len(block.owner)) - block.starts[block.owner] + 1
    kept_share = kept_words / block.lengths[block.owner]
    last = np.flatnonzero((kept_words >= _FEWEST_WORDS_OF_CUT_TEXT) & (kept_share >= _LEAST_SHARE_OF_CUT_TEXT))
    positions, cut = lookup.find(_hashes_as_cut(block, last))
    last = last[positions]
    whole = block.texts[block.owner[last]]

    is_same_letter = last_openings[cut] == block.openings[last]
    goes_on = (is_same_letter | (last_openings[cut] == 0)).all(axis=1)
    # People end a message between two words, so a split word is the surer sign.
    splits_word = ~is_same_letter.all(axis=1)
    is_clear = splits_word | (kept_words[last] >= _FEWEST_WORDS_OF_CLEAR_CUT)
    is_link = goes_on & (cut != whole)
    return np.column_stack([cut, whole])[is_link], is_clear[is_link]


def _hashes_as_cut(block: Block, last: NDArray[Any]) -> NDArray[np.uint64]:
    """Returns a hash [spans] of each text up to the first letter of the word last [spans], which a cut may split."""
    return block.span_hashes(block.starts[block.owner[last]], last - 1) + block.openings[last, 0]
