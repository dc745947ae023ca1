"""Recognises the names of splits, and chooses among a source's splits."""

import logging
import re

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .table import Table, listing

logger = logging.getLogger(__name__)

_USUAL_NAMES = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
}
_ANY_NAME = "|".join(_USUAL_NAMES)
# MNLI has matched and mismatched splits, and a file's name may end in the number of a shard.
_WHOLE_NAME = re.compile(rf"({_ANY_NAME})(_matched|_mismatched)?([-_]\d+[-_]of[-_]\d+\S*|[-_]0\d\d+)?")
_WORD_IN_NAME = re.compile(rf"(?<![a-z])({_ANY_NAME})(?=set|data|[^a-z]|$)")


def split_name(name: str) -> str | None:
    """Returns the split that a name stands for, or None. For "Dev.csv", that is "validation"."""
    match = _WHOLE_NAME.fullmatch(name.casefold().split(".")[0].strip())
    if match is None:
        return None
    usual_name = _USUAL_NAMES[match[1]]
    return f"{usual_name}_mismatched" if match[2] == "_mismatched" else usual_name


def split_in_name(name: str) -> tuple[str, str] | None:
    """Returns the split that is one word of a name, and the rest of that name without any shard's number.

    For "shop_dev.csv", that is ("validation", "shop_.csv"). It is None unless exactly one word is a split.
    """
    with_camel_case_divided = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    parts = _WORD_IN_NAME.split(with_camel_case_divided.casefold())
    if len(parts) != 3:
        return None
    before, word, after = parts
    return _USUAL_NAMES[word], re.sub(r"\d+[-_]of[-_]\d+", "", before + after)


def pick_split(tables: dict[str, Table], split: str | None, usable: list[str] | None = None) -> Table:
    """Returns the named split. Without a name, it is the only one, or the first of test and validation in `usable`."""
    if split is not None:
        name = split_name(split) or split
        if name in tables:
            return tables[name]
    elif len(tables) == 1:
        return next(iter(tables.values()))
    else:
        candidates = list(tables) if usable is None else usable
        for name in ("test", "validation"):
            if name in candidates:
                logger.info(f"Using the {name} split. {option('split')} chooses among {listing(tables)}.")
                return tables[name]
    raise GraphpoolError(f"Choose one of the data's splits with {option('split')}: {listing(tables)}.")


def with_usual_names(tables: dict[str, Table]) -> dict[str, Table]:
    """Returns the splits under their usual names, or as they are if two would get the same one."""
    renamed = {split_name(name) or name: table for name, table in tables.items()}
    return renamed if len(renamed) == len(tables) else tables
