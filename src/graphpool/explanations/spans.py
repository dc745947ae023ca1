"""A scored part of a text."""

from typing import NamedTuple


class Span(NamedTuple):
    """A part of a text, `text[start:end]`, with how much it supports the explained label.

    Attributes:
        start: The index of its first character.
        end: The index after its last character.
        score: How much it supports the label. A negative score speaks against the label.
        part: "text" or "text_pair": the string that `start` and `end` index.

    Example:
        best = max(explanation.spans, key=lambda span: span.score)
        print(explanation.text[best.start : best.end])
    """

    start: int
    end: int
    score: float
    part: str = "text"
