"""What `explain` returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..pages.explanation_page import render_fragment, render_page


class Span(NamedTuple):
    """`text[start:end]` and how much it supports the explained label; a negative score speaks against it."""

    start: int
    end: int
    score: float
    part: str = "text"  # or "text_pair": the string that the offsets index


@dataclass
class Picture:
    """The model's graph over one text."""

    tokens: list[str] = field(default_factory=list)  # VISPool's nodes
    chunk_scores: list[float] = field(default_factory=list)  # HiPool's nodes
    edges: list[tuple[int, int]] = field(default_factory=list)
    level_sizes: list[int] = field(default_factory=list)  # HiPool's clusters in each layer
    pool_stride: int = 1


@dataclass
class Explanation:
    """Why a model gave one text its prediction. It displays itself in a notebook."""

    text: str = field(repr=False)
    text_pair: str | None = field(repr=False)
    prediction: dict[str, Any]  # as `graphpool predict` writes it
    label: str | None  # the explained one; None for regression
    spans: list[Span]  # in reading order, without overlap
    picture: Picture = field(repr=False)
    truncated: bool = False  # the model did not read the end of the text, which so has no spans
    name: str | None = None  # a heading for the page

    def to_dict(self) -> dict[str, Any]:
        fields = Span._fields if self.text_pair is not None else Span._fields[:3]
        spans = [dict(zip(fields, span, strict=False)) for span in self.spans]
        return {**self.prediction, "explained_label": self.label, "spans": spans}

    def to_html(self) -> str:
        """A page that needs no network."""
        return render_page([self])

    def _repr_html_(self) -> str:
        return render_fragment(self)
