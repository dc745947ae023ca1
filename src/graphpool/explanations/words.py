"""Scores the words of a text by how much the evidence drops when each is taken out."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..encoding.features import Features, length_of
from .evidence import Span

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

    Args:
        evidence: Gives the evidence [labels, variants] for some variants of the text.
        features: The tokens of the whole text.
        encoding: The tokenizer's Encoding of those tokens.
        texts: The text, and the second text of a pair, by the name that a span gives it.
    """
    words = _find_words(encoding, list(texts.values()))
    variants = [features]
    for word in words:
        is_kept = torch.ones(length_of(features), dtype=torch.bool)
        is_kept[word.tokens] = False
        variants.append({name: tensor[is_kept] for name, tensor in features.items()})

    parts = list(texts)
    spans_of_labels = []
    for of_whole_text, *without_each_word in evidence(variants).tolist():
        spans = [
            Span(word.start, word.end, of_whole_text - without_word, parts[word.source])
            for word, without_word in zip(words, without_each_word, strict=True)
        ]
        spans_of_labels.append(spans)
    return spans_of_labels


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
