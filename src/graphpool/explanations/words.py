"""The evidence of a model that reads tokens: how much it drops when one word is taken out."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..encoding.features import Features, length_of
from .evidence import Span

_JOINER = "\u200d"


class _Word(NamedTuple):
    source: int
    start: int
    end: int
    tokens: list[int]


def _attaches(text: str, position: int) -> bool:
    """Whether the character at `position` shows as one with the one before: an accent, or part of an emoji."""
    character = text[position]
    is_modifier = unicodedata.category(character)[0] == "M" or "\U0001f3fb" <= character <= "\U0001f3ff"
    return is_modifier or character == _JOINER or (text[position - 1] == _JOINER and not character.isspace())


def _words(encoding: Any, texts: Sequence[str]) -> list[_Word]:
    words: list[_Word] = []
    previous = None
    numbers = zip(encoding.sequence_ids, encoding.word_ids, encoding.offsets, strict=True)
    for token, (source, word, (start, end)) in enumerate(numbers):
        if source is None or not texts[source][start:end].strip():
            continue
        text = texts[source]
        start = end - len(text[start:end].lstrip())
        while end < len(text) and _attaches(text, end):
            end += 1
        if words and words[-1].source == source and (previous == word or start < words[-1].end):
            words[-1].tokens.append(token)
            words[-1] = words[-1]._replace(end=max(end, words[-1].end))
        else:
            words.append(_Word(source, start, end, [token]))
        previous = word
    return words


def word_spans(
    evidence: Callable[[list[Features]], Tensor], features: Features, encoding: Any, texts: dict[str, str]
) -> list[list[Span]]:
    """For each label, a span for each word of a tokenizer's `encoding`. `evidence` maps texts to [labels, texts]."""
    words = _words(encoding, list(texts.values()))
    variants = [features]
    for word in words:
        kept = torch.ones(length_of(features), dtype=torch.bool)
        kept[word.tokens] = False
        variants.append({name: tensor[kept] for name, tensor in features.items()})
    parts = list(texts)
    return [
        [
            Span(word.start, word.end, whole - rest, parts[word.source])
            for word, rest in zip(words, without, strict=True)
        ]
        for whole, *without in evidence(variants).tolist()
    ]
