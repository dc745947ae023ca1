"""Which columns hold the text, the second text, the label and the id."""

import logging
import re
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from ..configuration.errors import GraphpoolError
from ..readers import column_names as names
from ..readers.named_files import FileFinder, look_like_files, with_named_files
from ..readers.table import ReadOptions, Table, as_names, check_saved, column_key, is_empty, is_position, listing
from ..runtime.messages import option
from .cell_kinds import mean_words, other_than_prose
from .header_check import check_has_header
from .label_values import as_mark

logger = logging.getLogger(__name__)

# The filled cells of some rows, by column key.
Sample = dict[str, list[Any]]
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


def choose_columns(table: Table, options: ReadOptions, labelled: bool) -> tuple[Table, Columns]:
    """Follow the options, then the columns a model was trained on, then names and contents. Never guess between two.

    Where the texts are in files that the cells name, the table that is returned has read them.
    """
    sample: Sample = {key: [] for key in table.columns}
    is_documents = False
    for row in islice((row for row in table.rows() if row.cells), _SAMPLE_ROWS):
        is_documents = bool(row.documents)
        for key, cells in sample.items():
            if not is_empty(cell := row.cells.get(key)):
                cells.append(_shortened(cell))

    check_has_header(table, options, sample)
    labels = _given_labels(table, options) if labelled else ()
    identifier = _given(table, options.id_column, "id_column")
    free = [key for key in table.columns if key not in (*labels, identifier) and not names.is_unnamed(key)]
    files = {} if is_documents else _file_columns(table, options, sample)
    text, pair = _choose_texts(table, options, free + [identifier] * (identifier in files), sample, files)
    free = [key for key in free if key not in (*text, pair)]
    if labelled and not labels:
        labels = _choose_labels(table, [key for key in free if key not in files], sample)
    ids = [key for key in (*names.IDS, *free) if key in free and key not in labels and names.is_id(key)]
    named_files = [key for key in (*text, pair) if key and key in files]
    columns = Columns(text, pair, labels, identifier or next(iter(ids + named_files), None))
    if {*text, pair} & set(labels) or pair in text:
        raise GraphpoolError(f"One column has two roles ({columns.describe(table)}). Name a column for each.")
    _check_chosen(table, options, columns, sample, files)
    for key in named_files:
        table = with_named_files(table, key, options)
    return table, columns


def _shortened(cell: Any) -> Any:
    """A long cell's start. A path or a URL is known by its end, so one line of moderate length stays whole."""
    if not isinstance(cell, str) or (len(cell) < 5 * _SAMPLE_CHARACTERS and look_like_files([cell])):
        return cell
    return cell[:_SAMPLE_CHARACTERS]


def _file_columns(table: Table, options: ReadOptions, sample: Sample) -> dict[str, bool]:
    """The columns that name files, and whether those are found."""
    finder = FileFinder(table, options)
    # Texts that a program passes are never taken for paths, unless it names a folder.
    plain = (
        {"text", "text_pair"}
        if table.header_is_certain and not finder.folders and table.columns.keys() <= {"text", "text_pair"}
        else set()
    )
    found = {key: finder.finds_most(cells) for key, cells in sample.items() if key not in plain | names.LABELS}
    return {key: exist for key, exist in found.items() if look_like_files(sample[key]) or (exist and key != "text")}


def _check_chosen(table: Table, options: ReadOptions, columns: Columns, sample: Sample, files: dict[str, bool]) -> None:
    roles = {"text_column": columns.text, "pair_column": as_names(columns.pair), "label_column": columns.labels}
    for keyword, key in ((keyword, key) for keyword, keys in roles.items() for key in keys):
        if f"{key}_(2)" in table.columns and getattr(options, keyword) is None:
            first, second = table.columns[key], table.columns[f"{key}_(2)"]
            raise GraphpoolError(
                f"{table.name} has two columns named {first!r}. "
                f"Choose with {option(keyword, first)} or {option(keyword, second)}."
            )
        kind = "names of files" if look_like_files(sample[key]) else other_than_prose(sample[key])
        if keyword != "label_column" and key not in files and kind not in (None, "lists") and len(sample[key]) > 2:
            logger.warning(f"{table.name}: the text column {table.columns[key]!r} holds {kind}, not writing.")
    for row in islice(table.rows(), _SAMPLE_ROWS):
        for key in columns.labels:
            check_saved(row, key)


def _given(table: Table, name: Any, keyword: str) -> str | None:
    """The key of a column that is named by its header, or by its position from 1."""
    if name is None:
        return None
    if column_key(name) in table.columns:
        return column_key(name)
    if is_position(str(name)) and 1 <= int(name) <= len(table.columns):
        return list(table.columns)[int(name) - 1]
    raise GraphpoolError(
        f"{table.name} has no column {name!r}. "
        f"Give {option(keyword)} one of {listing(table.columns.values(), most=40)}."
    )


def given_columns(table: Table, given: Any, keyword: str) -> tuple[str, ...]:
    """A list of names, or names with commas between. A nested record's name stands for all its fields."""
    parts = [
        part for name in as_names(given) for part in ([name] if column_key(name) in table.columns else name.split(","))
    ]
    keys: list[Any] = []
    for part in parts:
        fields = [key for key in table.columns if key.startswith(f"{column_key(part)}.")]
        keys += fields if fields and column_key(part) not in table.columns else [_given(table, part, keyword)]
    return tuple(keys)


def _given_labels(table: Table, options: ReadOptions) -> tuple[str, ...]:
    if options.label_column is None:
        trained_on = as_names(options.trained_on.get("labels"))
        return trained_on if set(trained_on) <= table.columns.keys() else ()
    return given_columns(table, options.label_column, "label_column")


def _ambiguous(table: Table, role: str, candidates: list[str], keyword: str, note: str = "") -> GraphpoolError:
    headers = [table.columns[key] for key in candidates or table.columns]
    return GraphpoolError(
        f"{table.name}: cannot tell which column holds the {role}. Name one of {listing(headers, most=40)}, "
        f"as with {' or '.join(option(keyword, header) for header in headers[:2])}.{note}"
    )


def _choose_texts(
    table: Table, options: ReadOptions, free: list[Any], sample: Sample, files: dict[str, bool]
) -> tuple[tuple[str, ...], str | None]:
    text = given_columns(table, options.text_column, "text_column")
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
    for parent in dict.fromkeys(["", *(key.removesuffix(names.leaf(key)) for key in free)]):
        for first, second in names.PAIRS:
            if parent + first in free and parent + second in free and pair in (parent + second, None):
                return (parent + first,), parent + second
    candidates = _text_candidates([key for key in free if key != pair], sample, files)
    if len(candidates) != 1:
        note = f" Commas between names join columns, and {option('pair_column')} names the second text of a pair."
        raise _ambiguous(table, "text", candidates, "text_column", note)
    return (candidates[0],), pair


def _text_candidates(free: list[str], sample: Sample, files: dict[str, bool]) -> list[str]:
    """The columns that fit best. Dates, URLs and ids never do."""
    unnamed = [key for key in free if names.leaf(key) not in names.LABELS and not names.is_id(key)]
    possible = [key for key in unnamed if key not in files and not other_than_prose(sample[key])]
    if "text" in possible or ("text" in free and files.get("text")):
        return ["text"]
    if nested := [key for key in possible if names.leaf(key) == "text" and mean_words(sample[key]) >= 1]:
        return nested
    prose = [key for key in possible if names.leaf(key) in names.TEXTS or mean_words(sample[key]) >= 3]
    if found := [key for key in free if files.get(key)]:
        # A title or a remark beside the documents is not a rival to them.
        rivals = [key for key in prose if names.leaf(key) in names.BODIES or mean_words(sample[key]) >= 20]
        return ([key for key in found if look_like_files(sample[key])] or found) + [
            key for key in rivals if sample[key]
        ]
    if "text" in free:
        return ["text", *prose]
    # A few words beside the names of files that are not found are more likely a remark than the text.
    lost = [key for key in free if key in files]
    if lost and not any(names.leaf(key) in names.BODIES or mean_words(sample[key]) >= 20 for key in prose):
        return lost + prose
    long = [key for key in possible if fmean([len(str(cell)) for cell in sample[key]] or [0]) >= 15]
    return prose or long or possible


def _choose_labels(table: Table, free: list[str], sample: Sample) -> tuple[str, ...]:
    """The label columns; none when nothing is left that could be one."""
    possible = [key for key in free if not names.is_id(key) or key.removesuffix("_id") in names.LABELS]
    possible = [key for key in possible if key in names.LABELS or other_than_prose(sample[key]) != "dates"]
    marks = [key for key in possible if all(as_mark(cell) is not None for cell in sample[key])]
    # Such as spaCy's cats: a record with a mark for each label.
    record = [key for key in possible if "." in key and key.partition(".")[0] in names.LABELS]
    if "label" not in possible and len(record) > 1 and set(record) <= set(marks):
        return tuple(record)
    for candidates in (
        [key for key in possible if key in ("label", "labels")],
        [key for key in possible if key == "accept" and "answer" in possible],
        [key for key in possible if key in table.class_names],
        [key for key in possible if names.leaf(key) in ("label", "labels")],
        [key for key in possible if names.leaf(key) in names.LABELS and not (key in marks and len(marks) > 2)],
    ):
        if len(candidates) > 1:
            raise _ambiguous(table, "label", candidates, "label_column")
        if candidates:
            return (candidates[0],)
    if len(possible) > 1 and marks != possible:
        alike = [key for key in possible if re.sub(r"\d+", "", key) == re.sub(r"\d+", "", possible[-1])]
        several = ",".join(table.columns[key] for key in (marks if len(marks) > 1 else alike))
        note = f" For multi-label, name several, as with {option('label_column', several)}." * ("," in several)
        raise _ambiguous(table, "label", possible, "label_column", note)
    return tuple(possible)
