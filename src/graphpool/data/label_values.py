"""Reading one label cell as a name, a number, a mark or a list."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..readers.table import is_empty

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", flags=re.ASCII)
_WHOLE = re.compile(r"(-?\d{1,30})(\.0+|,00)?", flags=re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE]\+\d\d?", flags=re.ASCII)
_LIST_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_NUMPY_SCALAR = re.compile(r"""\b(?:np|numpy)\.\w+\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^()]*)\)""")
# As JSON, Python, NumPy, R and PostgreSQL write them.
_WRITTEN_LIST = re.compile(
    r"(?:array|frozenset|list)\((?P<array>[\[{].*[\]}])(?:,\s*dtype=.*)?\)"
    r"|(?:c(?=\())?(?P<other>\[.*\]|\{.*\}|\(.*\))|set\(\)|character\(0\)",
    flags=re.DOTALL,
)
# The minus sign, and the full-width forms that Chinese and Japanese keyboards give.
_PLAIN_DIGITS = {0x2212: "-"} | {0xFEE0 + ord(one): one for one in "+,-.0123456789"}
_MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def as_text(cell: Any) -> str:
    """A scalar as a spreadsheet shows it."""
    if is_empty(cell):
        return cell if isinstance(cell, str) else ""
    if isinstance(cell, float | Decimal) and math.isfinite(cell) and cell == int(cell):
        return str(int(cell))
    return str(cell)


def as_number(cell: Any) -> float | None:
    """A finite number, written with a decimal point or a decimal comma; None for anything else."""
    text = as_text(cell).strip().translate(_PLAIN_DIGITS)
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


def as_list(cell: Any, bare: bool = False) -> list[Any] | None:
    """The items of a list, or of one that a program wrote into a cell; None for anything else.

    Words in brackets without quotes, such as [unclear], are a name unless `bare`.
    """
    if isinstance(cell, list | tuple):
        return list(cell)
    written = _WRITTEN_LIST.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell.strip())) if isinstance(cell, str) else None
    if not written:
        return None
    text = written["array"] or written["other"] or "[]"
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        # Label Studio writes several labels as {"choices": [...]}.
        (parsed,) = parsed.values() if isinstance(parsed, dict) and parsed else [parsed or []]
        return parsed if isinstance(parsed, list) else None
    inner = text[1:-1].strip()
    if single := re.fullmatch(r"'\w+': (\[.*\])", inner):
        return as_list(single[1])
    if re.fullmatch(r"[\d.\s,-]*", inner) and (text[0] == "[" or bare):
        return inner.replace(",", " ").split()
    if not inner or re.search(r"['\"]:", inner) or not (bare or inner[0] in "'\""):
        return None
    return [re.sub(r"\\(['\"\\])", r"\1", "".join(groups)).strip() for groups in _LIST_ITEM.findall(inner)]


def as_lists(cells: Sequence[Any]) -> list[list[Any] | None]:
    """`as_list` for a column. Where all cells are in brackets and some hold a comma or nothing, all are lists."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()}
    bare = all(map(_WRITTEN_LIST.fullmatch, texts)) and any("," in text or as_list(text) is not None for text in texts)
    return [as_list(cell, bare) for cell in cells]


def split_names(text: str, separator: str | None) -> list[str]:
    """A separator inside brackets is part of a name."""
    parts: list[str] = []
    for part in text.split(separator) if separator else [text]:
        if parts and separator and opens_bracket(parts[-1]):
            parts[-1] += separator + part
        else:
            parts.append(part)
    names = [part.strip() for part in parts if part.strip()]
    is_quoted = separator and all(len(name) > 2 and name[0] == name[-1] in "'\"" for name in names)
    return [name[1:-1] for name in names] if is_quoted else names


def opens_bracket(name: str) -> bool:
    """Whether a bracket opens before a word or a quote, and is never closed. A smiley does not count."""
    return any(
        name.count(left) > name.count(right) and bool(re.search(rf"\{left}\s*[\w'\"]", name))
        for left, right in ("()", "[]", "{}")
    )
