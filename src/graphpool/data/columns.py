"""Which columns hold the text, the second text, the label and the id."""

from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from ..configuration.errors import GraphpoolError
from ..readers import column_names as names
from ..readers.table import ReadOptions, Table, as_names, column_key, is_empty, listing
from ..runtime.messages import option
from .label_values import as_mark

_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class Columns:
    """Column keys. Several text columns are joined, and several label columns are one 0/1 column for each label."""

    text: tuple[str, ...]
    pair: str | None
    labels: tuple[str, ...]
    id: str | None

    def as_record(self) -> dict[str, Any]:
        """What a model remembers of them."""
        return {
            "text": list(self.text) if len(self.text) > 1 else self.text[0],
            "pair": self.pair,
            "labels": list(self.labels),
        }

    def describe(self, table: Table) -> str:
        roles: dict[str, list[str | None]] = {"text": list(self.text), "second text": [self.pair]}
        roles |= {"label": list(self.labels), "id": [self.id]}
        used = {key for keys in roles.values() for key in keys}
        roles["not used"] = [key for key in table.columns if key not in used]
        shown = {role: [table.columns[key] for key in keys if key] for role, keys in roles.items()}
        return "; ".join(f"{role}: {listing(headers)}" for role, headers in shown.items() if headers)


def choose_columns(table: Table, options: ReadOptions, labelled: bool) -> Columns:
    """Follow the options, then the columns a model was trained on, then names and contents. Never guess between two."""
    sample: dict[str, list[Any]] = {key: [] for key in table.columns}
    for row in islice(table.rows(), _SAMPLE_ROWS):
        for key, cells in sample.items():
            if not is_empty(cell := row.cells.get(key)):
                cells.append(cell[:_SAMPLE_CHARACTERS] if isinstance(cell, str) else cell)

    _check_has_header(table, options, sample)
    labels = _given_labels(table, options) if labelled else ()
    identifier = _given(table, options.id_column, "id_column")
    free = [key for key in table.columns if key not in (*labels, identifier) and not names.is_unnamed(key)]
    text, pair = _choose_texts(table, options, free, sample)
    free = [key for key in free if key not in (*text, pair)]
    if labelled and not labels:
        labels = _choose_labels(table, free, sample)
    ids = [key for key in (*names.IDS, *free) if key in free and key not in labels and names.is_id(key)]
    columns = Columns(text, pair, labels, identifier or next(iter(ids), None))
    if {*text, pair} & set(labels) or pair in text:
        raise GraphpoolError(f"One column has two roles ({columns.describe(table)}). Name a column for each.")
    return columns


def _given(table: Table, name: str | None, keyword: str) -> str | None:
    if name is not None and column_key(name) not in table.columns:
        raise GraphpoolError(
            f"{table.name} has no column {name!r}. Give {option(keyword)} one of "
            f"{listing(table.columns.values(), most=40)}."
        )
    return None if name is None else column_key(name)


def _given_several(table: Table, given: Any, keyword: str) -> tuple[str, ...]:
    """A list of names, or names with commas between."""
    parts = [
        part for name in as_names(given) for part in ([name] if column_key(name) in table.columns else name.split(","))
    ]
    return tuple(key for part in parts if (key := _given(table, part, keyword)))


def _given_labels(table: Table, options: ReadOptions) -> tuple[str, ...]:
    if options.label_column is None:
        trained_on = as_names(options.trained_on.get("labels"))
        return trained_on if set(trained_on) <= table.columns.keys() else ()
    return _given_several(table, options.label_column, "label_column")


def _ambiguous(table: Table, role: str, candidates: list[str], options: str) -> GraphpoolError:
    headers = listing((table.columns[key] for key in candidates or table.columns), most=40)
    return GraphpoolError(f"{table.name}: cannot tell which column holds the {role}. Give {options} one of {headers}.")


def _choose_texts(
    table: Table, options: ReadOptions, free: list[str], sample: dict[str, list[Any]]
) -> tuple[tuple[str, ...], str | None]:
    text = _given_several(table, options.text_column, "text_column")
    pair = _given(table, options.pair_column, "pair_column")
    if text:
        return text, pair
    trained, trained_pair = as_names(options.trained_on.get("text")), options.trained_on.get("pair")
    missing = [key for key in trained if key not in free]
    if trained and not missing and pair is None and trained_pair in (*free, None):
        return trained, trained_pair
    # A table with nothing but "text" holds texts that are already joined.
    if 0 < len(missing) < len(trained) and set(free) - {"text_pair"} != {"text"}:
        raise GraphpoolError(
            f"The model joins the columns {listing(trained)}, and {table.name} lacks {listing(missing)}. "
            f"Add that, or name the columns to read with {option('text_column')}."
        )
    for first, second in names.PAIRS:
        if first in free and second in free and pair in (second, None):
            return (first,), second
    free = [key for key in free if key != pair]
    if "text" in free:
        return ("text",), pair

    def strings(key: str) -> list[str]:
        return [cell for cell in sample[key] if isinstance(cell, str)] or [""]

    possible = [key for key in free if key not in names.LABELS and not names.is_id(key)]
    prose = [key for key in possible if key in names.TEXTS or fmean(len(cell.split()) for cell in strings(key)) >= 3]
    # Some scripts have no spaces between words.
    prose = prose or [key for key in possible if fmean(map(len, strings(key))) >= 15] or possible
    if len(prose) != 1:
        raise _ambiguous(table, "text", prose, f"{option('text_column')} (and, for pairs, {option('pair_column')})")
    return (prose[0],), pair


def _choose_labels(table: Table, free: list[str], sample: dict[str, list[Any]]) -> tuple[str, ...]:
    """The label columns; none when nothing is left that could be one."""
    possible = [key for key in free if not names.is_id(key) or key.removesuffix("_id") in names.LABELS]
    marks = [key for key in possible if all(as_mark(cell) is not None for cell in sample[key])]
    for candidates in (
        [key for key in possible if key in ("label", "labels")],
        [key for key in possible if key in table.class_names],
        [key for key in possible if key in names.LABELS and not (key in marks and len(marks) > 2)],
    ):
        if len(candidates) > 1:
            raise _ambiguous(table, "label", candidates, option("label_column"))
        if candidates:
            return (candidates[0],)
    if len(possible) > 1 and marks != possible:
        raise _ambiguous(
            table, "label", possible, f"{option('label_column')} (several 0/1 columns with commas between)"
        )
    return tuple(possible)


def _check_has_header(table: Table, options: ReadOptions, sample: dict[str, list[Any]]) -> None:
    """Refuse a file whose first row is data, which would be lost as the header."""
    if (
        table.header_is_certain
        or options.text_column
        or table.columns.keys() & ({"text", "label"} | options.named_columns())
    ):
        return
    recurs = any(header in map(str, sample[key]) for key, header in table.columns.items())
    familiar = table.columns.keys() & (names.ANY_TEXT | names.LABELS)
    words = max(len(header.split()) for header in table.columns.values())
    if (recurs and len(familiar) < 2) or (not familiar and words >= (3 if len(table.columns) == 1 else 4)):
        raise GraphpoolError(
            f"{table.name} seems to have no header: its first row is {listing(table.columns.values())}. Add a first "
            "row that names the columns, such as text,label. "
            f"If that is the header, name it with {option('text_column')}."
        )
