"""The public types of what calls give back. They are plain lists and dicts to a program, and tables in a notebook."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, TypeVar

from .pages.tables import html_table
from .writers.table_rows import flatten_record

if TYPE_CHECKING:
    from .evaluation.scoring import Evaluation

Record = TypeVar("Record", bound=Mapping[str, Any])


class DataSummary(TypedDict):
    """What a dry run understood of the data."""

    rows: dict[str, int]
    columns: dict[str, Any]
    problem_type: str
    words: dict[str, int]
    first_text: str
    labels: NotRequired[dict[str, int]]
    targets: NotRequired[dict[str, float]]


class AuditRecord(TypedDict):
    """How doubtful the label of one row is."""

    id: str | int
    label: str | list[str] | float
    suggested: str | list[str] | float
    score: float
    row: int
    split: str


class Records(list[Record]):
    """One result for each text."""

    def __init__(self, records: Sequence[Record] = (), unreadable: int = 0) -> None:
        super().__init__(records)
        self.unreadable = unreadable  # the documents whose records hold an error

    def _repr_html_(self) -> str:
        return html_table([flatten_record(dict(record)) for record in self])


class Scores(dict[str, Any]):
    """The metrics by name. `evaluation` has the predictions and the references behind them."""

    evaluation: "Evaluation"

    def _repr_html_(self) -> str:
        return html_table([self])


class Search(dict[str, Any]):
    """The best trial: its `settings`, its `validation` score, and the `recipe` that repeats it."""

    def _repr_html_(self) -> str:
        return html_table(
            [{f"validation {name}": score for name, score in self["validation"].items()} | self["settings"]]
        )
