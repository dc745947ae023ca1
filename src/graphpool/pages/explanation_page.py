"""Explanations as HTML that needs no network and no script."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .rendering import render

if TYPE_CHECKING:
    from ..explanations.evidence import Explanation

_MOST_PROBABILITIES, _QUOTATIONS = 5, 3
# Any more, and the strip's bars would be too thin to see or to click.
_MOST_BARS = 160


class _Piece(NamedTuple):
    text: str
    number: int | None = None  # the span's, or None for the text between spans


def _pieces(explanation: "Explanation", part: str, text: str) -> Iterator[_Piece]:
    position = 0
    for number, span in enumerate(explanation.spans):
        if span.part == part:
            yield _Piece(text[position : span.start])
            yield _Piece(text[span.start : span.end], number)
            position = span.end
    yield _Piece(text[position:])


def _bars(explanation: "Explanation") -> list[int]:
    """The number of the strongest span in each stretch of the strip."""
    strengths = [abs(span.score) for span in explanation.spans]
    numbers, size = range(len(strengths)), math.ceil(len(strengths) / _MOST_BARS) or 1
    return [max(numbers[start : start + size], key=strengths.__getitem__) for start in numbers[::size]]


def _quotations(explanation: "Explanation") -> Iterator[tuple[str | None, list[Any], list[Any]]]:
    """Each explained label, with the numbered spans that speak most for it and most against it."""
    for label, spans in ({explanation.label: explanation.spans} | (explanation.spans_by_label or {})).items():
        ranked = sorted(enumerate(spans), key=lambda one: -abs(one[1].score))
        sides = [one for one in ranked if one[1].score > 0], [one for one in ranked if one[1].score < 0]
        yield label, sides[0][:_QUOTATIONS], sides[1][:_QUOTATIONS]


def _view(explanation: "Explanation", number: int) -> dict[str, Any]:
    texts, prediction = {"text": explanation.text, "text_pair": explanation.text_pair}, explanation.prediction
    ranked = sorted(prediction.get("scores", {}).items(), key=lambda item: -item[1])
    answers = prediction.get("labels", [prediction["label"]] if "label" in prediction else [])
    shown = {*answers, explanation.label, *dict(ranked[:_MOST_PROBABILITIES])}
    # A notebook may show many on one page, and their anchors must differ.
    digest = hashlib.sha256(repr((number, explanation.label, explanation.spans)).encode()).hexdigest()
    return {
        "e": explanation,
        "anchor": f"gp-{digest[:8]}",
        "name": f"Text {number + 1}" if explanation.name is None else explanation.name,
        "answers": [(label, score) for label, score in ranked if label in answers],
        "quotations": list(_quotations(explanation)),
        "texts": [list(_pieces(explanation, part, text)) for part, text in texts.items() if text is not None],
        "bars": _bars(explanation),
        "probabilities": [(label, score) for label, score in ranked if label in shown],
        "hidden_labels": sum(label not in shown for label, _ in ranked),
        "strongest": max((abs(span.score) for span in explanation.spans), default=0) or 1,
    }


def render_page(explanations: Sequence["Explanation"]) -> str:
    return render("explanations.html", views=[_view(one, number) for number, one in enumerate(explanations)])


def render_fragment(explanation: "Explanation") -> str:
    return render("fragment.html", views=[_view(explanation, 0)])
