"""Reads JSON Lines and JSON. Lines and arrays are read one record at a time."""

import json
import marshal
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from ...configuration.errors import GraphpoolError
from ...runtime.messages import option
from .. import column_names
from ..raw_file import LONGEST_LINE, RawFile
from ..reading import Reading, no_subsets
from ..split_names import split_name
from ..table import (
    ReadOptions,
    Row,
    Table,
    cell_too_long,
    check_width,
    column_key,
    listing,
    shorten,
)
from .base import TextTableFormat

# A record's number in the file, and the record.
_NumberedRecord = tuple[int, Any]

_BLOCK_CHARACTERS = 1 << 16
_SPACE = re.compile(r"\s*")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_ADVICE = 'Write one object for each text, such as {"text": "...", "label": "..."}, one a line or in one array.'
# A wrapper around the records is shallow and has few keys. An object with more is itself the data.
_DEEPEST_WRAPPER = 3
_MOST_WRAPPER_KEYS = 19


class Json(TextTableFormat):
    """Records in JSON: one a line, one after another, in an array, or inside one object."""

    name = "JSON"
    extensions = (".json", ".jsonl", ".ndjson")
    options = ("encoding", "subset")

    def matches_text(self, raw: RawFile, reading: Reading) -> bool:
        with raw.open_text() as text:
            return bool(_JSON_START.match(text.read(4096)))

    def read(self, raw: RawFile, reading: Reading) -> Table:
        columns: dict[str, str] = {}

        def parse() -> Iterator[tuple[int, dict[str, Any]]]:
            for number, record in _records(raw, reading.options):
                if isinstance(record, str):
                    record = {"text": record}
                cells = _cells(record, f"{raw.name}, row {number}")
                for key, name in zip(cells, record, strict=True):
                    columns.setdefault(key, name.strip())
                check_width(len(columns), raw.name)
                yield number, cells

        # marshal can store values that are nested as deeply as JSON's decoder allows, and pickle cannot.
        parsed = reading.row_store.parsed_once(parse, raw.size(), serializer=marshal)

        def rows() -> Iterator[Row]:
            for number, cells in parsed():
                yield Row(f"{raw.name}, row {number}", cells, number)

        # Any record may add a column, so all are read now.
        if not sum(1 for _ in parsed()):
            raise GraphpoolError(f"{raw.name} is empty. {_ADVICE}")
        return Table(raw.name, columns, rows, header_is_certain=True)


def _cells(record: Any, place: str) -> dict[str, Any]:
    """Returns a record's values by column key."""
    if not isinstance(record, dict):
        raise GraphpoolError(f"{place} is {shorten(record)}, not an object. {_ADVICE}")
    cells = {column_key(name): value for name, value in record.items()}
    if len(cells) < len(record):
        raise GraphpoolError(f"{place} has two keys that differ only in case or spaces. Rename one of them.")
    return cells


def _records(raw: RawFile, options: ReadOptions) -> Iterator[_NumberedRecord]:
    """Returns the records of a file, in whichever way it holds them."""
    first_character = raw.first_character()
    if first_character == "{":
        first_line = next(filter(str.strip, raw.lines()))
        objects = _line_values(raw) if first_line.strip().endswith("}") else _indented_values(raw)
        first_two = list(islice(objects, 2))
        if len(first_two) == 1:
            _, only_object = first_two[0]
            inner_records = _records_in_object(raw.name, only_object, options)
            if inner_records is not None:
                return enumerate(inner_records, start=1)
        records: Iterator[_NumberedRecord] = chain(first_two, objects)
    elif first_character == "[":
        records = _array_items(raw)
    else:
        records = _line_values(raw)
    if options.subset:
        raise no_subsets(raw.name)
    return records


def _line_values(raw: RawFile) -> Iterator[_NumberedRecord]:
    for number, line in enumerate(raw.lines(), start=1):
        # Joined files keep their byte-order marks, and old Windows programs end a file with Ctrl-Z.
        line = line.strip().strip("\ufeff\x1a")
        if not line:
            continue
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            raise _invalid(f"{raw.name}, row {number}", error) from None
        yield number, record


def _indented_values(raw: RawFile) -> Iterator[_NumberedRecord]:
    """Yields values that follow one another, each over any number of lines."""
    with raw.open_text() as text:
        scanner = _Scanner(text)
        number = 0
        while scanner.peek():
            number += 1
            yield number, scanner.take_value(f"{raw.name}, row {number}")


def _array_items(raw: RawFile) -> Iterator[_NumberedRecord]:
    with raw.open_text() as text:
        scanner = _Scanner(text)
        scanner.take_character()  # the opening bracket
        number = 0
        while scanner.peek() != "]":
            number += 1
            place = f"{raw.name}, row {number}"
            yield number, scanner.take_value(place)
            if scanner.peek() != "]" and scanner.take_character() != ",":
                raise GraphpoolError(f"{place} is followed by neither a comma nor the array's end. {_ADVICE}")
        scanner.take_character()  # the closing bracket
        if scanner.peek():
            raise GraphpoolError(f"{raw.name} goes on after the array that ends with row {number}. {_ADVICE}")


def _invalid(place: str, error: Exception) -> GraphpoolError:
    cause = getattr(error, "msg", "too deep or too large")
    return GraphpoolError(f"{place} is not valid JSON ({cause}). {_ADVICE}")


class _Scanner:
    """Passes a stream to Python's JSON decoder one value at a time, and holds little more than that value.

    ijson cannot take its place. It refuses the NaN that Python writes for a missing cell and a raw tab or line break in
    a text, and its C parser turns half of an emoji into "?".
    """

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer = ""
        self._position = 0
        self._decoder = json.JSONDecoder(strict=False)

    def peek(self) -> str:
        """Returns the next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._position)
            if space:
                self._position = space.end()
            if self._position < len(self._buffer):
                return self._buffer[self._position]
            if not self._read_more():
                return ""

    def take_character(self) -> str:
        """Returns what `peek` does, and moves past it."""
        character = self.peek()
        self._position += len(character)
        return character

    def take_value(self, place: str) -> Any:
        """Returns the next value, and moves past it. An error names `place`."""
        self.peek()
        while True:
            try:
                value, self._position = self._decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                if len(self._buffer) - self._position > LONGEST_LINE:
                    raise cell_too_long(place) from None
                may_be_incomplete = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if not may_be_incomplete or not self._read_more():
                    raise _invalid(place, error) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(place, error) from None
            else:
                return value

    def _read_more(self) -> bool:
        """Extends the buffer, and returns False at the end of the stream."""
        rest = self._buffer[self._position :]
        # Doubling keeps the time linear in the length of a long value.
        block = self._text.read(max(_BLOCK_CHARACTERS, len(rest)))
        self._buffer = rest + block
        self._position = 0
        return bool(block)


def _records_in_object(name: str, whole: dict[str, Any], options: ReadOptions) -> list[Any] | None:
    """Returns the records inside a file that is one object, or None if that object is itself one record."""
    named = options.named_columns()
    if any(isinstance(value, str) and column_key(key) in {"text", *named} for key, value in whole.items()):
        return None
    # pandas writes this with orient="split".
    if isinstance(whole.get("columns"), list) and _is_list_of(list, whole.get("data")):
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    familiar = column_names.ANY_TEXT | column_names.LABELS | named
    record_lists = _record_lists(whole)
    for key, rows in whole.items():
        if split_name(key) and _is_list_of(list, rows):
            record_lists[key] = list(map(_as_record, rows))
    if record_lists:
        return _choose_record_list(name, record_lists, familiar, options.subset)
    values = list(whole.values())
    if _is_list_of(list, values) and len(set(map(len, values))) == 1:
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if _is_list_of(dict, values):
        return _records_in_objects_by_key(whole, familiar)
    return None


def _as_record(row: list[Any]) -> dict[str, Any]:
    """Returns a split's row whose columns have no names. They are called 1, 2 and so on."""
    return {str(position): cell for position, cell in enumerate(row, start=1)}


def _record_lists(whole: dict[str, Any], depth: int = _DEEPEST_WRAPPER) -> dict[str, list[Any]]:
    """Returns the lists of records in an object, by their dotted names."""
    found = {key: value for key, value in whole.items() if _is_list_of(dict, value)}
    if depth == 0 or len(whole) > _MOST_WRAPPER_KEYS:
        return found
    for key, value in whole.items():
        if isinstance(value, dict):
            for inner_key, records in _record_lists(value, depth - 1).items():
                found[f"{key}.{inner_key}"] = records
    return found


def _choose_record_list(
    name: str, record_lists: dict[str, list[Any]], familiar: frozenset[str], subset: str | None
) -> list[Any]:
    # Beside the records, an export may list its own fields or labels.
    likely = [key for key, records in record_lists.items() if familiar & set(map(column_key, records[0]))]
    if not likely:
        likely = list(record_lists)
    chosen = likely
    if subset:
        chosen = [key for key in record_lists if column_key(key) == column_key(subset)]
    if len(chosen) != 1:
        raise GraphpoolError(
            f"{name} holds several lists of records: {listing(likely)}. "
            f"Choose one, as with {option('subset', likely[0])}."
        )
    return record_lists[chosen[0]]


def _records_in_objects_by_key(whole: dict[str, dict[str, Any]], familiar: frozenset[str]) -> list[Any]:
    """Returns the records of {column: {row: cell}}, which pandas writes by default, or of {row: {column: cell}}."""
    inner_keys = list(dict.fromkeys(key for inner in whole.values() for key in inner))
    only_inner_keys_are_numbers = all(map(str.isdigit, inner_keys)) and not all(map(str.isdigit, whole))
    if familiar & set(map(column_key, whole)) or only_inner_keys_are_numbers:
        return [{column: cells.get(row) for column, cells in whole.items()} for row in inner_keys]
    return [{"id": key} | record for key, record in whole.items()]


def _is_list_of(kind: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
