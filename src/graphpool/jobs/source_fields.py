"""The fields that join a result to its source: the id before it, and the row and any copied cells after it."""

from collections.abc import Mapping
from typing import Any

from ..data.texts import Example, Texts
from ..writers.table_rows import as_json

# A user's column never takes one of these names, in any job, so that each always means the same.
_RESULT_NAMES = ("label", "labels", "score", "scores", "spans", "explained_label", "embedding", "evidence")
# A table spreads some fields over columns whose names start with these.
_SPREAD_PREFIXES = ("score:", "label:", "embedding:")


class SourceFields:
    """Adds the source's fields to the records of one job, under names that clash with none of the job's own.

    Args:
        texts: The job's input.
        job_schema: The fields that the job itself gives each text.

    Attributes:
        schema: All the fields of a joined record, in order.
    """

    def __init__(self, texts: Texts, job_schema: Mapping[str, Any]) -> None:
        taken = {*_RESULT_NAMES, *job_schema}
        if texts.has_notes:
            taken.add("notes")
        self._id_name = texts.id_name
        if self._id_name in taken or (self._id_name == "error" and texts.unreadable):
            self._id_name = "id"

        self.schema: dict[str, Any] = {}
        if self._id_name:
            self.schema[self._id_name] = None
        self.schema.update(job_schema)
        self.schema["row"] = None

        # From the key of each copied column to its name in a record.
        self._copied: dict[str, str] = {}
        for key, header in texts.kept.items():
            if key == texts.id_name:
                continue
            clashes = key in (*taken, "row", "error") or key.startswith(_SPREAD_PREFIXES) or header in self.schema
            name = f"input:{header}" if clashes else header
            self._copied[key] = name
            self.schema[name] = None
        if texts.has_notes:
            self.schema["notes"] = None
        if texts.unreadable:
            self.schema["error"] = None

    def join(self, result: Mapping[str, Any], example: Example) -> dict[str, Any]:
        """Returns the whole record of one text. A document that cannot be read has an error in place of the result."""
        row = example.row
        assert row is not None
        record = {}
        if self._id_name:
            record[self._id_name] = example.id
        if not row.error:
            record.update(result)
        # An id column that the user called "row" takes the place of our row number.
        record.setdefault("row", row.number)
        for key, name in self._copied.items():
            record[name] = as_json(row.cells.get(key))
        if row.notes():
            record["notes"] = row.notes()
        if row.error:
            record["error"] = row.error
        return record
