"""The names of labels: their spelling, their order, and the signs that one is a mistake."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from ...configuration.errors import GraphpoolError
from ...readers.table import check_unicode, shorten
from ...runtime.messages import FEW_LABELS, option
from ..cells import as_mark, as_number, as_whole
from .lists import opens_bracket

logger = logging.getLogger(__name__)

# These may stand for a missing value, in any letter case. Among numbers they probably do.
_MISSING_MARKERS = {"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "nil", "?", "-", ".", "\\n"}
# pandas, R, Excel and databases write a missing value in exactly these ways.
_EXPORTED_MISSING_MARKERS = {"nan", "NaN", "<NA>", "#N/A", "NA", "\\N"}
# Matches a quoted key with its colon, quoted items in brackets, and a quoted item before a closing bracket.
_PART_OF_RECORD = re.compile(r"""^\W*['"]\w+['"]\s*:|[\[({]['"].*['"][\])}]|^['"][^'"]+['"][\])}]$""")


class NamedRow(NamedTuple):
    """The names in one of a split's label rows. Single-label data has them as a list too."""

    place: str  # of the first text that has them
    names: list[str]
    copies: int  # how many texts have them

    def respelled(self, spelling: dict[str, str]) -> Self:
        """Returns the row with each name replaced by its spelling."""
        return self._replace(names=[spelling[name] for name in self.names])


def _first_places(rows: Sequence[NamedRow], known: Sequence[str] = ()) -> dict[str, str]:
    """Returns where each name first occurs. The `known` names come first."""
    places = dict.fromkeys(known, "the model")
    for row in rows:
        for name in row.names:
            places.setdefault(name, row.place)
    return places


def refuse_list_remains(rows: Sequence[NamedRow]) -> None:
    """Refuses a name that is a piece of a list or a record, such as `['a'`."""
    for name, place in _first_places(rows).items():
        if opens_bracket(name) or _PART_OF_RECORD.search(name):
            raise GraphpoolError(
                f"{place}: the label {shorten(name)} looks like part of a list or a record. Write one name there, or a "
                f'list such as ["a", "b"]. If it is a class, pass {option("problem_type", "single-label")}.'
            )


def report_missing_markers(rows: Sequence[NamedRow]) -> None:
    """Warns of a name that probably stands for a missing label, such as "NaN", or "?" among numbers."""
    places = _first_places(rows)
    markers = [name for name in places if name.strip().casefold() in _MISSING_MARKERS]
    others = places.keys() - markers
    others_are_numbers = all(as_number(name) is not None or as_mark(name) is not None for name in others)
    setting = " among numbers" if others_are_numbers else ""
    for name in markers:
        if (others and others_are_numbers) or name.strip() in _EXPORTED_MISSING_MARKERS:
            logger.warning(
                f"{places[name]}: {name!r}{setting} looks like a missing label, but is read as a class. "
                "If it is not one, remove those rows."
            )


def final_spellings(rows: Sequence[NamedRow], known: Sequence[str] = ()) -> dict[str, str]:
    """Returns the final spelling of each name. The `known` names are those that a model or a ClassLabel has.

    "TRUE" and "true" are one label, and so are "1" and "1.0" among whole numbers. Any other names that differ only in
    case or spaces are refused.
    """
    places = _first_places(rows, known)
    for name, place in places.items():
        check_unicode(name, place)

    folded = {name: name.strip().casefold() for name in places}
    if not known and set(folded.values()) <= {"true", "false"}:
        return {name: folded[name].capitalize() for name in places}
    if known and set(folded.values()) == {"true", "false"}:
        known_spelling = {name.casefold(): name for name in known}
        return {name: known_spelling.get(folded[name], name) for name in places}

    if all(map(as_whole, places)) and all(as_whole(name) == name for name in known):
        return {name: as_whole(name) or name for name in places}
    return _spell_words(places, set(known))


def _spell_words(places: dict[str, str], known: set[str]) -> dict[str, str]:
    """Returns each name without its outer spaces, in the first of the Unicode forms in which it occurs."""
    first_spelling: dict[str, str] = {}  # by the name without case and spaces
    for name, place in places.items():
        key = "".join(_composed(name).casefold().split())
        if name in known or name.strip() in known:
            first_spelling.setdefault(key, name.strip())
            continue
        other = first_spelling.setdefault(key, name)
        if _composed(other) != _composed(name):
            raise GraphpoolError(
                f"{place} has the label {shorten(name)}, and {places.get(other, 'the model')} has "
                f"{shorten(other)}. They differ only in case or spaces: spell them the same."
            )
    _report_lookalikes({name: places.get(name, "the model") for name in first_spelling.values()})

    by_composed = {_composed(name): name.strip() for name in first_spelling.values()}
    return {name: name if name in known else by_composed.get(_composed(name), name.strip()) for name in places}


def _composed(name: str) -> str:
    """Returns the name with each accent as a part of its letter, where it may also have followed the letter."""
    return unicodedata.normalize("NFC", name)


def _report_lookalikes(places: dict[str, str]) -> None:
    """Warns of names that differ only in a final full stop or comma, or in the width of their characters."""
    first_spelling: dict[str, str] = {}
    for name, place in places.items():
        key = unicodedata.normalize("NFKC", name).strip().rstrip(".,;")
        if not key:
            continue
        other = first_spelling.setdefault(key, name)
        if other != name:
            logger.warning(f"{place}: {shorten(name)} and {shorten(other)} are read as two labels. Is one a typo?")


def sort_names(names: set[str]) -> list[str]:
    """Returns the names in order of value if all are whole numbers, in any notation, and otherwise alphabetically."""
    values = {}
    for name in names:
        whole = as_whole(name)
        if whole is None:
            return sorted(names)
        values[name] = int(whole)
    return sorted(names, key=lambda name: (values[name], name))


def report_unseen(rows: Sequence[NamedRow], trained: Iterable[str]) -> list[str]:
    """Warns of the names that are not among the `trained` labels, and returns them in order."""
    known = set(trained)
    rows_with: dict[str, list[NamedRow]] = defaultdict(list)
    for row in rows:
        for name in set(row.names) - known:
            rows_with[name].append(row)
    unseen = sort_names(set(rows_with))
    if unseen:
        where = "; ".join(
            f"{shorten(name)} in {sum(row.copies for row in rows_with[name])} row(s), first {rows_with[name][0].place}"
            for name in unseen[:FEW_LABELS]
        )
        if len(unseen) > FEW_LABELS:
            where += f"; and {len(unseen) - FEW_LABELS:,} more"
        logger.warning(
            f"{len(unseen)} label(s) never occur in the training data: {where}. The model cannot predict them, so "
            "they count as errors in the scores. Add training examples of them, or correct them if they are typos."
        )
    return unseen
