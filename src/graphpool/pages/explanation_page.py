"""Shows explanations as HTML that needs no network and no script."""

import hashlib
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .naming import text_name
from .rendering import render

_MOST_PROBABILITIES = 5
_QUOTATIONS_A_SIDE = 3
# A phrase with less than this share of the strongest one's score is not worth quoting.
_LEAST_QUOTED_SHARE = 0.01
# The index takes a text's first words from this many characters.
_OPENING_SOURCE = 400
# These are Unicode's classes for the letters of Hebrew and of Arabic.
_RIGHT_TO_LEFT = ("R", "AL")
# With any more, the strip's bars would be too thin to see or to click.
_MOST_BARS = 160


class ScoredSpan(Protocol):
    """What the page reads of a span: where it is in the string that `part` names, and its score."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def score(self) -> float: ...
    @property
    def part(self) -> str: ...


class Explained(Protocol):
    """What the page reads of an explanation. The templates also use `quote`, `page`, `picture` and `truncated`."""

    @property
    def text(self) -> str: ...
    @property
    def text_pair(self) -> str | None: ...
    @property
    def name(self) -> str | None: ...
    @property
    def row(self) -> int | None: ...
    @property
    def prediction(self) -> Mapping[str, Any]: ...
    @property
    def label(self) -> str | None: ...
    @property
    def spans(self) -> Sequence[ScoredSpan]: ...
    @property
    def spans_by_label(self) -> Mapping[str, Sequence[ScoredSpan]] | None: ...
    def phrases(self, label: str | None = None) -> Sequence[ScoredSpan]: ...


class _Piece(NamedTuple):
    """A stretch of a text that is shown in one style."""

    text: str
    number: int | None = None  # that of its span, or None for the text between spans


class _Evidence(NamedTuple):
    """All that the page shows for one label. A quotation comes with the number of its first span."""

    label: str | None
    anchor: str
    spans: Sequence[ScoredSpan]
    supporting: list[tuple[int, ScoredSpan]]
    opposing: list[tuple[int, ScoredSpan]]
    texts: list[list[_Piece]]  # the text, and any second text of a pair
    bars: list[int]
    strongest: float  # the shading divides by this


def render_page(explanations: Sequence[Explained]) -> str:
    """Returns a whole page of the explanations, with an index if there are several."""
    views = [_view(explanation, number) for number, explanation in enumerate(explanations)]
    return render("explanations.html", views=views, running_text=_running_text)


def render_fragment(explanation: Explained) -> str:
    """Returns one explanation as HTML that can stand inside another page, such as a notebook."""
    return render("fragment.html", views=[_view(explanation, 0)], running_text=_running_text)


def _view(explanation: Explained, number: int) -> dict[str, Any]:
    """Returns all that the templates show of an explanation that has this place in the page."""
    ranked = sorted(explanation.prediction.get("scores", {}).items(), key=lambda item: -item[1])
    predicted = _predicted_labels(explanation.prediction)
    likeliest = [label for label, _ in ranked[:_MOST_PROBABILITIES]]
    shown = {*predicted, explanation.label, *likeliest}

    # A notebook may show many explanations on one page, and their anchors must differ.
    digest = hashlib.sha256(repr((number, explanation.label, explanation.spans)).encode()).hexdigest()
    anchor = f"gp-{digest[:8]}"
    spans_by_label = {explanation.label: explanation.spans}
    for label, _ in ranked:
        if explanation.spans_by_label and label in explanation.spans_by_label:
            spans_by_label.setdefault(label, explanation.spans_by_label[label])
    return {
        "explanation": explanation,
        "anchor": anchor,
        "name": text_name(explanation.name, number if explanation.row is None else explanation.row),
        "opening": _running_text(explanation.text.strip()[:_OPENING_SOURCE]),
        "answers": [(label, score) for label, score in ranked if label in predicted],
        "evidence": [
            _evidence(explanation, label, spans, f"{anchor}-{position}")
            for position, (label, spans) in enumerate(spans_by_label.items())
        ],
        "probabilities": [(label, score) for label, score in ranked if label in shown],
        "hidden_labels": sum(label not in shown for label, _ in ranked),
    }


def _running_text(text: str) -> str:
    """Returns a text without its line breaks, unless it needs them to give each line its own direction."""
    if any(unicodedata.bidirectional(character) in _RIGHT_TO_LEFT for character in text):
        return "\n".join(line for line in text.splitlines() if line.strip())
    return " ".join(text.split())


def _predicted_labels(prediction: Mapping[str, Any]) -> list[str]:
    if "label" in prediction:
        return [prediction["label"]]
    return prediction.get("labels", [])


def _pieces(text: str, part: str, spans: Sequence[ScoredSpan]) -> Iterator[_Piece]:
    """Yields the whole of a text, divided at the borders of the spans that are in this part."""
    position = 0
    for number, span in enumerate(spans):
        if span.part == part:
            yield _Piece(text[position : span.start])
            yield _Piece(text[span.start : span.end], number)
            position = span.end
    yield _Piece(text[position:])


def _bars(strengths: list[float]) -> list[int]:
    """Returns the number of the span that each bar of the strip shows, which is the strongest of those it covers."""
    spans_in_bar = max(math.ceil(len(strengths) / _MOST_BARS), 1)
    bars = []
    for first in range(0, len(strengths), spans_in_bar):
        covered = strengths[first : first + spans_in_bar]
        bars.append(first + covered.index(max(covered)))
    return bars


def _evidence(explanation: Explained, label: str | None, spans: Sequence[ScoredSpan], anchor: str) -> _Evidence:
    """Returns the quotations and the shaded text for one label, which has these spans."""
    number_at = {(span.part, span.start): number for number, span in enumerate(spans)}
    strongest_first = sorted(explanation.phrases(label), key=lambda phrase: -abs(phrase.score))
    quotations = [
        (number_at[phrase.part, phrase.start], phrase)
        for phrase in strongest_first
        if abs(phrase.score) >= _LEAST_QUOTED_SHARE * abs(strongest_first[0].score)
    ]

    texts = [list(_pieces(explanation.text, "text", spans))]
    if explanation.text_pair is not None:
        texts.append(list(_pieces(explanation.text_pair, "text_pair", spans)))
    strengths = [abs(span.score) for span in spans]
    return _Evidence(
        label,
        anchor,
        spans,
        supporting=[(number, phrase) for number, phrase in quotations if phrase.score > 0][:_QUOTATIONS_A_SIDE],
        opposing=[(number, phrase) for number, phrase in quotations if phrase.score < 0][:_QUOTATIONS_A_SIDE],
        texts=texts,
        bars=_bars(strengths),
        strongest=max(strengths) if any(strengths) else 1,
    )
