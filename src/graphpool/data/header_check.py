"""Refusing a file whose first row is data, which would be lost as the header."""

import re
from typing import Any

from ..configuration.errors import GraphpoolError
from ..readers import column_names as names
from ..readers.named_files import look_like_files
from ..readers.table import ReadOptions, Table, listing
from ..runtime.messages import option
from .cell_kinds import mean_words, other_than_prose, word_count


def check_has_header(table: Table, options: ReadOptions, sample: dict[str, list[Any]]) -> None:
    """`sample` has some filled cells of each column."""
    if (
        table.header_is_certain
        or options.text_column
        or table.columns.keys() & {"text", "label", *options.named_columns()}
    ):
        return
    headers = {key: header for key, header in table.columns.items() if not names.is_unnamed(key)}
    familiar = headers.keys() & (names.ANY_TEXT | names.LABELS)
    # Numbered columns, as pandas writes them, are a header.
    if list(headers) == [str(number) for number in range(len(headers))] and len(headers) > 1:
        return
    recurs = any(header in map(str, sample[key]) for key, header in headers.items())
    if (recurs and len(familiar) < 2) or (
        not familiar and any(_is_data(header, sample[key], len(headers)) for key, header in headers.items())
    ):
        raise GraphpoolError(
            f"{table.name} seems to have no header: its first row is {listing(table.columns.values())}. "
            f"Pass {option('header', False)} to read that row as data, or {option('header', True)} if it is the header."
        )


def _is_data(header: str, cells: list[Any], width: int) -> bool:
    words = word_count(header)
    if words >= 4 or (re.search(r"\w[.!]$", header) and words >= 2) or re.fullmatch(r"-?\d+[.,]\d+", header):
        return True
    if other_than_prose([header]) in ("dates", "URLs", "paths") or look_like_files([header]):
        return True
    # With one column, nothing else can tell a header from a short text.
    names_a_text = set(re.findall(r"[a-z]+", header.casefold())) & (names.ANY_TEXT | {"file", "filename", "path"})
    return width == 1 and (
        words >= 3 or (not names_a_text and (words >= 2 or (mean_words(cells) == 1 and not look_like_files(cells))))
    )
