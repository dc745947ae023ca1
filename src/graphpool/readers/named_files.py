"""Reads tables whose cells name the files that hold the texts."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .documents import Documents
from .formats import DOCUMENT_EXTENSIONS, REFUSED_EXTENSIONS
from .raw_file import extension
from .table import ReadOptions, Row, Table, is_empty, shorten

_LONGEST_NAME = 1000
_SAMPLE_ROWS = 200
_CELLS_LOOKED_UP = 20
# A zero byte, a line break or half of a Unicode pair cannot be in a file's name, and "://" shows a URL.
_NOT_IN_A_NAME = re.compile(r"[\0\n\ud800-\udfff]|://")
_FILE_EXTENSIONS = DOCUMENT_EXTENSIONS | REFUSED_EXTENSIONS


def _could_be_name(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) < _LONGEST_NAME and not _NOT_IN_A_NAME.search(cell.strip())


def look_like_files(cells: Sequence[Any]) -> bool:
    """Returns whether most of these cells end as the names of documents do."""
    names = sum(_could_be_name(cell) and extension(Path(cell)) in _FILE_EXTENSIONS for cell in cells)
    return names > len(cells) / 2


def _loose_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _entries_by_loose_name(folder: Path) -> dict[str, list[Path]]:
    """Returns a folder's entries by name. A document is also listed under its name without the extension."""
    found: dict[str, list[Path]] = {}
    for path in folder.glob("*"):
        names = {path.name}
        if extension(path) in DOCUMENT_EXTENSIONS:
            names.add(path.stem)
        for name in names:
            found.setdefault(_loose_name(name), []).append(path)
    return found


class FileFinder:
    """Finds a file by its name as Windows and macOS would, in the folder that the user named and the table's own."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.folders: list[Path] = []
        if options.files_folder:
            self.folders.append(Path(options.files_folder).expanduser())
        if table.folder:
            self.folders.append(table.folder)
        self._real_folders = [folder.resolve() for folder in self.folders]
        self._entries = cache(_entries_by_loose_name)

    def find(self, cell: Any) -> Path | None:
        """Returns the file that a cell names, if it exists inside one of the folders."""
        for path in self._possible_paths(str(cell)):
            # Unlike pathlib's method, this function raises no error for a name that is too long.
            if os.path.isfile(path) and self._is_inside(path):  # noqa: PTH113
                return path
        return None

    def path_outside(self, cell: Any) -> Path | None:
        """Returns where a cell leads, if that is outside all the folders."""
        paths = list(self._possible_paths(str(cell)))
        if not paths or any(map(self._is_inside, paths)):
            return None
        return Path(os.path.realpath(paths[-1]))

    def finds_most(self, cells: Sequence[Any]) -> bool:
        """Returns whether most of the first few cells name files that exist."""
        first_cells = cells[:_CELLS_LOOKED_UP]
        return sum(self.find(cell) is not None for cell in first_cells) > len(first_cells) / 2

    def _is_inside(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in self._real_folders)

    def _possible_paths(self, name: str) -> Iterator[Path]:
        """Yields where a name leads from each folder."""
        if not _could_be_name(name):
            return
        for path in self.folders:
            for part in Path(name.strip().replace("\\", "/")).parts:
                path = self._child(path, part)
            yield path

    def _child(self, folder: Path, name: str) -> Path:
        """Returns the entry with exactly this name, or else the only one whose name is nearly the same."""
        if os.path.lexists(folder / name) or not self._is_inside(folder):
            return folder / name
        similar = self._entries(folder).get(_loose_name(name), [])
        return similar[0] if len(similar) == 1 else folder / name


def names_files(table: Table, options: ReadOptions) -> bool:
    """Returns whether any column of a table holds names of files."""
    finder = FileFinder(table, options)
    filled_rows = (row for row in table.rows() if not all(map(is_empty, row.cells.values())))
    sample = list(islice(filled_rows, _SAMPLE_ROWS))
    for key in table.columns:
        cells = [row.cells[key] for row in sample if not is_empty(row.cells.get(key))]
        if look_like_files(cells) or finder.finds_most(cells):
            return True
    return False


class _MissingFile(NamedTuple):
    place: str
    cell: Any


def with_named_files(table: Table, key: str, options: ReadOptions) -> Table:
    """Returns the same rows, each with the document that its cell in the column `key` names."""
    finder = FileFinder(table, options)
    paths: list[Path | None] = []
    missing = []
    for row in table.rows():
        cell = row.cells.get(key)
        path = None if is_empty(cell) else finder.find(cell)
        paths.append(path)
        if path is None and not is_empty(cell):
            missing.append(_MissingFile(row.place, cell))
    if not finder.folders:
        raise GraphpoolError(
            f"{table.name}: the column {table.columns[key]!r} holds names of files. "
            f"Say which folder they are in, as with {option('files_folder', '.')}."
        )
    _refuse_files_outside(finder, missing)
    if not any(paths):
        raise _none_found(table, finder, missing[0])
    documents = Documents(paths, options)

    def rows() -> Iterator[Row]:
        for row, path, document in zip(table.rows(), paths, documents, strict=True):
            cell = row.cells.get(key)
            cause = document.error
            if path is None and not is_empty(cell):
                cause = f"there is no file {str(cell)[:_LONGEST_NAME]!r}."
            error = row.error
            if cause and not error:
                error = f"{row.place}: {cause}"
            yield row._replace(error=error, documents=(row.documents or {}) | {key: document})

    return replace(table, rows=rows)


def _refuse_files_outside(finder: FileFinder, missing: list[_MissingFile]) -> None:
    """Refuses cells that lead out of the folders, as a table from elsewhere could name any file on the computer."""
    outside = []
    parents = []
    for file in missing:
        path = finder.path_outside(file.cell)
        if path is not None:
            outside.append(file)
            parents.append(path.parent)
    if outside:
        raise GraphpoolError(
            f"{outside[0].place} names {shorten(outside[0].cell)}, which is outside {finder.folders[0].resolve()}. "
            f"If you trust this table to name files there, pass {option('files_folder', os.path.commonpath(parents))}."
        )


def _none_found(table: Table, finder: FileFinder, first: _MissingFile) -> GraphpoolError:
    """Returns the error for a column whose files are all missing. It suggests any sub-folder that has the first."""
    folder = finder.folders[0]
    suggestion = None
    for path in sorted(folder.glob("*")):
        if path.is_dir() and FileFinder(replace(table, folder=path), ReadOptions()).find(first.cell):
            suggestion = str(path)
            break
    return GraphpoolError(
        f"{first.place} names the file {shorten(first.cell)}, but none of that column's files is in "
        f"{folder.resolve()}. Name their folder with {option('files_folder', suggestion)}."
    )
