"""Tables whose cells name the files that hold the texts."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .documents import Documents
from .formats import DOCUMENT_EXTENSIONS, REFUSED_EXTENSIONS
from .raw_file import extension
from .table import ReadOptions, Row, Table, is_empty, shorten

_LONGEST_NAME, _SAMPLE_ROWS = 1000, 200


def _could_be_name(cell: Any) -> bool:
    return (
        isinstance(cell, str) and len(cell) < _LONGEST_NAME and not re.search(r"[\0\n\ud800-\udfff]|://", cell.strip())
    )


def look_like_files(cells: Sequence[Any]) -> bool:
    """Whether most of these cells end as documents' names do."""
    known = DOCUMENT_EXTENSIONS | REFUSED_EXTENSIONS
    return 2 * sum(_could_be_name(cell) and extension(Path(cell)) in known for cell in cells) > len(cells)


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


class FileFinder:
    """Finds a name as Windows and macOS would, in the table's folder and the one that the user named."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        named = Path(options.files_folder).expanduser() if options.files_folder else None
        self.folders = [folder for folder in (named, table.folder) if folder]
        self._roots = [folder.resolve() for folder in self.folders]
        self._listing = cache(self._list)

    @staticmethod
    def _list(folder: Path) -> dict[str, list[Path]]:
        """Its entries by name, and documents also by the name without the extension."""
        found: dict[str, list[Path]] = {}
        for path in folder.glob("*"):
            for name in {path.name, path.stem if extension(path) in DOCUMENT_EXTENSIONS else path.name}:
                found.setdefault(_loosely(name), []).append(path)
        return found

    def _is_inside(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(root) for root in self._roots)

    def _paths(self, cell: str) -> Iterator[Path]:
        for path in self.folders:
            for part in Path(cell.strip().replace("\\", "/")).parts:
                is_exact = os.path.lexists(path / part) or not self._is_inside(path)
                near = [] if is_exact else self._listing(path).get(_loosely(part), [])
                path = near[0] if len(near) == 1 else path / part
            yield path

    def find(self, cell: Any) -> Path | None:
        paths = self._paths(str(cell)) if _could_be_name(str(cell)) else ()
        return next((path for path in paths if os.path.isfile(path) and self._is_inside(path)), None)  # noqa: PTH113

    def outside(self, cell: Any) -> Path | None:
        """Where the cell leads, if that is outside the folders."""
        paths = list(self._paths(str(cell))) if _could_be_name(str(cell)) else []
        return Path(os.path.realpath(paths[-1])) if paths and not any(map(self._is_inside, paths)) else None

    def finds_most(self, cells: Sequence[Any]) -> bool:
        few = cells[:20]
        return 2 * sum(self.find(cell) is not None for cell in few) > len(few)


def names_files(table: Table, options: ReadOptions) -> bool:
    """Returns whether any column of a table holds names of files."""
    finder = FileFinder(table, options)
    filled_rows = (row for row in table.rows() if not all(map(is_empty, row.cells.values())))
    rows = list(islice(filled_rows, _SAMPLE_ROWS))
    columns = ([row.cells[key] for row in rows if not is_empty(row.cells.get(key))] for key in table.columns)
    return any(look_like_files(cells) or finder.finds_most(cells) for cells in columns)


def with_named_files(table: Table, key: str, options: ReadOptions) -> Table:
    """The same rows, each with the document that its cell in column `key` names."""
    finder, named = FileFinder(table, options), [(row.place, row.cells.get(key)) for row in table.rows()]
    if not finder.folders:
        raise GraphpoolError(
            f"{table.name}: the column {table.columns[key]!r} holds names of files. "
            f"Say which folder they are in, as with {option('files_folder', '.')}."
        )
    paths = [None if is_empty(cell) else finder.find(cell) for _, cell in named]
    lost = [(place, cell) for (place, cell), path in zip(named, paths, strict=True) if not (path or is_empty(cell))]
    if outside := [(place, cell, path) for place, cell in lost if (path := finder.outside(cell))]:
        common = os.path.commonpath([path.parent for _, _, path in outside])
        raise GraphpoolError(
            f"{outside[0][0]} names {shorten(outside[0][1])}, which is outside {finder.folders[0].resolve()}. "
            f"If you trust this table to name files there, pass {option('files_folder', common)}."
        )
    if not any(paths):
        raise _none_found(table, finder, *lost[0])
    documents = Documents(paths, options.encoding)

    def rows() -> Iterator[Row]:
        for row, path, document in zip(table.rows(), paths, documents, strict=True):
            error = document.error
            if path is None and not is_empty(cell := row.cells.get(key)):
                error = f"there is no file {str(cell)[:_LONGEST_NAME]!r}."
            error = error and f"{row.place}: {error}"
            yield row._replace(error=row.error or error, documents=(row.documents or {}) | {key: document})

    return replace(table, rows=rows)


def _none_found(table: Table, finder: FileFinder, place: str, cell: Any) -> GraphpoolError:
    below = (path for path in sorted(finder.folders[0].glob("*")) if path.is_dir())
    near = next((path for path in below if FileFinder(replace(table, folder=path), ReadOptions()).find(cell)), None)
    return GraphpoolError(
        f"{place} names the file {shorten(cell)}, but none of that column's files is in {finder.folders[0].resolve()}. "
        f"Name their folder with {option('files_folder', near and str(near))}."
    )
