"""What a column holds, judged by a sample of its filled cells."""

import re
from collections.abc import Sequence
from datetime import date, time
from statistics import fmean
from typing import Any

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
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
    # One run of letters, digits and joiners, with a digit in it.
    "ids": re.compile(r"(?=.*\d)[\w:.{}#+=/-]+", re.ASCII),
}
# Scripts that put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def _kind(cell: Any) -> str | None:
    if isinstance(cell, date | time):
        return "dates"
    if not isinstance(cell, str):
        return "lists" if isinstance(cell, list | dict) else "numbers"
    if _DATE.search(cell) and not _DATE_PARTS.sub("", cell):
        return "dates"
    return next((name for name, pattern in _NOT_PROSE.items() if pattern.fullmatch(cell.strip())), None)


def other_than_prose(cells: Sequence[Any]) -> str | None:
    """What most of the cells are, such as "dates", if they are no one's writing."""
    kinds = [kind for cell in cells if (kind := _kind(cell))]
    return max(kinds, key=kinds.count) if 2 * len(kinds) > len(cells) else None


def word_count(text: str) -> float:
    """Two characters of a script without spaces count as a word."""
    spaced, unspaced = _UNSPACED.subn(" ", text)
    return len(spaced.split()) + unspaced / 2


def mean_words(cells: Sequence[Any]) -> float:
    return fmean([word_count(cell) for cell in cells if isinstance(cell, str)] or [0])
