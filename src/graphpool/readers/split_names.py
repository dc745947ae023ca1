"""The names of splits, and choosing one."""

import logging
import re

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .table import Table, listing

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
_SPLIT = re.compile(rf"({'|'.join(_SPLIT_NAMES)})(_matched|_mismatched)?([-_]\d+[-_]of[-_]\d+\S*|[-_]0\d\d+)?")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPLIT_NAMES)})(?=set|data|[^a-z]|$)")


def split_name(name: str) -> str | None:
    match = _SPLIT.fullmatch(name.casefold().split(".")[0].strip())
    return match and _SPLIT_NAMES[match[1]] + ("_mismatched" if match[2] == "_mismatched" else "")


def split_in_name(name: str) -> tuple[str, str] | None:
    """The split that is one word of a name, and the rest of that name without any shard's number."""
    parts = _SPLIT_WORD.split(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return (_SPLIT_NAMES[parts[1]], re.sub(r"\d+[-_]of[-_]\d+", "", parts[0] + parts[2])) if len(parts) == 3 else None


def pick_split(tables: dict[str, Table], split: str | None, usable: list[str] | None = None) -> Table:
    """The named split. Otherwise the only one, or the first of test and validation that is `usable`."""
    if split is None and len(tables) == 1:
        return next(iter(tables.values()))
    if split is None:
        split = next((name for name in ("test", "validation") if name in (tables if usable is None else usable)), None)
        if split is not None:
            logger.info(f"Using the {split} split. {option('split')} chooses among {listing(tables)}.")
    table = tables.get(split_name(split or "") or split or "")
    if table is None:
        raise GraphpoolError(f"Choose one of the data's splits with {option('split')}: {listing(tables)}.")
    return table


def with_usual_names(tables: dict[str, Table]) -> dict[str, Table]:
    """Give splits their usual names, unless two would get the same."""
    renamed = {split_name(name) or name: table for name, table in tables.items()}
    return renamed if len(renamed) == len(tables) else tables
