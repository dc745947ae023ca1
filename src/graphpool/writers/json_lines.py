"""Results as JSON Lines."""

import json
from typing import TextIO

from .output_format import TextFormat
from .table_rows import RecordTable


class JsonLines(TextFormat):
    """One JSON object a line, with the record's fields as they are."""

    name = "jsonl"
    extensions = (".jsonl",)

    def write_stream(self, table: RecordTable, stream: TextIO) -> None:
        stream.writelines(json.dumps(record) + "\n" for record in table.records)
