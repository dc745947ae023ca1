"""Defines the table that every source becomes, the options for reading one, and the checks of its cells."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ..configuration.errors import GraphpoolError

MAX_CELL_CHARACTERS = 32_000_000
MOST_COLUMNS = 16_384


@dataclass(frozen=True)
class ReadOptions:
    """What the user settled about their data. Whatever is None is worked out from the data."""

    text_column: str | Sequence[str] | None = None
    pair_column: str | None = None
    label_column: str | Sequence[str] | None = None
    id_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    weight_column: str | None = None
    problem_type: str | None = None
    encoding: str | None = None
    subset: str | None = None
    plain_text: Literal["document", "lines"] | None = None
    header: bool | None = None
    quotes: Literal["double", "single", "backslash", "none"] | None = None
    files_folder: str | os.PathLike[str] | None = None
    skip_unreadable: bool = False
    # The columns that a model was trained on, by role. They are used where the data has them.
    trained_on: dict[str, Any] = field(default_factory=dict)
    # Whether a text file that looks like a table is one, where it could also be a document.
    prefers_table: bool = False
    # The labels that the user listed. By them, the label column is told from the others.
    listed_labels: Sequence[str] = ()
    # Whether all the processes of a launcher are reading this source now, so that each can take a share.
    is_shared: bool = False

    @classmethod
    def keywords(cls) -> set[str]:
        """Returns the names of the options that a user may give."""
        return cls.__dataclass_fields__.keys() - {"trained_on", "prefers_table", "listed_labels", "is_shared"}

    @classmethod
    def split(cls, keywords: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Returns the options among a call's keywords, and its other keywords."""
        own = {key: value for key, value in keywords.items() if key in cls.keywords()}
        return cls(**own), {key: value for key, value in keywords.items() if key not in own}

    def named_columns(self) -> set[str]:
        """Returns the keys of the columns that the user or the model names, by which a header can be recognised."""
        values = [self.text_column, self.pair_column, self.label_column, self.id_column]
        values += [self.group_column, self.time_column, self.weight_column]
        values += [self.trained_on.get("text"), self.trained_on.get("pair")]
        names = []
        for value in values:
            for name in as_names(value):
                # Commas may divide several names, or belong to one.
                names += [name, *name.split(",")]
        # A number may be a position, and then says nothing about the header.
        return {column_key(name) for name in names if not is_position(name)}

    def gives_text_by_position(self) -> bool:
        """Returns whether the text's columns are given only by their numbers."""
        names = [part.strip() for name in as_names(self.text_column) for part in name.split(",")]
        return bool(names) and all(map(is_position, names))


def is_position(name: str) -> bool:
    """Returns whether a column's name is a number, which may stand for its position."""
    return name.isascii() and name.strip().isdigit()


def as_names(value: Any) -> tuple[str, ...]:
    """Returns the names in an option that may name no column, one or several. A frame's columns may be numbers."""
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (str(value),)
    return tuple(map(str, value))


class Document(NamedTuple):
    """The text of one file, or the reason why it has none."""

    text: str = ""
    error: str | None = None  # names the file and the cause
    pages: Sequence[int] = ()  # where in the text each page of a PDF, or each slide, starts
    notes: Sequence[str] = ()  # how the text may differ from what a person sees; each names the file


class Row(NamedTuple):
    """One row of a table."""

    place: str  # the file and the row, for messages
    cells: dict[str, Any]  # by column key
    number: int = 0  # the one in `place`
    error: str | None = None  # why its document cannot be read
    documents: dict[str, Document] | None = None  # of each cell that names a file

    def notes(self) -> list[str]:
        """Returns the notes of the row's documents."""
        return [note for document in (self.documents or {}).values() for note in document.notes]


class UnsavedFormula:
    """A workbook's cell whose value was never calculated. It is a fault only in a column that is used."""


@dataclass
class Table:
    """The rows of one split, before its columns and labels are understood."""

    name: str
    columns: dict[str, str]  # from column key to the header as typed
    rows: Callable[[], Iterator[Row]]  # starts at the first row each time, and holds few rows in memory
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of the ClassLabel columns
    editable: bool = True  # false for Hub datasets, whose rows a user cannot fix
    header_is_certain: bool = False  # false where the first row of data could have been taken for it
    folder: Path | None = None  # of its file, where the files that its cells name are
    hub_dataset: str | None = None  # the id of the Hub dataset that it was loaded from
    hub_commit: str | None = None  # the commit of that dataset


def column_key(header: object) -> str:
    """Returns the key of a column, which is the same whatever the header's letter case and spacing."""
    return "_".join(str(header).replace("\ufeff", "").casefold().split())


def index_columns(headers: Iterable[object]) -> dict[str, str]:
    """Returns the headers by their keys.

    A column without a header, such as a data frame's index, is named by its position, as in "unnamed: 1". The second of
    two columns called "note" is "note (2)".
    """
    columns: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for position, header in enumerate(headers, start=1):
        check_width(position, "The table")
        name = f"unnamed: {position}" if is_empty(header) else str(header).strip()
        uses[column_key(name)] += 1
        unique_name = name
        number = max(uses[column_key(name)], 2)
        while column_key(unique_name) in columns:
            unique_name = f"{name} ({number})"
            number += 1
        columns[column_key(unique_name)] = unique_name
    return columns


def check_width(columns: int, name: str) -> None:
    """Refuses a table with more columns than the limit."""
    if columns > MOST_COLUMNS:
        raise GraphpoolError(
            f"{name} has over {MOST_COLUMNS:,} columns, which is the limit. "
            "Keep those that you need, and check that each text is in a row of its own."
        )


def is_empty(cell: object) -> bool:
    """Returns whether a cell is None, NaN, or a string of nothing but white space."""
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return cell is None or (isinstance(cell, float) and cell != cell)


def cell_too_long(place: str) -> GraphpoolError:
    """Returns the error for a text that is longer than the limit."""
    return GraphpoolError(
        f"{place} holds more than {MAX_CELL_CHARACTERS:,} characters, the limit for one text. "
        "Split the text, or look for a quote that is never closed."
    )


def check_saved(row: Row, column: str) -> None:
    """Refuses a workbook's cell whose formula was never calculated."""
    if isinstance(row.cells.get(column), UnsavedFormula):
        raise GraphpoolError(
            f"{row.place}: the column {column!r} holds formulas that have no saved values. "
            "Open the workbook in a spreadsheet program and save it, which calculates them."
        )


def check_unicode(text: str, place: str) -> None:
    """Refuses half of a Unicode pair, which JSON's escapes can spell but no tokenizer or file can hold."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise GraphpoolError(
            f"{place}: character {error.start + 1} of {shorten(text)} is half of a Unicode pair, as when an emoji is "
            "cut in two. Remove it."
        ) from None


def shorten(value: object) -> str:
    """Returns a value as a message quotes it, in at most 60 characters."""
    shown = repr(value[:100] if isinstance(value, str) else value)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def listing(values: Iterable[object], most: int = 12) -> str:
    """Returns some values as a message lists them, as in "'a', 'b' and 3 more"."""
    shown = [shorten(value) for value in values]
    text = ", ".join(shown[:most])
    if len(shown) > most:
        text += f" and {len(shown) - most} more"
    return text
