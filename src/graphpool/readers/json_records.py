"""JSON Lines and JSON arrays, read one record at a time."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

from ..configuration.errors import GraphpoolError
from .json_shapes import no_subsets, unwrap
from .raw_file import RawFile
from .table import MAX_CELL_CHARACTERS, ReadOptions, Row, Table, cell_too_long, check_width, column_key, shorten

_BLOCK = 1 << 16
_SPACE = re.compile(r"\s*")
_FIX = 'Write one object for each text, such as {"text": "...", "label": "..."}, one a line or in one array.'


def first_character(raw: RawFile) -> str:
    with raw.open_text() as text:
        return text.read(_BLOCK).lstrip()[:1]


def read_json(raw: RawFile, options: ReadOptions) -> Table:
    records = _choose_records(raw, options)
    columns: dict[str, str] = {}

    def rows() -> Iterator[Row]:
        for number, record in records():
            place = f"{raw.name}, row {number}"
            if isinstance(record, str):
                record = {"text": record}
            if not isinstance(record, dict):
                raise GraphpoolError(f"{place} is {shorten(record)}, not an object. {_FIX}")
            cells = {column_key(name): value for name, value in record.items()}
            if len(cells) < len(record):
                raise GraphpoolError(f"{place} has two keys that differ only in case or spaces. Rename one of them.")
            for key, name in zip(cells, record, strict=True):
                columns.setdefault(key, name.strip())
            check_width(len(columns), raw.name)
            yield Row(place, cells, number)

    # Any record may add a column.
    if not sum(1 for _ in rows()):
        raise GraphpoolError(f"{raw.name} is empty. {_FIX}")
    return Table(raw.name, columns, rows, header_is_certain=True)


def _choose_records(raw: RawFile, options: ReadOptions) -> Callable[[], Iterator[tuple[int, Any]]]:
    start, unwrapped = first_character(raw), None
    lines = list(islice(filter(str.strip, raw.lines()), 2)) if start == "{" else []
    # One object, or several that are indented over many lines.
    spans_lines = bool(lines) and not lines[0].strip().endswith("}")
    if len(lines) == 1 or spans_lines:
        first, *others = islice(_indented(raw) if spans_lines else _lines(raw), 2)
        unwrapped = None if others else unwrap(raw.name, first[1], options)
    if unwrapped is not None:
        return lambda: enumerate(unwrapped, start=1)
    if options.subset:
        raise no_subsets(raw.name)
    return partial(_array_items if start == "[" else _indented if spans_lines else _lines, raw)


def _invalid(place: str, error: Exception) -> GraphpoolError:
    return GraphpoolError(f"{place} is not valid JSON ({getattr(error, 'msg', 'too deep or too large')}). {_FIX}")


def _lines(raw: RawFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(raw.lines(), start=1):
        # Joined files keep their byte-order marks.
        if line := line.strip().strip("\ufeff\x1a"):
            place = f"{raw.name}, row {number}"
            try:
                record = json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                raise _invalid(place, error) from None
            yield number, record


class _Scanner:
    """JSON values from a stream, holding little more than the current one."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._buffer, self._position = text, "", 0
        self._decoder = json.JSONDecoder(strict=False)

    def _read_more(self) -> bool:
        # Doubling keeps the time linear in the length of a long value.
        rest = self._buffer[self._position :]
        block = self._text.read(max(_BLOCK, len(rest)))
        self._buffer, self._position = rest + block, 0
        return bool(block)

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._position)
            self._position = space.end() if space else self._position
            if self._position < len(self._buffer) or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def take(self) -> str:
        character = self.peek()
        self._position += len(character)
        return character

    def value(self, place: str) -> Any:
        self.peek()
        while True:
            try:
                value, self._position = self._decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if len(self._buffer) - self._position > 6 * MAX_CELL_CHARACTERS:
                    raise cell_too_long(place) from None
                if not (cut_short and self._read_more()):
                    raise _invalid(place, error) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(place, error) from None
            else:
                return value


def _indented(raw: RawFile) -> Iterator[tuple[int, Any]]:
    with raw.open_text() as text:
        scanner, number = _Scanner(text), 0
        while scanner.peek():
            number += 1
            yield number, scanner.value(f"{raw.name}, row {number}")


def _array_items(raw: RawFile) -> Iterator[tuple[int, Any]]:
    with raw.open_text() as text:
        scanner, number = _Scanner(text), 0
        scanner.take()
        while scanner.peek() != "]":
            number += 1
            place = f"{raw.name}, row {number}"
            yield number, scanner.value(place)
            if scanner.peek() != "]" and scanner.take() != ",":
                raise GraphpoolError(f"{place} is followed by neither a comma nor the array's end. {_FIX}")
        scanner.take()
        if scanner.peek():
            raise GraphpoolError(f"{raw.name} goes on after the array that ends with row {number}. {_FIX}")
