"""Lets a table's rows be read in pieces, such as its files or row groups, so that a process can skip the others'.

The digest of a stopped job is made from those of its input's pieces. So where a reader divides its rows must not
change, and must not depend on the number of processes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .table import Row, Table

# A piece yields some consecutive rows, from its first each time, and reads none of the others.
Piece = Callable[[], Iterator[Row]]


@dataclass(frozen=True)
class RowsInPieces:
    """Stands as a table's `rows`. Whatever replaces those drops the pieces too, so the two can never disagree."""

    pieces: Sequence[Piece]

    def __call__(self) -> Iterator[Row]:
        """Yields the rows of all the pieces, numbered throughout from 1."""
        return numbered((row for piece in self.pieces for row in piece()), first=1)


def numbered(rows: Iterable[Row], first: int) -> Iterator[Row]:
    """Yields the rows with consecutive numbers."""
    for number, row in enumerate(rows, start=first):
        yield row if row.number == number else row._replace(number=number)


def pieces_of(table: Table) -> Sequence[Piece]:
    """Returns a table's pieces. One that can only be read from its start is a single piece."""
    return table.rows.pieces if isinstance(table.rows, RowsInPieces) else [table.rows]


def with_each_row(table: Table, change: Callable[[Row], Row]) -> Table:
    """Returns the table with `change` applied to each row, and in the same pieces."""

    def changed(piece: Piece) -> Iterator[Row]:
        return map(change, piece())

    if isinstance(table.rows, RowsInPieces):
        return replace(table, rows=RowsInPieces([partial(changed, piece) for piece in table.rows.pieces]))
    return replace(table, rows=partial(changed, table.rows))
