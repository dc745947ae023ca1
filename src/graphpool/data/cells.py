"""What a table's cells hold: reading one as a text, a number or a mark, and telling prose from dates or ids."""

import math
import re
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from statistics import fmean
from typing import Any

from ..readers.table import is_empty

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", flags=re.ASCII)
_WHOLE = re.compile(r"(-?\d{1,30})(\.0+|,00)?", flags=re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE]\+\d\d?", flags=re.ASCII)
# Translates the minus sign, and the full-width forms that Chinese and Japanese keyboards give, to ASCII.
_PLAIN_DIGITS = {0x2212: "-"} | {0xFEE0 + ord(character): character for character in "+,-.0123456789"}
_MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# The words that may stand in a date: months, weekdays, am and pm, time zones, and units.
_DATE_WORD = (
    rf"(?:{_MONTHS}|mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}}"
    r"|[ap]\.?m|(?-i:[A-Z]{1,4})|at|of|st|nd|rd|th|[年月日時时分秒]"
)
_DATE = re.compile(
    rf"\d{{1,4}}[-/.年]\d\d?[-/.月]\d|\d:\d\d|\d.{{0,6}}(?:{_MONTHS})|(?:{_MONTHS})\w*\.? \d", re.IGNORECASE
)
_DATE_PARTS = re.compile(rf"{_DATE_WORD}|[\W\d]", re.IGNORECASE)
_NOT_PROSE = {
    "URLs": re.compile(r"<?([a-z][a-z\d+]{1,10}://|www\.)\S+", re.IGNORECASE),
    "mail addresses": re.compile(r"[^\s@]+@[^\s@]+\.\w+|[^<>@]{1,60}<[^\s@]+@\S+>"),
    "paths": re.compile(r"([A-Za-z]:\\|\\\\).*|(~|\.\.?)?(/[^/\n]+){2,}/?|[!-.0-~]+(/[!-.0-~]+)+\.\w{1,5}"),
    # An id is one run of letters, digits and joiners, with a digit in it.
    "ids": re.compile(r"(?=.*\d)[\w:.{}#+=/-]+", re.ASCII),
}
# These scripts put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def as_text(cell: Any) -> str:
    """Returns a cell as a spreadsheet shows it, so that 3.0 is "3" and a missing value is ""."""
    if isinstance(cell, str):
        return str(cell)
    if is_empty(cell):
        return ""
    if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell))
    return str(cell)


def as_number(cell: Any) -> float | None:
    """Returns the finite number that a cell holds, with a decimal point or a decimal comma, or else None."""
    text = as_text(cell).strip().translate(_PLAIN_DIGITS)
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def as_whole(text: str) -> str | None:
    """Returns a whole number without the ".0" or "e+00" that exports add, or None for any other text.

    The digits stay as they were typed, so "007" is not "7".
    """
    text = text.strip()
    if _SCIENTIFIC.fullmatch(text):
        text = as_text(Decimal(text))
    match = _WHOLE.fullmatch(text)
    return match[1] if match else None


def as_mark(cell: Any) -> bool | None:
    """Returns whether a cell says yes or no, which may be 1 or 0 in any notation. Returns None if it says neither."""
    mark = _MARKS.get(as_text(cell).strip().casefold())
    if mark is not None:
        return mark
    number = as_number(cell)
    return number == 1 if number in (0, 1) else None


def other_than_prose(cells: Sequence[Any]) -> str | None:
    """Returns what the cells mainly are, such as "dates", if most of them are not prose. Otherwise returns None."""
    kinds = [kind for kind in map(_kind_other_than_prose, cells) if kind]
    if 2 * len(kinds) > len(cells):
        return max(kinds, key=kinds.count)
    return None


def _kind_other_than_prose(cell: Any) -> str | None:
    if isinstance(cell, date | time):
        return "dates"
    if isinstance(cell, list | dict):
        return "lists"
    if not isinstance(cell, str):
        return "numbers"
    if _DATE.search(cell) and not _DATE_PARTS.sub("", cell):
        return "dates"
    for kind, pattern in _NOT_PROSE.items():
        if pattern.fullmatch(cell.strip()):
            return kind
    return None


def is_unspaced(character: str) -> bool:
    """Returns whether a character is of a script that puts no spaces between words."""
    return _UNSPACED.match(character) is not None


def word_count(text: str) -> float:
    """Returns the number of words in a text. In a script without spaces, two characters count as a word."""
    spaced_text, unspaced_characters = _UNSPACED.subn(" ", text)
    return len(spaced_text.split()) + unspaced_characters / 2


def mean_words(cells: Sequence[Any]) -> float:
    """Returns the mean number of words in the cells that hold text, or 0 if none does."""
    counts = [word_count(cell) for cell in cells if isinstance(cell, str)]
    return fmean(counts) if counts else 0.0
