"""Chooses the encoding of some bytes. The document workers import this file, so it imports nothing of graphpool."""

import math

import charset_normalizer
from charset_normalizer.utils import iana_name

# In order of preference. More candidates would turn a short Windows-1252 file into another code page's letters.
_UNICODE_ENCODINGS = ["utf_32", "utf_16", "utf_8"]
# Files state these by habit, whatever they hold.
_STATED_BY_HABIT = ("ascii", "latin_1", "cp1252")


def guess_encoding(content: bytes, stated: str | None = None, last: str = "cp1252") -> str:
    """Returns the first encoding that fits the bytes: the one that the file states, one of Unicode's, or `last`."""
    candidates = [*_UNICODE_ENCODINGS, last]
    if stated:
        stated = iana_name(stated, strict=False)
        if stated not in _STATED_BY_HABIT:
            candidates.insert(0, stated)
    # There is no threshold, because a text of symbols is still a text.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return min(fitting, key=candidates.index, default="utf_8")
