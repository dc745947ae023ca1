"""The text of each row of a table, for training and, as a stream, for prediction."""

import hashlib
import logging
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from ..keywords import Column
from ..readers.pieces import Piece, pieces_of, with_each_row
from ..readers.sharing import share_out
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
from .cells import as_text
from .columns import Columns, choose_columns, given_columns
from .shared_examples import SharedExamples
from .unused_options import prediction_options, report_unused_label_column, report_unused_problem_type

logger = logging.getLogger(__name__)

_WINDOW_TEXTS = 2048
WINDOW_CHARACTERS = 1_000_000
# This stands between the cells of a text that has several columns.
_JOINER = "\n\n"
# This starts a digest that is made from those of several pieces.
_OF_PIECES = "pieces:"
_HALF_PAIR = re.compile("[\ud800-\udfff]")


class Example(NamedTuple):
    """One text, or one pair of texts, and where it came from."""

    place: str  # the file and the row, for messages
    text: str
    pair: str | None = None
    id: Any = None
    row: Row | None = None  # its source, for the number, the error and the cells that a result carries
    pages: Sequence[tuple[int, int | None]] = ()  # each page's first character in the text, and its number

    def characters(self) -> int:
        """Returns the length of the text, and of any second one."""
        return len(self.text) + len(self.pair or "")


def is_full_window(texts: int, characters: int, most_characters: int) -> bool:
    """Returns whether a window ends once it holds so many texts and characters."""
    return texts >= _WINDOW_TEXTS or characters >= most_characters


def windows(examples: Iterable[Example], most_characters: int = WINDOW_CHARACTERS) -> Iterator[list[Example]]:
    """Yields runs of consecutive examples that are few and short enough to hold in memory."""
    window: list[Example] = []
    characters = 0
    for example in examples:
        window.append(example)
        characters += example.characters()
        if is_full_window(len(window), characters, most_characters):
            yield window
            window = []
            characters = 0
    if window:
        yield window


def to_example(row: Row, columns: Columns) -> Example:
    """Returns the example in a row. Several text columns are joined, without those that are empty."""
    pair = None if columns.pair is None else _text(row, columns.pair)
    identifier = None if columns.id is None else _identifier(row, columns.id)
    parts = [_text(row, column) for column in columns.text]
    text = parts[0] if len(parts) == 1 else _JOINER.join(part for part in parts if not is_empty(part))
    pages = _pages(row.documents, columns.text, parts) if row.documents else ()
    return Example(row.place, text, pair, identifier, row, pages)


def _identifier(row: Row, column: str) -> str | int | None:
    """Returns a row's id. A whole number stays one, and anything else becomes text."""
    cell = row.cells.get(column)
    if isinstance(cell, int):
        return cell
    if not isinstance(cell, str):
        if is_empty(cell):
            return None
        cell = as_text(cell)
    check_unicode(cell, row.place)
    return cell


def _pages(documents: dict[str, Document], keys: Sequence[str], parts: list[str]) -> list[tuple[int, int | None]]:
    """Returns where each page starts in the joined parts, with its number. A part starts on no page, which is None."""
    pages: list[tuple[int, int | None]] = []
    offset = 0
    for key, part in zip(keys, parts, strict=True):
        pages.append((offset, None))
        if key in documents:
            pages += [(offset + start, number) for number, start in enumerate(documents[key].pages, start=1)]
        if not is_empty(part):
            offset += len(part) + len(_JOINER)
    return pages


def _text(row: Row, column: str) -> str:
    """Returns the text in one cell, or in the document that it names."""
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
    """Refuses single texts for a model of pairs, and the reverse. `pairs` is None when that is not known."""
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
    """Returns the table without its unreadable documents, if the user asked for that, and otherwise refuses them.

    With `needs_text`, a document that has no text counts as unreadable.
    """

    def problem_in(row: Row) -> str | None:
        if row.error:
            return row.error
        if needs_text and row.documents and all(is_empty(document.text) for document in row.documents.values()):
            return f"{row.place} has no text."
        return None

    first = next(table.rows(), None)
    if first is None or not first.documents:
        return table
    problem_of_row = [problem_in(row) for row in table.rows()]
    problems = [problem for problem in problem_of_row if problem]
    if not problems:
        return table
    listed = "".join(f"\n  {problem}" for problem in problems)
    if len(problems) == len(problem_of_row):
        raise GraphpoolError(f"No document of {table.name} can be read:{listed}")
    if not options.skip_unreadable:
        raise GraphpoolError(
            f"{len(problems):,} document(s) cannot be read. "
            f"Mend them, or leave them out with {option('skip_unreadable', True)}:{listed}"
        )
    logger.warning(f"Leaving out {len(problems):,} document(s) that cannot be read:{listed}")
    return replace(table, rows=lambda: (row for row in table.rows() if not problem_in(row)))


class Texts(NamedTuple):
    """The rows that a model is to be run on."""

    examples: Iterable[Example]  # to be read once
    id_name: str | None  # what a result calls its id
    kept: dict[str, str]  # the headers of the columns that are copied to the results, by key
    unreadable: int  # how many rows cannot be read
    total: int
    digest: str  # changes with anything in the rows that the results depend on
    whole_digest: Callable[[], str]  # reads all the rows for a digest of them as one piece
    has_notes: bool = False  # some document's text may differ from what a person sees

    def digest_like(self, stored: str | None) -> str:
        """Returns the digest in the form that a stopped job has stored. Earlier releases knew no pieces."""
        if stored and not stored.startswith(_OF_PIECES) and self.digest.startswith(_OF_PIECES):
            return self.whole_digest()
        return self.digest


def stream_examples(
    source: object,
    options: ReadOptions,
    split: str | None,
    pairs: bool | None,
    keep_columns: Column | Sequence[Column] | None = None,
    keeps_errors: bool = False,
) -> Texts:
    """Returns an example for every row, even an empty one. With `keeps_errors`, an unreadable document gets one too.

    Every row is checked first, so that a bad one stops the run before any result is written.
    """
    report_unused_problem_type(options, "a trained model has its own")
    table = pick_split(open_source(source, options, allow_prose=True), split)
    report_unused_label_column(table, options)
    kept = {key: table.columns[key] for key in given_columns(table, keep_columns, "keep_columns")}
    table, columns = choose_columns(table, prediction_options(options), labelled=False)
    if options.skip_unreadable or not keeps_errors:
        table = without_unreadable(table, options, needs_text=False)
    if keeps_errors:
        table = _with_errors_for_half_pairs(table, [*columns.text, columns.pair, columns.id, *kept])
    if next(table.rows(), None):
        check_pairing(table, columns, pairs)
    if table.columns.keys() - {"text", "text_pair"}:
        logger.info(f"Columns of {table.name}: {columns.describe(table)}.")

    id_name = columns.id
    id_is_file_name = columns.id is not None and columns.id in (*columns.text, columns.pair)
    if id_is_file_name and not options.id_column:
        id_name = "id"
    return _checked_texts(table, columns, kept, id_name, options.is_shared)


def _with_errors_for_half_pairs(table: Table, keys: Sequence[str | None]) -> Table:
    """Returns the same rows. Half of a Unicode pair in these columns becomes a mark, and gives its row an error."""

    def checked(row: Row) -> Row:
        for key in filter(None, keys):
            cell = row.cells.get(key)
            if not isinstance(cell, str) or cell.isascii():
                continue
            try:
                check_unicode(cell, row.place)
            except GraphpoolError as error:
                mended = _HALF_PAIR.sub("\ufffd", cell)
                row = row._replace(cells=row.cells | {key: mended}, error=row.error or str(error))
        return row

    return with_each_row(table, checked)


def _checked_texts(table: Table, columns: Columns, kept: dict[str, str], id_name: str | None, is_shared: bool) -> Texts:
    """Reads every row once, to refuse a bad one and to warn of those without a text. Processes share the pieces."""
    pieces = pieces_of(table)
    is_shared = is_shared and len(pieces) > 1
    own_lengths = array("I")

    def check(share: range) -> list[_CheckedRows]:
        return [_check_rows(pieces[index], columns, kept, own_lengths if is_shared else None) for index in share]

    checked = share_out(len(pieces), check, is_shared)
    empty = sum(piece.empty for piece in checked)
    unreadable = sum(piece.unreadable for piece in checked)
    if empty:
        logger.warning(f"{empty:,} row(s) of {table.name} have no text. Each still gets a result.")
    if unreadable:
        logger.warning(f"{unreadable:,} text(s) cannot be read. Their results have an error in place of scores.")

    digest = "".join(piece.digest for piece in checked)
    if len(pieces) > 1:
        digest = _OF_PIECES + hashlib.sha256(digest.encode()).hexdigest()
    sizes = [piece.total for piece in checked]
    example_in = partial(to_example, columns=columns)
    return Texts(
        examples=SharedExamples(pieces, sizes, example_in, own_lengths) if is_shared else map(example_in, table.rows()),
        id_name=id_name,
        kept=kept,
        unreadable=unreadable,
        total=sum(sizes),
        digest=digest,
        whole_digest=lambda: _check_rows(table.rows, columns, kept).digest,
        has_notes=any(piece.has_notes for piece in checked),
    )


class _CheckedRows(NamedTuple):
    total: int
    empty: int
    unreadable: int
    digest: str
    has_notes: bool


def _check_rows(
    piece: Piece, columns: Columns, kept: dict[str, str], lengths: MutableSequence[int] | None = None
) -> _CheckedRows:
    """Refuses a piece that has a bad row. It adds the characters of each example to any `lengths`."""
    total = 0
    empty = 0
    unreadable = 0
    has_notes = False
    # A stopped job stores this digest, and resumes only if it is the same. So what goes into it must not change.
    digest = hashlib.sha256(repr((columns.id, kept)).encode())
    for row in piece():
        example = to_example(row, columns)
        total += 1
        if lengths is not None:
            lengths.append(example.characters())
        has_notes = has_notes or bool(row.notes())
        if row.error:
            unreadable += 1
        elif is_empty(example.text):
            empty += 1
        details = (len(example.text), example.pair, example.id, row.number, bool(row.error), *map(row.cells.get, kept))
        digest.update(repr(details).encode() + example.text.encode())
        for key in kept:
            check_saved(row, key)
            check_unicode(as_text(row.cells.get(key)), row.place)
    return _CheckedRows(total, empty, unreadable, digest.hexdigest(), has_notes)
