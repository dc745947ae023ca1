"""Refusing a file whose first row is data, which would be lost if it were read as the header."""

import re
from typing import Any

from ..configuration.errors import GraphpoolError
from ..readers import column_names as names
from ..readers.named_files import look_like_files
from ..readers.table import ReadOptions, Table, listing
from ..runtime.messages import option
from .cells import mean_words, other_than_prose, word_count


def check_has_header(table: Table, options: ReadOptions, sample: dict[str, list[Any]]) -> None:
    """Refuses a table whose header looks like a row of data. `sample` has some filled cells of each column."""
    if table.header_is_certain or options.text_column:
        return
    if table.columns.keys() & {"text", "label", *options.named_columns()}:
        return
    if _header_looks_like_data(table, sample):
        raise GraphpoolError(
            f"{table.name} seems to have no header: its first row is {listing(table.columns.values())}. "
            f"Pass {option('header', False)} to read that row as data, or {option('header', True)} if it is the header."
        )


def _header_looks_like_data(table: Table, sample: dict[str, list[Any]]) -> bool:
    headers = {key: header for key, header in table.columns.items() if not names.is_unnamed(key)}
    # pandas numbers the columns of a frame that has no names.
    if len(headers) > 1 and list(headers) == [str(number) for number in range(len(headers))]:
        return False
    familiar = headers.keys() & (names.ANY_TEXT | names.LABELS)
    recurs_in_its_column = any(header in map(str, sample[key]) for key, header in headers.items())
    if recurs_in_its_column and len(familiar) < 2:
        return True
    if familiar:
        return False
    if any(map(_looks_like_cell, headers.values())):
        return True
    if len(headers) == 1:
        ((key, header),) = headers.items()
        return _looks_like_short_text(header, sample[key])
    return False


def _looks_like_cell(header: str) -> bool:
    """Returns whether a header is a sentence, a decimal number, a date, a URL or the name of a file."""
    words = word_count(header)
    if words >= 4 or (words >= 2 and re.search(r"\w[.!]$", header)):
        return True
    if re.fullmatch(r"-?\d+[.,]\d+", header):
        return True
    return other_than_prose([header]) in ("dates", "URLs", "paths") or look_like_files([header])


def _looks_like_short_text(header: str, cells: list[Any]) -> bool:
    """Returns whether the header of a table's only column may be a text. Nothing but its words can tell."""
    words = word_count(header)
    if words >= 3:
        return True
    header_words = set(re.findall(r"[a-z]+", header.casefold()))
    if header_words & (names.ANY_TEXT | {"file", "filename", "path"}):
        return False
    return words >= 2 or (mean_words(cells) == 1 and not look_like_files(cells))
