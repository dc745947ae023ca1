"""Shows explanations as HTML that needs no network and no script."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .rendering import render

_MOST_PROBABILITIES = 5
_QUOTATIONS_A_SIDE = 3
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
    def prediction(self) -> Mapping[str, Any]: ...
    @property
    def label(self) -> str | None: ...
    @property
    def spans(self) -> Sequence[ScoredSpan]: ...
    @property
    def spans_by_label(self) -> Mapping[str, Sequence[ScoredSpan]] | None: ...


class _Piece(NamedTuple):
    """A stretch of a text that is shown in one style."""

    text: str
    number: int | None = None  # that of its span, or None for the text between spans


class _Quotations(NamedTuple):
    """The spans that speak most for one label and most against it. Each comes with its number."""

    label: str | None
    supporting: list[tuple[int, ScoredSpan]]
    opposing: list[tuple[int, ScoredSpan]]


def render_page(explanations: Sequence[Explained]) -> str:
    """Returns a whole page of the explanations, with an index if there are several."""
    views = [_view(explanation, number) for number, explanation in enumerate(explanations)]
    return render("explanations.html", views=views)


def render_fragment(explanation: Explained) -> str:
    """Returns one explanation as HTML that can stand inside another page, such as a notebook."""
    return render("fragment.html", views=[_view(explanation, 0)])


def _view(explanation: Explained, number: int) -> dict[str, Any]:
    """Returns all that the templates show of an explanation that has this place in the page."""
    ranked = sorted(explanation.prediction.get("scores", {}).items(), key=lambda item: -item[1])
    predicted = _predicted_labels(explanation.prediction)
    likeliest = [label for label, _ in ranked[:_MOST_PROBABILITIES]]
    shown = {*predicted, explanation.label, *likeliest}

    texts = [list(_pieces(explanation.text, "text", explanation.spans))]
    if explanation.text_pair is not None:
        texts.append(list(_pieces(explanation.text_pair, "text_pair", explanation.spans)))
    strengths = [abs(span.score) for span in explanation.spans]
    # A notebook may show many explanations on one page, and their anchors must differ.
    digest = hashlib.sha256(repr((number, explanation.label, explanation.spans)).encode()).hexdigest()
    return {
        "explanation": explanation,
        "anchor": f"gp-{digest[:8]}",
        "name": f"Text {number + 1}" if explanation.name is None else explanation.name,
        "answers": [(label, score) for label, score in ranked if label in predicted],
        "quotations": list(_quotations(explanation)),
        "texts": texts,
        "bars": _bars(strengths),
        "probabilities": [(label, score) for label, score in ranked if label in shown],
        "hidden_labels": sum(label not in shown for label, _ in ranked),
        # The shading divides by this.
        "strongest": max(strengths) if any(strengths) else 1,
    }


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


def _quotations(explanation: Explained) -> Iterator[_Quotations]:
    """Yields the quotations of the explained label, and then those of any other label that is predicted."""
    spans_by_label = {explanation.label: explanation.spans}
    if explanation.spans_by_label:
        spans_by_label.update(explanation.spans_by_label.items())
    for label, spans in spans_by_label.items():
        strongest_first = sorted(enumerate(spans), key=lambda numbered: -abs(numbered[1].score))
        supporting = [(number, span) for number, span in strongest_first if span.score > 0]
        opposing = [(number, span) for number, span in strongest_first if span.score < 0]
        yield _Quotations(label, supporting[:_QUOTATIONS_A_SIDE], opposing[:_QUOTATIONS_A_SIDE])
