"""Texts from a table, for training and, one at a time, for prediction."""

import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from .columns import Columns, choose_columns
from .label_values import as_text
from .sources import open_source, pick_split
from .table import (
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

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    place: str  # the file and the row, for messages
    text: str
    pair: str | None = None
    id: Any = None


def to_example(row: Row, columns: Columns) -> Example:
    pair = None if columns.pair is None else _text(row, columns.pair)
    identifier = row.cells.get(columns.id or "")
    if not isinstance(identifier, str | int | None):
        identifier = None if is_empty(identifier) else as_text(identifier)
    if isinstance(identifier, str):
        check_unicode(identifier, row.place)
    return Example(row.place, _text(row, columns.text), pair, identifier)


def _text(row: Row, column: str) -> str:
    cell = row.cells.get(column)
    if isinstance(cell, list | dict | bytes):
        raise GraphpoolError(
            f"{row.place}: the column {column!r} holds {shorten(cell)}, not a text. "
            "Make it one string, or name another column with --text-column."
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
            f"Give --text-column and --pair-column two of {listing(table.columns.values())}."
        )
    if pairs is False and columns.pair is not None:
        raise GraphpoolError(
            f"The model reads single texts, but {table.name} holds pairs. Name one column with --text-column."
        )


def stream_examples(
    source: str | os.PathLike[str], options: ReadOptions, split: str | None = None, pairs: bool | None = None
) -> tuple[str | None, Iterator[Example]]:
    """The id column's key, if any, and an example for every row, empty texts included."""
    table = pick_split(open_source(source, options, allow_prose=True), split)
    columns = choose_columns(table, options, labelled=False)
    check_pairing(table, columns, pairs)
    if len(table.columns) > 1:
        logger.info(f"Columns of {table.name}: {columns.describe(table)}.")
    # A first pass, so that a bad row stops the run before any result is written.
    empty = sum(is_empty(to_example(row, columns).text) for row in table.rows())
    if empty:
        logger.warning(f"{empty:,} row(s) of {table.name} have no text. Each still gets a result.")
    return columns.id, (to_example(row, columns) for row in table.rows())
