"""Several labels in one cell: a list as a program writes it, or names with a separator between them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ..cells import as_number

# The rarer characters come first, because a name may hold a comma. The last three are Chinese and Japanese.
USUAL_SEPARATORS = ("|", ";", ",", "\n", "\uff0c", "\uff1b", "\u3001")
# Matches what else may join two names: the word "and", a few signs, underscores, or one space.
_JOINER = re.compile(
    r"(?<=\S) (?:and|und|et|y) (?=\S)|(?<=[\w>)\]])[^\w<>()\[\]]{1,4}(?=[\w<(\[])|(?<=\w)_{1,3}(?=\w)|(?<=\S)\s(?=\S)"
)
# Matches a list as JSON, Python, NumPy, R or PostgreSQL writes it.
_WRITTEN_LIST = re.compile(
    r"(?:array|frozenset|list)\((?P<array>[\[{].*[\]}])(?:,\s*dtype=.*)?\)"
    r"|(?:c(?=\())?(?P<other>\[.*\]|\{.*\}|\(.*\))|set\(\)|character\(0\)",
    flags=re.DOTALL,
)
# Matches an item in single quotes, in double quotes, or in none.
_LIST_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
# Matches np.str_('a') or np.int64(3), and captures the value.
_NUMPY_SCALAR = re.compile(r"""\b(?:np|numpy)\.\w+\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^()]*)\)""")


def as_lists(cells: Sequence[Any]) -> list[list[Any] | None]:
    """Returns the items of each cell of a column that is a list, and None for each other cell.

    Words in brackets without quotes, such as [unclear], are a name. They are a list only if every cell is in brackets,
    and one of them is clearly a list.
    """
    texts = {cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()}
    all_in_brackets = all(map(_WRITTEN_LIST.fullmatch, texts))
    unquoted = all_in_brackets and any("," in text or _as_list(text) is not None for text in texts)
    return [_as_list(cell, unquoted) for cell in cells]


def _as_list(cell: Any, unquoted: bool = False) -> list[Any] | None:
    """Returns the items of a list, or of one that a program wrote as text. `unquoted` admits words without quotes."""
    if isinstance(cell, list | tuple):
        return list(cell)
    if not isinstance(cell, str):
        return None
    written = _WRITTEN_LIST.fullmatch(_NUMPY_SCALAR.sub(r"\1", cell.strip()))
    if not written:
        return None
    # Neither group matches set() or character(0), which are empty.
    text = written["array"] or written["other"] or "[]"
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return _items_in_brackets(text, unquoted)
    if not parsed:
        return []
    if isinstance(parsed, dict):
        if len(parsed) > 1:
            return None
        # Label Studio writes several labels as {"choices": [...]}.
        (parsed,) = parsed.values()
    return parsed if isinstance(parsed, list) else None


def _items_in_brackets(text: str, unquoted: bool) -> list[Any] | None:
    """Returns the items of a text in brackets that is not JSON, or None if it is no list."""
    inner = text[1:-1].strip()
    record_of_one_list = re.fullmatch(r"'\w+': (\[.*\])", inner)
    if record_of_one_list:
        return _as_list(record_of_one_list[1])
    holds_only_numbers = re.fullmatch(r"[\d.\s,-]*", inner)
    if holds_only_numbers and (text[0] == "[" or unquoted):
        return inner.replace(",", " ").split()
    is_record = re.search(r"['\"]:", inner)
    if not inner or is_record or not (unquoted or inner[0] in "'\""):
        return None
    items = ["".join(groups) for groups in _LIST_ITEM.findall(inner)]
    return [re.sub(r"\\(['\"\\])", r"\1", item).strip() for item in items]


def find_separator(cells: Sequence[Any]) -> str | None:
    """Returns what separates several names in the cells of a column, or None if nothing does."""
    texts = {
        cell.strip()
        for cell, items in zip(cells, as_lists(cells), strict=True)
        if isinstance(cell, str) and items is None
    }
    for separator in USUAL_SEPARATORS:
        for text in texts:
            if separator in text and (text.endswith(separator) or len(split_names(text, separator)) > 1):
                return separator
    return _unusual_separator(texts)


def _unusual_separator(texts: set[str]) -> str | None:
    """Returns any other string that joins some cells into others, such as " + " in "a", "b" and "a + b"."""
    if all(as_number(text) is not None for text in texts):
        return None
    candidates = {joiner for text in texts for joiner in _JOINER.findall(text)}
    for joiner in sorted(candidates, key=lambda candidate: (-len(candidate), candidate)):
        divided = [split_names(text, joiner) for text in texts]
        joined = [parts for parts in divided if len(parts) > 1]
        # A part that opens one cell and follows in another is as good as one that stands alone.
        opening = {parts[0] for parts in joined}
        following = {part for parts in joined for part in parts[1:]}
        names = texts | (opening & following)
        made_of_names = [parts for parts in joined if names.issuperset(parts) and len(set(parts)) == len(parts)]
        if made_of_names and 3 * len(made_of_names) >= len(joined):
            return joiner
    return None


def split_names(text: str, separator: str | None) -> list[str]:
    """Returns the names in a text, without quotes around them. A separator inside brackets is a part of a name."""
    if not separator:
        return [text.strip()] if text.strip() else []
    parts: list[str] = []
    for part in text.split(separator):
        if parts and opens_bracket(parts[-1]):
            parts[-1] += separator + part
        else:
            parts.append(part)
    names = [part.strip() for part in parts if part.strip()]
    if all(map(_is_quoted, names)):
        return [name[1:-1] for name in names]
    return names


def _is_quoted(name: str) -> bool:
    return len(name) > 2 and name[0] == name[-1] and name[0] in "'\""


def opens_bracket(name: str) -> bool:
    """Returns whether a bracket opens before a word or a quote, and is never closed. A smiley does not count."""
    for left, right in ("()", "[]", "{}"):
        if name.count(left) > name.count(right) and re.search(rf"\{left}\s*[\w'\"]", name):
            return True
    return False
