"""An explanation, and the graph that it shows."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ..pages.explanation_page import render_fragment, render_page
from ..results import ExplanationRecord, Prediction, Quotation, SpanRecord
from .phrases import join_into_phrases
from .spans import Span


@dataclass
class Picture:
    """The model's graph over one text, as the page draws it."""

    tokens: list[str] = field(default_factory=list)  # VISPool's nodes
    chunk_scores: list[float] = field(default_factory=list)  # HiPool's nodes
    edges: list[tuple[int, int]] = field(default_factory=list)
    level_sizes: list[int] = field(default_factory=list)  # the number of HiPool's clusters in each layer
    pool_stride: int = 1

    @staticmethod
    def edges_of(adjacency: Tensor) -> list[tuple[int, int]]:
        """Returns the pairs of nodes i < j that adjacency [1, nodes, nodes] joins."""
        return [(i, j) for i, j in adjacency[0].triu(1).nonzero().tolist()]


@dataclass
class Explanation:
    """The reasons why a model gave one text its prediction. It displays itself in a notebook.

    Attributes:
        text: The text.
        text_pair: The second text of a pair, or None.
        prediction: The model's answer, under the keys that `predict` uses.
        label: The explained label, or None for regression.
        spans: The scored spans, in reading order and without overlap.
        picture: The model's graph over the text.
        truncated: The model did not read the end of the text, so that part has no spans.
        name: The text's heading in a page, which is its id if it has one.
        spans_by_label: Only for multi-label: the spans for each predicted label.
        pages: Only for a PDF: the index of the character at which each page starts, with the page's number.
        row: The number of the text's row, as in the results. A page shows it for a text without a `name`.
        spans_are_words: The spans are single words, which quotations join into phrases.

    Example:
        explanation = predictor.explain("I was charged twice. Please call me back.")
        for span in explanation.spans:
            print(explanation.quote(span), span.score)
    """

    text: str = field(repr=False)
    text_pair: str | None = field(repr=False)
    prediction: Prediction
    label: str | None
    spans: list[Span]
    picture: Picture = field(repr=False)
    truncated: bool = False
    name: str | None = None
    spans_by_label: dict[str, list[Span]] | None = field(default=None, repr=False)
    pages: Sequence[tuple[int, int | None]] = field(default=(), repr=False)
    row: int | None = field(default=None, repr=False)
    spans_are_words: bool = field(default=False, repr=False)

    def quote(self, span: Span) -> str:
        """Looks up the words of a span.

        Args:
            span: One of this explanation's spans.

        Returns:
            The part of `text`, or of `text_pair`, that the span covers.

        Example:
            print(explanation.quote(explanation.spans[0]))
        """
        return getattr(self, span.part)[span.start : span.end]

    def page(self, span: Span) -> int | None:
        """Looks up the page of a PDF on which a span starts.

        Args:
            span: One of this explanation's spans.

        Returns:
            The page's number, from 1, or None if the span is not in a PDF.

        Example:
            print(explanation.page(explanation.spans[0]))
        """
        pages_begun = bisect_right(self.pages, span.start, key=lambda page: page[0])
        if span.part != "text" or not pages_begun:
            return None
        _, number = self.pages[pages_begun - 1]
        return number

    def phrases(self, label: str | None = None) -> list[Span]:
        """Joins neighbouring words that point the same way, as quotations do. Sentences and chunks stay as they are.

        Args:
            label: For multi-label, one of the predicted labels. By default, the explained label.

        Returns:
            Spans in reading order. Each has the sum of its words' scores.

        Example:
            for phrase in explanation.phrases():
                print(explanation.quote(phrase), phrase.score)
        """
        spans = self.spans if label is None or label == self.label else (self.spans_by_label or {})[label]
        if not self.spans_are_words:
            return spans
        return join_into_phrases(spans, {"text": self.text, "text_pair": self.text_pair or ""})

    def quotations(self, count: int) -> list[Quotation]:
        """Quotes the sentences or the phrases that most support the prediction.

        Args:
            count: The most spans to quote. Multi-label quotes this many for each predicted label.

        Returns:
            The quotations, the strongest first. A span that does not support the label is never quoted.

        Example:
            for quotation in explanation.quotations(3):
                print(quotation["text"])
        """
        if self.spans_by_label is None:
            return [self._quotation(span, None) for span in _strongest_support(self.phrases(), count)]
        quotations = []
        for label in self.spans_by_label:
            quotations += [self._quotation(span, label) for span in _strongest_support(self.phrases(label), count)]
        return quotations

    def to_dict(self) -> ExplanationRecord:
        """Converts the explanation to the form in which `explain` writes it.

        Returns:
            The prediction, the explained label and the spans, as a dict that JSON can hold.

        Example:
            print(json.dumps(explanation.to_dict()))
        """
        record = ExplanationRecord(**self.prediction)
        record["explained_label"] = self.label
        record["spans"] = [self._span_record(span) for span in self.spans]
        if self.spans_by_label is not None:
            record["spans_by_label"] = {
                label: [self._span_record(span) for span in spans] for label, spans in self.spans_by_label.items()
            }
        return record

    def to_html(self) -> str:
        """Shows the text with its spans shaded, and the model's graph.

        Returns:
            A whole HTML page, which needs no network.

        Example:
            Path("why.html").write_text(explanation.to_html(), encoding="utf-8")
        """
        return render_page([self])

    def _repr_html_(self) -> str:
        return render_fragment(self)

    def _span_record(self, span: Span) -> SpanRecord:
        record = SpanRecord(start=span.start, end=span.end, score=span.score)
        if self.text_pair is not None:
            record["part"] = span.part
        return record

    def _quotation(self, span: Span, label: str | None) -> Quotation:
        quotation: Quotation = {"text": self.quote(span), **self._span_record(span)}
        if label is not None:
            quotation["label"] = label
        page = self.page(span)
        if page is not None:
            quotation["page"] = page
        return quotation


def _strongest_support(spans: list[Span], count: int) -> list[Span]:
    """Returns at most `count` spans that have a positive score, the highest first."""
    supporting = [span for span in spans if span.score > 0]
    return sorted(supporting, key=lambda span: -span.score)[:count]
