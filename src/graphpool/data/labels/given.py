"""The labels that a caller lists, with their descriptions, and the words that a label's name stands for."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...configuration.errors import GraphpoolError
from ...readers import column_names
from ...readers.formats import has_data_extension
from ...readers.sources import open_source
from ...readers.split_names import pick_split
from ...readers.table import ReadOptions, check_unicode, is_empty, listing, shorten
from ...runtime.messages import option
from ..cells import as_text

# The description of each label that was listed, by its name. It is empty for a label that was only named.
Descriptions = dict[str, str]

_NAME_COLUMNS = column_names.LABELS | {"name"}
# Matches where a capital starts a word in camel case, as in lostCard and HTTPError.
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# These words say nothing of a label's texts.
_ANSWERS = {"true", "false", "yes", "no"}
# Nor do these beside a number or a letter, as in "cat 3". Alone, each is a word like any other.
_WORDS_FOR_LABEL = {"label", "class", "category", "cat", "group", "cluster", "topic", "type"}


def read_descriptions(labels: Any) -> Descriptions:
    """Returns the labels in the option `labels`: names in a list or between commas, a dict, or a table."""
    if labels is None:
        return {}
    descriptions: Descriptions = {}
    for typed_name, typed_description in _entries(labels):
        if is_empty(typed_name) or isinstance(typed_name, dict | list | tuple | bytes):
            raise GraphpoolError(f"{option('labels')} holds {shorten(typed_name)}, which is not a name. Remove it.")
        name = as_text(typed_name).strip()
        if name in descriptions:
            raise GraphpoolError(f"{option('labels')} names {shorten(name)} twice. Keep one.")
        if not is_empty(typed_description) and not isinstance(typed_description, str):
            raise GraphpoolError(
                f"{option('labels')} describes {shorten(name)} as {shorten(typed_description)}. Describe it in words."
            )
        descriptions[name] = as_text(typed_description).strip()
        check_unicode(name + descriptions[name], option("labels"))
    if not descriptions:
        raise GraphpoolError(f"{option('labels')} names no label. Name some, or leave it out.")
    return descriptions


def _entries(labels: Any) -> list[tuple[Any, Any]]:
    """Returns each name and its description, as they were typed."""
    if isinstance(labels, Mapping):
        return list(labels.items())
    if isinstance(labels, str) and not has_data_extension(Path(labels)):
        return [(name, None) for name in labels.split(",") if name.strip()]
    if isinstance(labels, str | os.PathLike) or hasattr(labels, "columns"):
        return _table_entries(labels)
    if not isinstance(labels, Iterable):
        raise GraphpoolError(f"{option('labels')} takes a list of names, or a dict of their descriptions.")
    return [(name, None) for name in labels]


def _table_entries(source: Any) -> list[tuple[Any, Any]]:
    """Returns the names and the descriptions in a table. Its header must say so, or a label would be taken for one."""
    table = pick_split(open_source(source, ReadOptions(), allow_prose=False), None)
    names = [key for key in table.columns if key in _NAME_COLUMNS]
    others = [key for key in table.columns if key not in names[:1] and not column_names.is_unnamed(key)]
    if "description" in others:
        others = ["description"]
    if not names or len(others) > 1:
        raise GraphpoolError(
            f"{table.name} has the columns {listing(table.columns.values())}. "
            f"For {option('labels')}, give it a header row with the columns label and description."
        )
    rows = (row.cells for row in table.rows() if not all(map(is_empty, row.cells.values())))
    return [(cells.get(names[0]), cells.get(others[0]) if others else None) for cells in rows]


def words_of(name: str) -> str | None:
    """Returns a label's name as words, as "lost card" for lost_card, or None for a name such as 3, B or LABEL_1."""
    words = " ".join(re.sub(r"[_./|]", " ", _CAMEL_CASE.sub(" ", name)).split())
    empty_words = _ANSWERS if words.isalpha() else _ANSWERS | _WORDS_FOR_LABEL
    for letters in re.findall(r"[^\W\d]+", words):
        # One character of a script without capitals, such as Chinese, can be a word.
        is_single_letter = len(letters) == 1 and letters.lower() != letters.upper()
        if not is_single_letter and letters.casefold() not in empty_words:
            return words
    return None
