"""Scores the words of a text by deleting them: each by itself, and all but each."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..encoding.features import Features, length_of
from .spans import Span

_ZERO_WIDTH_JOINER = "\u200d"
_FIRST_SKIN_TONE = "\U0001f3fb"
_LAST_SKIN_TONE = "\U0001f3ff"


@dataclass
class _Word:
    """A word, with its characters in one of the texts and its tokens in the model's input."""

    source: int  # 0 for the text, and 1 for the second text of a pair
    start: int
    end: int
    tokens: list[int]


def word_spans(
    evidence: Callable[[list[Features]], Tensor], features: Features, encoding: Any, texts: dict[str, str]
) -> list[list[Span]]:
    """Returns a scored span for each word, once for each label that is explained.

    A word's score is the mean of what the text loses without it, and of what it says alone. The first by itself
    overlooks words that repeat each other, and favours those that only hold the sentence together.

    Args:
        evidence: Gives the evidence [labels, variants] for some variants of the text.
        features: The tokens of the whole text.
        encoding: The tokenizer's Encoding of those tokens.
        texts: The text, and the second text of a pair, by the name that a span gives it.
    """
    words = _find_words(encoding, list(texts.values()))
    if not words:
        return [[] for _ in evidence([features])]
    of_variants = evidence([features, *(_without(features, [word]) for word in words)])
    scores = of_variants[:, :1] - of_variants[:, 1:]
    # A pair's label is about how its texts relate, of which one word says nothing.
    if len(texts) == 1:
        scores = (scores + _evidence_alone(evidence, features, words)) / 2

    parts = list(texts)
    return [
        [Span(word.start, word.end, score, parts[word.source]) for word, score in zip(words, of_label, strict=True)]
        for of_label in scores.tolist()
    ]


def _evidence_alone(evidence: Callable[[list[Features]], Tensor], features: Features, words: list[_Word]) -> Tensor:
    """Returns the evidence [labels, words] of each word as a text of its own, beyond that of a typical word."""
    variants = [_without(features, [*words[:index], *words[index + 1 :]]) for index in range(len(words))]
    alone = evidence([_without(features, words), *variants])
    # A model may say anything of an empty text, so that is only one of the values whose median counts as nothing.
    return alone[:, 1:] - alone.quantile(0.5, dim=1, keepdim=True)


def _without(features: Features, words: Sequence[_Word]) -> Features:
    is_kept = torch.ones(length_of(features), dtype=torch.bool)
    is_kept[[token for word in words for token in word.tokens]] = False
    return {name: tensor[is_kept] for name, tensor in features.items()}


def _find_words(encoding: Any, texts: Sequence[str]) -> list[_Word]:
    """Returns the tokenizer's words, joining any that would otherwise split an accented letter or an emoji."""
    words: list[_Word] = []
    previous_word_id = None
    tokens = zip(encoding.sequence_ids, encoding.word_ids, encoding.offsets, strict=True)
    for token, (source, word_id, (start, end)) in enumerate(tokens):
        if source is None or not texts[source][start:end].strip():
            continue
        text = texts[source]
        # Some tokenizers count the space before a word as part of its first token.
        start = end - len(text[start:end].lstrip())
        while end < len(text) and _joins_previous_character(text, end):
            end += 1

        follows_a_word = bool(words) and words[-1].source == source
        if follows_a_word and (word_id == previous_word_id or start < words[-1].end):
            words[-1].tokens.append(token)
            words[-1].end = max(end, words[-1].end)
        else:
            words.append(_Word(source, start, end, [token]))
        previous_word_id = word_id
    return words


def _joins_previous_character(text: str, position: int) -> bool:
    """Returns whether a character shows as one with the character before it, as an accent or part of an emoji does."""
    character = text[position]
    is_combining_mark = unicodedata.category(character).startswith("M")
    is_skin_tone = _FIRST_SKIN_TONE <= character <= _LAST_SKIN_TONE
    follows_joiner = text[position - 1] == _ZERO_WIDTH_JOINER and not character.isspace()
    return is_combining_mark or is_skin_tone or follows_joiner or character == _ZERO_WIDTH_JOINER
