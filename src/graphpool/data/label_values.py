"""Reading one label cell as a name, a number, a mark or a list."""

import json
import math
import re
from decimal import Decimal
from typing import Any

from ..readers.table import is_empty

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", flags=re.ASCII)
_WHOLE = re.compile(r"(-?\d{1,30})(\.0+|,00)?", flags=re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE]\+\d\d?", flags=re.ASCII)
_LIST_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
SEPARATORS = "|;,"


def as_text(cell: Any) -> str:
    """A scalar as a spreadsheet shows it."""
    if is_empty(cell):
        return cell if isinstance(cell, str) else ""
    if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell))
    return str(cell)


def as_number(cell: Any) -> float | None:
    """A finite number, written with a decimal point or a decimal comma; None for anything else."""
    text = as_text(cell).strip().replace("\u2212", "-")
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
    return number if math.isfinite(number) else None


def as_whole(name: str) -> str | None:
    """A whole number without the ".0" or "e+00" that exports add, otherwise as typed; None for anything else."""
    name = name.strip()
    match = _WHOLE.fullmatch(as_text(Decimal(name)) if _SCIENTIFIC.fullmatch(name) else name)
    return match and match[1]


def as_mark(cell: Any) -> bool | None:
    """A yes or a no, also as the number 1 or 0 in any notation; None for anything else."""
    mark = _MARKS.get(as_text(cell).strip().casefold())
    if mark is None and (number := as_number(cell)) in (0, 1):
        return number == 1
    return mark


def as_list(cell: Any) -> list[Any] | None:
    """The items of a list, or of one that JSON, Python or NumPy wrote into a cell; None for anything else."""
    if isinstance(cell, list | tuple):
        return list(cell)
    text = cell.strip() if isinstance(cell, str) else ""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        inner = text[1:-1]
    if re.fullmatch(r"[\d.\s-]*", inner):
        return inner.split()
    # Bare words in brackets, such as [unclear], are a name.
    if inner.lstrip()[0] not in "'\"":
        return None
    return [re.sub(r"\\(['\"\\])", r"\1", "".join(groups)) for groups in _LIST_ITEM.findall(inner)]


def split_names(text: str, separator: str | None) -> list[str]:
    return [part.strip() for part in (text.split(separator) if separator else [text]) if part.strip()]
