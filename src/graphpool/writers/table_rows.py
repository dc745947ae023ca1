"""Lays records, which may hold lists and dicts, out as the flat rows of a table."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class RecordTable:
    """The records to write, and how they are laid out in a format that has columns.

    Attributes:
        records: The records. They may be computed while they are read.
        like: A record that has all the columns. Without it, the first record decides them.
        ranked: As in `flatten_record`.
    """

    records: Iterable[Mapping[str, Any]]
    like: Mapping[str, Any] | None = None
    ranked: bool = False

    def rows(self, keep_lists: bool = False) -> Iterator[list[object]]:
        """Yields the header, and then each record's cells. A field that a record lacks gives None."""
        flat_records = (flatten_record(record, self.ranked, keep_lists) for record in self.records)
        if self.like:
            header = list(flatten_record(self.like, self.ranked, keep_lists))
            yield list(header)
        else:
            first = next(flat_records, None)
            if not first:
                return
            header = list(first)
            yield list(header)
            yield list(first.values())
        for cells in flat_records:
            yield list(map(cells.get, header))

    def rereadable(self) -> Self:
        """Returns a table that can be read more than once. Records that come from an iterator are kept in memory."""
        if isinstance(self.records, Iterator):
            return replace(self, records=list(self.records))
        return self


def flatten_record(record: Mapping[str, Any], ranked: bool = False, keep_lists: bool = False) -> dict[str, Any]:
    """Returns a record's cells by the name of their column.

    Args:
        record: The fields of one result.
        ranked: The scores are the best few, so their labels differ between records. They become the columns label:1,
            score:1, label:2 and so on, in place of one column for each label.
        keep_lists: A list stays in one cell. Otherwise an embedding takes a column for each number, and any other
            list is joined with "|".
    """
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if name == "scores" and isinstance(value, Mapping):
            cells.update(_score_cells(value, ranked))
        elif name == "evidence" and isinstance(value, list) and all(isinstance(one, Mapping) for one in value):
            cells[name] = "\n".join(map(_quotation_line, value))
        elif keep_lists or not isinstance(value, list):
            cells[name] = value
        elif name == "embedding":
            cells.update({f"embedding:{index}": number for index, number in enumerate(value)})
        else:
            cells[name] = "|".join(map(str, value))
    return cells


def _score_cells(scores: Mapping[str, float], ranked: bool) -> Mapping[str, str | float]:
    """Returns a cell for each label's score or, if `ranked`, a label and a score for each rank."""
    if not ranked:
        return {f"score:{label}": score for label, score in scores.items()}
    cells: dict[str, str | float] = {}
    for rank, (label, score) in enumerate(scores.items(), start=1):
        cells[f"label:{rank}"] = label
        cells[f"score:{rank}"] = score
    return cells


def _quotation_line(quotation: Mapping[str, Any]) -> str:
    """Returns a quotation on one line, as in "billing: I was charged twice. (page 2)"."""
    line = " ".join(quotation["text"].split())
    if "label" in quotation:
        line = f"{quotation['label']}: {line}"
    if "page" in quotation:
        line = f"{line} (page {quotation['page']})"
    return line


def as_json(cell: object) -> object:
    """Returns a cell as a value that JSON can hold. What JSON has no type for, such as a date, becomes text."""
    if isinstance(cell, float) and math.isnan(cell):
        return None
    if isinstance(cell, float) and math.isinf(cell):
        return str(cell)
    if isinstance(cell, list):
        return [as_json(item) for item in cell]
    if isinstance(cell, str | int | float | None):
        return cell
    return str(cell)
