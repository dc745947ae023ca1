"""The examples of a table whose pieces several processes have checked, of which each now reads only some."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import TYPE_CHECKING

from ..readers.pieces import Piece, numbered
from ..readers.table import Row

if TYPE_CHECKING:
    from .texts import Example


class SharedExamples:
    """Gives all the examples in order, or only some windows of them.

    Args:
        pieces: The table's pieces.
        sizes: How many rows each piece has.
        to_example: Returns the example in a row.
        own_lengths: The characters of each example that this process has checked. Those of the processes follow one
            another in the order of their ranks.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        sizes: Sequence[int],
        to_example: Callable[[Row], "Example"],
        own_lengths: Sequence[int],
    ) -> None:
        self._pieces = pieces
        self._starts = [0, *accumulate(sizes)]  # the position of each piece's first row, and then the total
        self._to_example = to_example
        self.own_lengths = own_lengths

    def __iter__(self) -> Iterator["Example"]:
        return map(self._to_example, self._rows_from(0))

    def in_windows(self, windows: Iterable[range]) -> Iterator[list["Example"]]:
        """Yields the examples at each of some ascending ranges of positions, and opens no piece between them."""
        rows = self._rows_from(0)
        position = 0  # of the next of `rows`
        for window in windows:
            piece = bisect_right(self._starts, window.start) - 1
            if self._starts[piece] > position:
                rows = self._rows_from(piece)
                position = self._starts[piece]
            yield [self._to_example(row) for row in islice(rows, window.start - position, window.stop - position)]
            position = window.stop

    def _rows_from(self, first_piece: int) -> Iterator[Row]:
        for index in range(first_piece, len(self._pieces)):
            yield from numbered(self._pieces[index](), first=self._starts[index] + 1)
