"""Texts from a table, for training and, one at a time, for prediction."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from ..readers.sources import open_source
from ..readers.split_names import pick_split
from ..readers.table import (
    MAX_CELL_CHARACTERS,
    Document,
    ReadOptions,
    Row,
    Table,
    cell_too_long,
    check_saved,
    check_unicode,
    is_empty,
    listing,
    shorten,
)
from ..runtime.messages import option
from .columns import Columns, choose_columns, given_columns
from .label_values import as_text
from .unused_options import report_unused_label_column, report_unused_problem_type

logger = logging.getLogger(__name__)

_WINDOW_TEXTS = 2048
WINDOW_CHARACTERS = 1_000_000


class Example(NamedTuple):
    place: str  # the file and the row, for messages
    text: str
    pair: str | None = None
    id: Any = None
    row: Row | None = None  # its source, for the number, the error and the cells that a result carries
    pages: Sequence[tuple[int, int | None]] = ()  # from where in the text each page number holds


def windows(examples: Iterable[Example], most_characters: int = WINDOW_CHARACTERS) -> Iterator[list[Example]]:
    """Runs of consecutive examples that are few and short enough to hold in memory."""
    window: list[Example] = []
    characters = 0
    for example in examples:
        window.append(example)
        characters += len(example.text) + len(example.pair or "")
        if len(window) >= _WINDOW_TEXTS or characters >= most_characters:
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
    return Example(row.place, text, pair, identifier, row, _pages(row, columns.text, parts) if row.documents else ())


def _pages(row: Row, keys: Sequence[str], parts: list[str]) -> list[tuple[int, int | None]]:
    pages: list[tuple[int, int | None]] = []
    offset = 0
    for key, part in zip(keys, parts, strict=True):
        starts = (row.documents or {}).get(key, Document()).pages
        pages += [(offset, None), *((offset + start, number) for number, start in enumerate(starts, start=1))]
        offset += 0 if is_empty(part) else len(part) + 2
    return pages


def _text(row: Row, column: str) -> str:
    if row.documents and column in row.documents:
        return row.documents[column].text
    check_saved(row, column)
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


def without_unreadable(table: Table, options: ReadOptions, needs_text: bool) -> Table:
    """Refuse all the documents that cannot be read at once, or leave them out if the user asked for that."""

    def problem(row: Row) -> str | None:
        is_blank = needs_text and row.documents and all(is_empty(one.text) for one in row.documents.values())
        return row.error or (f"{row.place} has no text." if is_blank else None)

    first = next(table.rows(), None)
    if not (first and first.documents and (problems := list(filter(None, map(problem, table.rows()))))):
        return table
    listed = "".join(f"\n  {problem}" for problem in problems)
    if len(problems) == sum(1 for _ in table.rows()):
        raise GraphpoolError(f"No document of {table.name} can be read:{listed}")
    if not options.skip_unreadable:
        raise GraphpoolError(
            f"{len(problems):,} document(s) cannot be read. "
            f"Mend them, or leave them out with {option('skip_unreadable', True)}:{listed}"
        )
    logger.warning(f"Leaving out {len(problems):,} document(s) that cannot be read:{listed}")
    return replace(table, rows=lambda: (row for row in table.rows() if not problem(row)))


class Texts(NamedTuple):
    """The rows to predict for."""

    examples: Iterator[Example]
    id_name: str | None  # what a result calls its id
    kept: dict[str, str]  # the columns to copy to the results: from key to header
    unreadable: int
    total: int
    digest: str  # changes with anything that the results depend on


def stream_examples(
    source: Any,
    options: ReadOptions,
    split: str | None,
    pairs: bool | None,
    keep_columns: Any = None,
    keeps_errors: bool = False,
) -> Texts:
    """An example for every row, empty texts included. With `keeps_errors`, also for a document that cannot be read."""
    report_unused_problem_type(options, "a trained model has its own")
    table = pick_split(open_source(source, options, allow_prose=True), split)
    report_unused_label_column(table, options)
    kept = {key: table.columns[key] for key in given_columns(table, keep_columns, "keep_columns")}
    table, columns = choose_columns(table, options, labelled=False)
    if options.skip_unreadable or not keeps_errors:
        table = without_unreadable(table, options, needs_text=False)
    if next(table.rows(), None):
        check_pairing(table, columns, pairs)
    if table.columns.keys() - {"text", "text_pair"}:
        logger.info(f"Columns of {table.name}: {columns.describe(table)}.")
    # A first pass, so that a bad row stops the run before any result is written.
    empty = unreadable = total = 0
    digest = hashlib.sha256(repr((columns.id, kept)).encode())
    for row in table.rows():
        example = to_example(row, columns)
        empty += is_empty(example.text) and not row.error
        unreadable += bool(row.error)
        total += 1
        others = len(example.text), example.pair, example.id, row.number, bool(row.error), *map(row.cells.get, kept)
        digest.update(repr(others).encode() + example.text.encode())
        for key in kept:
            check_saved(row, key)
            check_unicode(as_text(row.cells.get(key)), row.place)
    if empty:
        logger.warning(f"{empty:,} row(s) of {table.name} have no text. Each still gets a result.")
    if unreadable:
        logger.warning(f"{unreadable:,} document(s) cannot be read. Their results have an error in place of scores.")
    is_file_name = columns.id in (*columns.text, columns.pair) and columns.id and not options.id_column
    examples = (to_example(row, columns) for row in table.rows())
    return Texts(examples, "id" if is_file_name else columns.id, kept, unreadable, total, digest.hexdigest())
