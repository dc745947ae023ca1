"""Reads data in memory: pandas and Polars frames, `datasets` objects, dicts, and sequences of dicts, pairs or texts."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

from ..configuration.errors import GraphpoolError
from . import column_names
from .arrow_tables import dataset_table
from .split_names import split_name
from .table import ReadOptions, Row, Table, column_key, index_columns, is_empty, shorten

_FORMS = "a path, a pandas or Polars frame, a Dataset, a DatasetDict, or a list of dicts or of texts"


def read_objects(data: Any, options: ReadOptions) -> dict[str, Table]:
    """Returns a table for each split of some data in memory. Data without splits is "train"."""
    if isinstance(data, Mapping) and _holds_splits(data, options):
        return {str(split): read_object(rows, f"the {split} split") for split, rows in data.items()}
    return {"train": read_object(data)}


def read_object(data: Any, name: str = "the data") -> Table:
    """Returns the table of one split. Messages call it by `name`."""
    if isinstance(data, Table):
        return data
    if _is_dataset(data):
        return dataset_table(name, data, editable=True)
    if _is_polars_frame(data):
        frame = data.lazy().collect()
        return _table(name, frame.columns, frame.iter_rows)
    if _is_pandas_frame(data):
        return _table(name, data.columns, lambda: data.itertuples(index=False, name=None))
    if isinstance(data, Mapping):
        return _read_columns(name, data)
    is_sequence = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    if isinstance(data, str | bytes | set) or not is_sequence:
        raise GraphpoolError(f"Cannot read {shorten(data)} as data. Pass {_FORMS}.")
    items = list(data)
    if items and all(isinstance(item, Mapping) for item in items):
        return _read_records(name, items)
    return _read_texts(name, items)


def _holds_splits(data: Mapping[Any, Any], options: ReadOptions) -> bool:
    """Returns whether a dict's values are splits. Otherwise they are columns, one of which may be called "train"."""
    if not data:
        return False
    if _comes_from(data, "datasets") or any(map(_is_frame, data.values())):
        return True
    if "train" not in data and "test" not in data:
        return False
    if all(map(_holds_records, data.values())):
        return True
    # What is left are plain lists, which could be a column's cells or a split's texts. Their names must decide.
    keys = {column_key(key) for key in data}
    if keys & (column_names.FAMILIAR | options.named_columns()):
        return False
    if all(split_name(key) for key in keys):
        return True
    lengths = {len(values) for values in data.values() if isinstance(values, Sized)}
    return len(lengths) != 1


def _holds_records(values: Any) -> bool:
    if isinstance(values, Mapping):
        return True
    # An iterator is left alone, as looking at its items would use them up.
    return isinstance(values, Sized) and isinstance(values, Iterable) and all(isinstance(x, Mapping) for x in values)


def _comes_from(value: Any, package: str) -> bool:
    """Returns whether a value's class, or a base of it, belongs to a package. The package is not imported for that."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def _is_dataset(value: Any) -> bool:
    return _comes_from(value, "datasets") and hasattr(value, "data")


def _is_polars_frame(value: Any) -> bool:
    return _comes_from(value, "polars") and hasattr(value, "lazy")


def _is_pandas_frame(value: Any) -> bool:
    return _comes_from(value, "pandas") and hasattr(value, "columns")


def _is_frame(value: Any) -> bool:
    return isinstance(value, Table) or _is_dataset(value) or _is_polars_frame(value) or _is_pandas_frame(value)


def _read_columns(name: str, columns: Mapping[Any, Any]) -> Table:
    if any(isinstance(cells, str) or not isinstance(cells, Sized) for cells in columns.values()):
        raise GraphpoolError("A dict must hold a list for each column. For one row, put the dict in a list.")
    if len({len(cells) for cells in columns.values()}) != 1:
        lengths = ", ".join(f"{header!r} has {len(cells):,}" for header, cells in columns.items())
        raise GraphpoolError(f"The columns need one cell for each text, but {lengths or 'there are none'}.")
    return _table(name, columns, lambda: zip(*columns.values(), strict=True))


def _read_records(name: str, records: list[Mapping[Any, Any]]) -> Table:
    headers = list(dict.fromkeys(key for record in records for key in record))
    return _table(name, headers, lambda: (map(record.get, headers) for record in records))


def _read_texts(name: str, items: list[Any]) -> Table:
    """Returns the table of a list of texts, or of pairs of texts."""
    rows = [cells if isinstance(cells, list) else [cells] for cells in map(_plain_cell, items)]
    width = len(rows[0]) if rows else 1
    for position, cells in enumerate(rows):
        are_texts = all(isinstance(cell, str) or is_empty(cell) for cell in cells)
        if len(cells) != width or width > 2 or not are_texts:
            raise GraphpoolError(
                f"{name}, position {position} is {shorten(items[position])}. "
                "The items must be all texts, all pairs of texts, or all dicts."
            )
    return _table(name, ["text", "text_pair"][:width], lambda: rows)


def _table(name: str, headers: Iterable[Any], records: Callable[[], Iterable[Iterable[Any]]]) -> Table:
    columns = index_columns(headers)

    def rows() -> Iterator[Row]:
        for position, record in enumerate(records()):
            cells = dict(zip(columns, map(_plain_cell, record), strict=True))
            yield Row(f"{name}, position {position}", cells, position)

    return Table(name, columns, rows, header_is_certain=True)


def _plain_cell(cell: Any) -> Any:
    """Returns a cell as JSON would hold it, without the types of NumPy and pandas."""
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    elif hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, list | tuple):
        return [_plain_cell(item) for item in cell]
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    return cell
