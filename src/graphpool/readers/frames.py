"""Data in memory: pandas and Polars frames, `datasets` objects, and sequences of dicts, pairs or texts."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..configuration.errors import GraphpoolError
from .arrow_tables import dataset_table
from .table import Row, Table, index_columns, is_empty, shorten

_FORMS = "a path, a pandas or Polars frame, a Dataset, a DatasetDict, or a list of dicts or of texts"


def _library(value: Any) -> set[str]:
    """The packages that a value's class comes from, so that none has to be imported to recognise it."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _plain(cell: Any) -> Any:
    """A cell as JSON would hold it."""
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    elif hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, list | tuple):
        return [_plain(item) for item in cell]
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def _table(name: str, headers: Iterable[Any], records: Callable[[], Iterable[Iterable[Any]]]) -> Table:
    columns = index_columns(headers)

    def rows() -> Iterator[Row]:
        for position, cells in enumerate(records()):
            yield Row(f"{name}, position {position}", dict(zip(columns, map(_plain, cells), strict=True)), position)

    return Table(name, columns, rows, header_is_certain=True)


def read_objects(data: Any) -> dict[str, Table]:
    """Tables by split. A mapping holds splits, such as a frame each, or else columns."""
    if isinstance(data, Mapping) and data and ("train" in data or "datasets" in _library(data) or "test" in data):
        return {str(split): read_object(rows, f"the {split} split") for split, rows in data.items()}
    return {"train": read_object(data)}


def read_object(data: Any, name: str = "the data") -> Table:
    if isinstance(data, Table):
        return data
    libraries = _library(data)
    if "datasets" in libraries and hasattr(data, "data"):
        return dataset_table(name, data, editable=True)
    if "polars" in libraries and hasattr(data, "lazy"):
        frame = data.lazy().collect()
        return _table(name, frame.columns, frame.iter_rows)
    if "pandas" in libraries and hasattr(data, "columns"):
        return _table(name, data.columns, lambda: data.itertuples(index=False, name=None))
    if isinstance(data, Mapping):
        return _read_columns(name, data)
    if isinstance(data, str | bytes | set) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise GraphpoolError(f"Cannot read {shorten(data)} as data. Pass {_FORMS}.")
    return _read_sequence(name, list(data))


def _read_columns(name: str, columns: Mapping[Any, Any]) -> Table:
    if any(isinstance(cells, str) or not hasattr(cells, "__len__") for cells in columns.values()):
        raise GraphpoolError("A dict must hold a list for each column. For one row, put the dict in a list.")
    if len({len(cells) for cells in columns.values()}) != 1:
        lengths = ", ".join(f"{header!r} has {len(cells):,}" for header, cells in columns.items())
        raise GraphpoolError(f"The columns need one cell for each text, but {lengths or 'there are none'}.")
    return _table(name, columns, lambda: zip(*columns.values(), strict=True))


def _read_sequence(name: str, items: list[Any]) -> Table:
    if items and all(isinstance(item, Mapping) for item in items):
        headers = list(dict.fromkeys(key for item in items for key in item))
        return _table(name, headers, lambda: (map(item.get, headers) for item in items))
    rows = [cells if isinstance(cells, list) else [cells] for cells in map(_plain, items)]
    width = len(rows[0]) if rows else 1
    for position, cells in enumerate(rows):
        if len(cells) != width or width > 2 or not all(isinstance(cell, str) or is_empty(cell) for cell in cells):
            raise GraphpoolError(
                f"{name}, position {position} is {shorten(items[position])}. "
                "The items must be all texts, all pairs of texts, or all dicts."
            )
    return _table(name, ["text", "text_pair"][:width], lambda: rows)
