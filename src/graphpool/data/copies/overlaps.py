"""Finds texts most of whose n-grams are in another text, even where words were changed, added or left out."""

import numpy as np
from numpy.typing import NDArray

from ...runtime.spool import Spool
from .words import Block, Words

_NGRAM_WORDS = 4
# Shorter texts overlap by chance, so only quotations count for them.
_FEWEST_WORDS = 12
# A copy has this share of the shorter text's n-grams, and at least so many of them. Boilerplate does not count.
_LEAST_OVERLAP = 0.7
_FEWEST_SHARED_NGRAMS = 8
# A text is no copy of one that is this many times as long.
_LARGEST_LENGTH_RATIO = 10
# An n-gram is boilerplate if more than this share of the texts have it. As a count, that stays between two bounds.
_BOILERPLATE_SHARE = 0.05
_LOWEST_BOILERPLATE_COUNT = 9
_HIGHEST_BOILERPLATE_COUNT = 100
# Each n-gram of a text votes for this many of the next longer texts that have it.
_VOTES_PER_NGRAM = 2
# A text is compared in full with those that have the votes of this share of its n-grams.
_LEAST_SHARE_OF_VOTES = 0.3
_ENTRIES_IN_STEP = 1_000_000


class _Index:
    """A sorted array, on disk, with one entry for each n-gram of each text.

    An entry has the n-gram's hash in its high bits, and the text's rank by length in its low bits. So the texts that
    share an n-gram are neighbours, from the shortest to the longest.
    """

    def __init__(self, words: Words, by_length: NDArray[np.int64], most_uses: int) -> None:
        self.rank_mask = np.uint64(2 ** len(by_length).bit_length() - 1)
        self._rank_of_text = np.zeros(len(words.lengths), np.uint64)
        self._rank_of_text[by_length] = np.arange(len(by_length))
        spool = Spool(np.uint64)
        for block in words.blocks(by_length):
            spool.append(self._entries_of(block))
        self.entries = spool.read()
        self.entries.sort()
        self._boilerplate = self._ngrams_used_more_than(most_uses)

    def telling_entries(self, block: Block) -> NDArray[np.uint64]:
        """Returns the sorted entries of a block's texts, without those of boilerplate."""
        entries = self._entries_of(block)
        return entries[~_are_in(self._boilerplate, entries & ~self.rank_mask)]

    def _entries_of(self, block: Block) -> NDArray[np.uint64]:
        last_offset = _NGRAM_WORDS - 1
        first = np.flatnonzero(block.owner[:-last_offset] == block.owner[last_offset:])
        ngrams = block.span_hashes(first, first + last_offset) & ~self.rank_mask
        entries = np.sort(ngrams | self._rank_of_text[block.texts][block.owner[first]])
        return np.delete(entries, np.flatnonzero(entries[1:] == entries[:-1]))

    def _ngrams_used_more_than(self, most_uses: int) -> NDArray[np.uint64]:
        found = []
        for start in range(0, len(self.entries), _ENTRIES_IN_STEP):
            ngrams = self.entries[start : start + _ENTRIES_IN_STEP + most_uses] & ~self.rank_mask
            later = ngrams[most_uses:]
            found.append(np.unique(later[later == ngrams[:-most_uses]]))
        return np.unique(np.concatenate(found))


def find_overlaps(words: Words, texts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns links [links, 2] from each of texts [chosen] to a few others that hold most of its n-grams."""
    long_enough = texts[words.lengths[texts] >= _FEWEST_WORDS]
    if len(long_enough) < 2:
        return np.empty((0, 2), np.int64)
    by_length = long_enough[words.lengths[long_enough].argsort(kind="stable")]
    most_uses = np.clip(_BOILERPLATE_SHARE * len(texts), _LOWEST_BOILERPLATE_COUNT, _HIGHEST_BOILERPLATE_COUNT)
    index = _Index(words, by_length, int(most_uses))

    ranks = []
    first_rank = 0
    for block in words.blocks(by_length):
        ranks.append(_overlaps_of(block, first_rank, index))
        first_rank += len(block.texts)
    links = by_length[np.concatenate(ranks)]
    shorter, longer = words.lengths[links].T
    return links[longer <= _LARGEST_LENGTH_RATIO * shorter]


def _overlaps_of(block: Block, first_rank: int, index: _Index) -> NDArray[np.int64]:
    """Returns the ranks [links, 2] of a block's texts and of the texts that hold most of their n-grams."""
    entries = index.telling_entries(block)
    owners = (entries & index.rank_mask).astype(np.int64) - first_rank
    sizes = np.bincount(owners, minlength=len(block.texts))

    voters, candidates, votes = _votes(entries, owners, index)
    is_likely = votes >= _LEAST_SHARE_OF_VOTES * sizes[voters]
    voters = voters[is_likely]
    candidates = candidates[is_likely]
    shared = votes[is_likely]

    # Each vote is a shared n-gram, but not each shared n-gram is a vote. So where the votes fall short, count.
    needed = np.maximum(_FEWEST_SHARED_NGRAMS, _LEAST_OVERLAP * sizes[voters])
    is_open = shared < needed
    ngrams_by_text = entries[owners.argsort()] & ~index.rank_mask
    shared[is_open] = _shared_ngrams(ngrams_by_text, sizes, voters[is_open], candidates[is_open], index)
    return np.column_stack([voters + first_rank, candidates])[shared >= needed]


def _votes(
    entries: NDArray[np.uint64], owners: NDArray[np.int64], index: _Index
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Returns pairs of a block's text [pairs] and another text's rank [pairs], with the votes [pairs] of each pair."""
    places = index.entries.searchsorted(entries)
    rank_count = int(index.rank_mask) + 1
    pairs = []
    for step in range(1, _VOTES_PER_NGRAM + 1):
        neighbours = index.entries.take(places + step, mode="clip")
        is_vote = (places + step < len(index.entries)) & (neighbours ^ entries <= index.rank_mask)
        pairs.append(owners[is_vote] * rank_count + (neighbours[is_vote] & index.rank_mask).astype(np.int64))
    distinct_pairs, votes = np.unique(np.concatenate(pairs), return_counts=True)
    voters, candidates = np.divmod(distinct_pairs, rank_count)
    return voters, candidates, votes


def _shared_ngrams(
    ngrams_by_text: NDArray[np.uint64],
    sizes: NDArray[np.int64],
    owners: NDArray[np.int64],
    candidates: NDArray[np.int64],
    index: _Index,
) -> NDArray[np.int64]:
    """Returns how many n-grams [pairs] each of a block's texts shares with a text of some rank.

    Args:
        ngrams_by_text: The n-grams of the block's texts [n-grams], one text after the other.
        sizes: How many of those each text has [texts].
        owners: The block's text in each pair [pairs].
        candidates: The rank of the other text in each pair [pairs].
        index: The index of all texts.
    """
    counts = sizes[owners]
    pair_of_search = np.repeat(np.arange(len(owners)), counts)
    shifts = sizes.cumsum()[owners] - counts.cumsum()
    ngrams = ngrams_by_text[np.arange(len(pair_of_search)) + shifts[pair_of_search]]
    searched = ngrams | candidates.astype(np.uint64)[pair_of_search]
    # Searching in order is several times as quick.
    order = searched.argsort()
    is_shared = _are_in(index.entries, searched[order])
    return np.bincount(pair_of_search[order][is_shared], minlength=len(owners))


def _are_in(ascending: NDArray[np.uint64], values: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Returns whether each of values [searched] is in a sorted array."""
    if not len(ascending):
        return np.zeros(len(values), np.bool_)
    return ascending.take(ascending.searchsorted(values), mode="clip") == values
