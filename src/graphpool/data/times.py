"""Turns the cells of a time column into numbers that put the rows in order."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser, tz
from numpy.typing import NDArray

from ..configuration.errors import GraphpoolError
from ..readers.table import shorten
from .cells import as_number

# In a date such as 01/02/2024, either of the first two numbers may be the day.
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d\d?)[/.-](\d\d?)[/.-]\d\d")
_YEAR = re.compile(r"\d{4}")
_MONTHS_IN_YEAR = 12
# What a date leaves out is taken from here, so "March 2024" is the first of March, and a missing year shows.
_EARLIEST = datetime(1, 1, 1)


class _Cell(NamedTuple):
    """A distinct value of the column, with the first row that has it."""

    text: str
    row: int


class TimeColumn:
    """Reads the time column of each split in turn. What one split shows about its dates holds for the later ones."""

    def __init__(self) -> None:
        # True if a date such as 25/02/2024 was seen, and False if one such as 02/25/2024 was.
        self._day_first_seen: set[bool] = set()

    def read(self, texts: pa.ChunkedArray, places: pa.ChunkedArray, header: str) -> NDArray[np.float64]:
        """Returns a number [rows] for each cell. Dates become seconds since 1970, and plain numbers stay as they are.

        Args:
            texts: The cells as text [rows], none of them empty.
            places: Where each row is [rows], for messages.
            header: The name of the column, for messages.
        """
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(texts).combine_chunks())
        cell_of_row = encoded.indices.to_numpy()
        first_rows = np.unique(cell_of_row, return_index=True)[1].tolist()
        cells = list(map(_Cell, encoded.dictionary.to_pylist(), first_rows))

        numbers = [as_number(cell.text) for cell in cells]
        if None not in numbers:
            # Years, a spreadsheet's day numbers and Unix times are in order as they are.
            return np.array(numbers, np.float64)[cell_of_row]

        for cell in cells:
            self._note_order(cell.text)
        seconds = []
        for cell in cells:
            try:
                seconds.append(self._seconds(cell.text))
            except _UnclearTimeError as error:
                raise GraphpoolError(
                    f"{places[cell.row]}: the time {shorten(cell.text)} (column {header!r}) {error}. "
                    "Write the column's dates as year-month-day, as in 2024-02-01 or 2024-02-01 14:30."
                ) from None
        return np.array(seconds)[cell_of_row]

    def _note_order(self, text: str) -> None:
        match = _DAY_AND_MONTH.search(text)
        if match is None:
            return
        if int(match[1]) > _MONTHS_IN_YEAR:
            self._day_first_seen.add(True)
        if int(match[2]) > _MONTHS_IN_YEAR:
            self._day_first_seen.add(False)

    def _seconds(self, text: str) -> float:
        """Returns the seconds from 1970 to a date. A time without a zone is taken to be in UTC."""
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._parse(text)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        return moment.timestamp()

    def _parse(self, text: str) -> datetime:
        """Returns the moment that a date in any other notation than ISO 8601 names."""
        if as_number(text) is not None and not _YEAR.fullmatch(text):
            raise _UnclearTimeError("is a plain number, while other rows hold dates or words")
        day_first = False
        match = _DAY_AND_MONTH.search(text)
        if match and _could_be_swapped(int(match[1]), int(match[2])):
            if len(self._day_first_seen) != 1:
                raise _UnclearTimeError("could have the day or the month first, and the other rows do not settle that")
            (day_first,) = self._day_first_seen
        try:
            moment = parser.parse(text, default=_EARLIEST, dayfirst=day_first, tzinfos=_zone)
        except (ValueError, OverflowError):
            raise _UnclearTimeError("is neither a date nor a number") from None
        if moment.year == _EARLIEST.year:
            raise _UnclearTimeError("has no year")
        return moment


class _UnclearTimeError(Exception):
    """Says what is wrong with a time, in words that go on from the time itself."""


def _could_be_swapped(first: int, second: int) -> bool:
    return first != second and max(first, second) <= _MONTHS_IN_YEAR


def _zone(name: str | None, offset: int | None) -> tz.tzoffset:
    """Returns the zone of an offset in seconds. A name alone counts as UTC, so that no machine's own zone matters."""
    return tz.tzoffset(name, offset or 0)
