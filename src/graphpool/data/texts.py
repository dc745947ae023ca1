"""Texts from a table, for training and, one at a time, for prediction."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from ..readers.sources import open_source, pick_split
from ..readers.table import (
    MAX_CELL_CHARACTERS,
    ReadOptions,
    Row,
    Table,
    cell_too_long,
    check_unicode,
    is_empty,
    listing,
    shorten,
)
from ..runtime.messages import option
from .columns import Columns, choose_columns
from .label_values import as_text

logger = logging.getLogger(__name__)

_WINDOW_TEXTS = 2048
_WINDOW_CHARACTERS = 1_000_000


class Example(NamedTuple):
    place: str  # the file and the row, for messages
    text: str
    pair: str | None = None
    id: Any = None


def windows(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Runs of consecutive examples that are few and short enough to hold in memory."""
    window: list[Example] = []
    characters = 0
    for example in examples:
        window.append(example)
        characters += len(example.text) + len(example.pair or "")
        if len(window) >= _WINDOW_TEXTS or characters >= _WINDOW_CHARACTERS:
            yield window
            window, characters = [], 0
    if window:
        yield window


def to_example(row: Row, columns: Columns) -> Example:
    pair = None if columns.pair is None else _text(row, columns.pair)
    identifier = row.cells.get(columns.id or "")
    if not isinstance(identifier, str | int | None):
        identifier = None if is_empty(identifier) else as_text(identifier)
    if isinstance(identifier, str):
        check_unicode(identifier, row.place)
    parts = [_text(row, column) for column in columns.text]
    text = parts[0] if len(parts) == 1 else "\n\n".join(part for part in parts if not is_empty(part))
    return Example(row.place, text, pair, identifier)


def _text(row: Row, column: str) -> str:
    cell = row.cells.get(column)
    if isinstance(cell, list | dict | bytes):
        raise GraphpoolError(
            f"{row.place}: the column {column!r} holds {shorten(cell)}, not a text. "
            f"Make it one string, or name another column with {option('text_column')}."
        )
    text = as_text(cell)
    if len(text) > MAX_CELL_CHARACTERS:
        raise cell_too_long(row.place)
    check_unicode(text, row.place)
    return text


def check_pairing(table: Table, columns: Columns, pairs: bool | None) -> None:
    """Refuse single texts for a model of pairs, and the reverse. `pairs` is None when that is not known."""
    if pairs and columns.pair is None:
        raise GraphpoolError(
            f"The model reads pairs of texts, but no second text was found in {table.name}. "
            f"Give {option('text_column')} and {option('pair_column')} two of {listing(table.columns.values())}."
        )
    if pairs is False and columns.pair is not None:
        raise GraphpoolError(
            f"The model reads single texts, but {table.name} holds pairs. Name one column with {option('text_column')}."
        )


def stream_examples(
    source: Any, options: ReadOptions, split: str | None = None, pairs: bool | None = None
) -> tuple[str | None, Iterator[Example]]:
    """The id column's key, if any, and an example for every row, empty texts included."""
    table = pick_split(open_source(source, options, allow_prose=True), split)
    columns = choose_columns(table, options, labelled=False)
    if next(table.rows(), None):
        check_pairing(table, columns, pairs)
    if table.columns.keys() - {"text", "text_pair"}:
        logger.info(f"Columns of {table.name}: {columns.describe(table)}.")
    # A first pass, so that a bad row stops the run before any result is written.
    empty = sum(is_empty(to_example(row, columns).text) for row in table.rows())
    if empty:
        logger.warning(f"{empty:,} row(s) of {table.name} have no text. Each still gets a result.")
    return columns.id, (to_example(row, columns) for row in table.rows())
