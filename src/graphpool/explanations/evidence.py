"""What `explain` returns."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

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

    @staticmethod
    def edges_of(adjacency: Tensor) -> list[tuple[int, int]]:
        """The pairs i < j that adjacency [1, n, n] joins."""
        return [(i, j) for i, j in adjacency[0].triu(1).nonzero().tolist()]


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
    spans_by_label: dict[str, list[Span]] | None = field(default=None, repr=False)  # multi-label: each predicted one
    pages: Sequence[tuple[int, int | None]] = field(default=(), repr=False)  # from where each page of a PDF holds

    def quote(self, span: Span) -> str:
        return getattr(self, span.part)[span.start : span.end]

    def page(self, span: Span) -> int | None:
        """The page of a PDF on which a span starts."""
        index = bisect_right(self.pages, span.start, key=lambda page: page[0])
        return self.pages[index - 1][1] if index and span.part == "text" else None

    def quotations(self, count: int) -> list[dict[str, Any]]:
        """The best spans that support the prediction, with their words. Multi-label has so many for each label."""
        found = []
        for label, spans in ({None: self.spans} if self.spans_by_label is None else self.spans_by_label).items():
            for span in sorted((span for span in spans if span.score > 0), key=lambda span: -span.score)[:count]:
                optional = {"label": label, "page": self.page(span)}
                known = {key: value for key, value in optional.items() if value is not None}
                found.append({"text": self.quote(span)} | self._as_dict(span) | known)
        return found

    def _as_dict(self, span: Span) -> dict[str, Any]:
        return dict(zip(Span._fields if self.text_pair is not None else Span._fields[:3], span, strict=False))

    def to_dict(self) -> dict[str, Any]:
        record = {**self.prediction, "explained_label": self.label, "spans": list(map(self._as_dict, self.spans))}
        if self.spans_by_label is not None:
            record["spans_by_label"] = {key: list(map(self._as_dict, one)) for key, one in self.spans_by_label.items()}
        return record

    def to_html(self) -> str:
        """A page that needs no network."""
        return render_page([self])

    def _repr_html_(self) -> str:
        return render_fragment(self)
