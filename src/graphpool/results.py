"""The public types of what calls give back. They are plain lists and dicts to a program, and tables in a notebook."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypeAlias, TypedDict, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from .data.summary_record import DataSummary as DataSummary
from .evaluation.change_records import LabelChange as LabelChange
from .evaluation.change_records import MetricChange as MetricChange
from .evaluation.change_records import ModelChange as ModelChange
from .pages.tables import html_table
from .writers.table_rows import flatten_record

if TYPE_CHECKING:
    import pandas

    from .evaluation.scoring import Evaluation

Record = TypeVar("Record", bound=Mapping[str, Any])

Embeddings: TypeAlias = NDArray[np.float32]
"""What `Predictor.embed` returns: a NumPy array with one row for each text."""


class SpanRecord(TypedDict):
    """A span of a text with its score, as a dict.

    Attributes:
        start: The index of the span's first character.
        end: The index after its last character.
        score: How much it supports the explained label. A negative score speaks against the label.
        part: Only for a pair: "text" or "text_pair", the string that `start` and `end` index.

    Example:
        first = predictor.explain(text).to_dict()["spans"][0]
        print(text[first["start"] : first["end"]], first["score"])
    """

    start: int
    end: int
    score: float
    part: NotRequired[str]


class Quotation(SpanRecord):
    """A span that supports a prediction, with its words. It also has the keys of a `SpanRecord`.

    Attributes:
        text: The words of the span.
        label: Only for multi-label: the predicted label that it supports.
        page: Only for a PDF or a presentation: the page on which it starts.

    Example:
        for quotation in predictor.predict("contract.pdf", evidence=3)[0]["evidence"]:
            print(quotation["page"], quotation["text"])
    """

    text: str
    label: NotRequired[str]
    page: NotRequired[int]


class Prediction(TypedDict, total=False):
    """The record of one text. Which keys it has depends on the model, the data and the options.

    A record also has each of the `keep_columns`, and keeps the name of an id column that is not called "id". A type
    checker cannot know those names, so read them with `get`.

    Attributes:
        id: The text's id, where the data has ids.
        label: Single-label: the most likely label.
        labels: Multi-label: the labels that apply.
        score: Single-label: the probability of `label`. Regression: the predicted number.
        scores: The probability of each label, by its name.
        path: With `fast`: "fast" if the cheap terms answered, or "full" if the encoder ran.
        novelty: Beside `review`, for a model that has prototypes: the share of its held-out texts that were more like
            the training texts than this one is. About 5% of ordinary texts pass 0.95.
        review: With `min_accuracy`, `min_recall` or `max_novelty`: whether a person should check this prediction.
        evidence: With `evidence`: the quotations that most support the prediction.
        row: The number of the text's row in its source.
        notes: Only where a document's text may differ from what a person sees: a sentence for each cause.
        error: Why the document or the row cannot be read. Such a record has no prediction.

    Example:
        prediction = predictor.predict("I was charged twice.")[0]
        print(prediction["label"], prediction["score"])
    """

    id: str | int | None
    label: str
    labels: list[str]
    score: float
    scores: dict[str, float]
    path: Literal["fast", "full"]
    novelty: float
    review: bool
    evidence: list[Quotation]
    row: int
    notes: list[str]
    error: str


class ExplanationRecord(Prediction, total=False):
    """An explanation as a dict that JSON can hold. It also has the prediction, under the keys of a `Prediction`.

    Attributes:
        explained_label: The label that the spans are scored for, or None for regression.
        spans: The scored spans, in reading order.
        spans_by_label: Only for multi-label: the spans for each predicted label.

    Example:
        record = predictor.explain("I was charged twice.").to_dict()
        print(record["explained_label"], record["spans"])
    """

    explained_label: str | None
    spans: list[SpanRecord]
    spans_by_label: dict[str, list[SpanRecord]]


class AuditRecord(TypedDict):
    """What `audit` says of the label of one row.

    Attributes:
        id: The row's id, or its number if it has none.
        label: The label that the data gives it.
        suggested: The answer of a model that did not train on the row.
        score: How doubtful the label is. A higher score means more doubt.
        row: The row's number in its source.
        split: The split that the row is in.

    Example:
        for record in graphpool.audit("tickets.csv")[:10]:
            print(record["id"], record["label"], record["suggested"])
    """

    id: str | int
    label: str | list[str] | float
    suggested: str | list[str] | float
    score: float
    row: int
    split: str


class Suggestion(TypedDict):
    """A row that `suggest` finds worth labelling.

    Attributes:
        id: The row's id, or its number if it has none.
        row: The row's number in its source. For data in memory, that is its position, from 0.
        split: "train", or "unlabelled" for a text of that option.
        suggested: The guess, which is a label or a number. It is None while fewer than two labels are known.
        score: How sure a guessed label is, from 0 to 1. It is not calibrated. Any other guess has None.
        text: The row's text.

    Example:
        for record in graphpool.suggest(frame, count=20):
            print(record["row"], record["suggested"], record["text"])
    """

    id: str | int
    row: int
    split: str
    suggested: str | float | None
    score: float | None
    text: str


class Records(list[Record]):
    """A list with one record for each text. A notebook shows it as a table.

    Args:
        records: The records.
        unreadable: How many of them hold an error, as their document or row cannot be read.
        review_notices: For each promise that cannot be reached, a message that says so. All records then have `review`.
        schema: A record with every field that these can have, which gives `to_pandas` its columns.
        ranked: The `scores` are only the best few, from `top_k`.

    Example:
        records = predictor.predict("contracts/")
        print(len(records), records.unreadable)
    """

    # Records that an earlier release pickled have neither.
    _schema: Mapping[str, Any] | None = None
    _ranked = False

    def __init__(
        self,
        records: Sequence[Record] = (),
        unreadable: int = 0,
        review_notices: Sequence[str] = (),
        *,
        schema: Mapping[str, Any] | None = None,
        ranked: bool = False,
    ) -> None:
        super().__init__(records)
        self.unreadable = unreadable
        self.review_notices = list(review_notices)
        self._schema = schema
        self._ranked = ranked

    def to_pandas(self) -> "pandas.DataFrame":
        """Lays the records out as a flat table, with the columns that a Parquet file of them has.

        Returns:
            A frame with a row for each record, in order. Each label has a column such as "score:billing" or, with
            `top_k`, each rank has "label:1" and "score:1". A list, such as `labels`, stays in one cell.

        Example:
            frame = predictor.predict(["I was charged twice.", "Where is my card?"]).to_pandas()
            print(frame[["label", "score"]])
        """
        # pandas takes a while to import, which predicting should not wait for.
        import pandas

        header = flatten_record(self._schema or {}, self._ranked, keep_lists=True)
        rows = [flatten_record(record, self._ranked, keep_lists=True) for record in self]
        columns = {}
        for name in dict.fromkeys(chain(header, *rows)):
            cells = [row.get(name) for row in rows]
            # Beside a missing cell, pandas would make whole numbers into floats, and so round a long id.
            has_gap_in_integers = {type(cell) for cell in cells} == {int, type(None)}
            columns[name] = pandas.Series(cells, dtype=object if has_gap_in_integers else None)
        return pandas.DataFrame(columns)

    def _repr_html_(self) -> str:
        return html_table([flatten_record(dict(record)) for record in self])


class Scores(dict[str, float | None]):
    """A dict of the metrics by name, with the number of `texts`. A metric that is undefined for the data is None.

    After a comparison with an older model, it also has a `ModelChange` under "against".

    Attributes:
        evaluation: The `predictions` and the `references` that the metrics were computed from.

    Example:
        scores = predictor.evaluate("test.csv")
        print(scores["accuracy"], scores["texts"])
    """

    evaluation: "Evaluation"

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, name: Literal["against"], /) -> ModelChange: ...  # type: ignore[overload-overlap]

        @overload
        def __getitem__(self, name: str, /) -> float | None: ...

        def __getitem__(self, name: str, /) -> ModelChange | float | None: ...

    def _repr_html_(self) -> str:
        if "against" not in self:
            return html_table([self])
        change = self["against"]
        rows = [{"metric": name, **metric} for name, metric in change["metrics"].items()]
        note = f"Of {self['texts']:,} texts, {change['fixed']:,} are fixed and {change['broken']:,} are broken."
        if change["lost_labels"]:
            note += f" Labels lost: {', '.join(change['lost_labels'])}."
        return html_table(rows, note) + html_table(change["worse_labels"])


class Search(dict[str, Any]):
    """A dict of the best trial of `tune`: its `settings`, its `validation` scores, and the `recipe` that repeats it.

    Example:
        search = graphpool.tune("tickets.csv", trials=10)
        predictor = graphpool.train("tickets.csv", recipe=search["recipe"])
    """

    def _repr_html_(self) -> str:
        scores = {f"validation {name}": score for name, score in self["validation"].items()}
        return html_table([scores | self["settings"]])
