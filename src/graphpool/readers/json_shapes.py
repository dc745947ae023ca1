"""The records inside a JSON file that is one object."""

from typing import Any

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from . import column_names
from .table import ReadOptions, column_key, listing


def no_subsets(name: str) -> GraphpoolError:
    return GraphpoolError(f"{name} has no parts to choose from. Leave {option('subset')} out.")


def unwrap(name: str, whole: dict[str, Any], options: ReadOptions) -> list[Any] | None:
    """None if the object is itself one record."""
    values, familiar = list(whole.values()), column_names.ANY_TEXT | column_names.LABELS | options.named_columns()
    if any(
        isinstance(value, str) and column_key(key) in {"text", *options.named_columns()} for key, value in whole.items()
    ):
        return None
    if isinstance(whole.get("columns"), list) and _all(whole.get("data"), list):
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if lists := _record_lists(whole):
        # Beside the records, an export may list its own fields or labels.
        likely = [key for key, rows in lists.items() if familiar & set(map(column_key, rows[0]))] or list(lists)
        chosen = [key for key in lists if column_key(key) == column_key(options.subset)] if options.subset else likely
        if len(chosen) != 1:
            raise GraphpoolError(
                f"{name} holds several lists of records: {listing(likely)}. "
                f"Choose one, as with {option('subset', likely[0])}."
            )
        return lists[chosen[0]]
    if _all(values, list) and len(set(map(len, values))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if not _all(values, dict):
        return None
    # pandas writes {column: {row: cell}} by default, and {row: {column: cell}} on request.
    inner = list(dict.fromkeys(key for value in values for key in value))
    if familiar & set(map(column_key, whole)) or (all(map(str.isdigit, inner)) and not all(map(str.isdigit, whole))):
        return [{column: cells.get(row) for column, cells in whole.items()} for row in inner]
    return [{"id": key} | record for key, record in whole.items()]


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _record_lists(whole: dict[str, Any], depth: int = 3) -> dict[str, list[Any]]:
    """By dotted name."""
    found = {key: value for key, value in whole.items() if _all(value, dict)}
    for key, value in whole.items():
        if isinstance(value, dict) and depth and len(whole) < 20:
            found |= {f"{key}.{inner}": rows for inner, rows in _record_lists(value, depth - 1).items()}
    return found
