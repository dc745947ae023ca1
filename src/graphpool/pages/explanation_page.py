"""Explanations as HTML that needs no network and no script."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

if TYPE_CHECKING:
    from ..explanations.evidence import Explanation

_MOST_PROBABILITIES = 8
# Any more, and the strip's bars would be too thin to see or to click.
_MOST_BARS = 160


class _Piece(NamedTuple):
    text: str
    number: int | None = None  # the span's, or None for the text between spans


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(name)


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


def _view(explanation: "Explanation", number: int) -> dict[str, Any]:
    texts = {"text": explanation.text, "text_pair": explanation.text_pair}
    ranked = sorted(explanation.prediction.get("scores", {}).items(), key=lambda item: -item[1])
    shown = {*explanation.prediction.get("labels", ()), explanation.label, *dict(ranked[:_MOST_PROBABILITIES])}
    # A notebook may show many on one page, and their anchors must differ.
    digest = hashlib.sha256(repr((number, explanation.label, explanation.spans)).encode()).hexdigest()
    return {
        "e": explanation,
        "anchor": f"gp-{digest[:8]}",
        "texts": [list(_pieces(explanation, part, text)) for part, text in texts.items() if text is not None],
        "bars": _bars(explanation),
        "probabilities": [(label, score) for label, score in ranked if label in shown],
        "hidden_labels": sum(label not in shown for label, _ in ranked),
        "strongest": max((abs(span.score) for span in explanation.spans), default=0) or 1,
    }


def render_page(explanations: Sequence["Explanation"]) -> str:
    return _template("page.html.jinja").render(views=[_view(one, number) for number, one in enumerate(explanations)])


def render_fragment(explanation: "Explanation") -> str:
    return _template("sections.html.jinja").render(views=[_view(explanation, 0)])
