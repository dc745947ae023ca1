"""A result with what joins it to its source: the id before it, and the row and any copied cells after it."""

import math
from typing import Any

from ..data.texts import Example, Texts

_RESULT_KEYS = ("label", "labels", "score", "scores", "spans", "explained_label", "embedding", "evidence")


def with_source(result: dict[str, Any], example: Example, texts: Texts) -> dict[str, Any]:
    """The user's own id called row takes the place of ours."""
    row = example.row
    assert row is not None
    is_taken = texts.id_name in (*_RESULT_KEYS, *result) or (texts.id_name == "error" and texts.unreadable)
    record = {"id" if is_taken else texts.id_name: example.id} if texts.id_name else {}
    record |= {} if row.error else result
    record.setdefault("row", row.number)
    for key, header in texts.kept.items():
        if key != texts.id_name:
            is_taken = (
                key in (*_RESULT_KEYS, *result, "row", "error")
                or header in record
                or key.startswith(("score:", "label:", "embedding:"))
            )
            record[f"input:{header}" if is_taken else header] = _as_json(row.cells.get(key))
    return record | ({"error": row.error} if row.error else {})


def _as_json(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    if isinstance(cell, list):
        return list(map(_as_json, cell))
    return cell if isinstance(cell, str | int | float | None) else str(cell)
