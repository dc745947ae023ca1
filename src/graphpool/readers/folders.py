"""What a folder holds: splits, one table, or documents."""

import glob
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .arrow_tables import is_saved_dataset, read_saved_dataset
from .documents import read_documents
from .file_kinds import read_file
from .formats import TABLE_EXTENSIONS, extension
from .named_files import names_files
from .raw_file import RawFile
from .shards import are_shards, check_shards, joined
from .split_names import pick_split, split_in_name, split_name, with_usual_names
from .table import ReadOptions, Table, column_key, listing

logger = logging.getLogger(__name__)

_MOST_UNPACKED = 8
_SYSTEM_FILES = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|_success|_(common_)?metadata|_(committed|started)_.*"
)


def entries(folder: Path) -> list[Path]:
    return _in_order(folder.iterdir())


def matching(pattern: Path) -> list[Path]:
    found = map(Path, glob.glob(os.path.expanduser(pattern), recursive=True))  # noqa: PTH111, PTH207 (any pattern)
    return _in_order(path for path in found if path.is_file())


def _in_order(paths: Iterable[Path]) -> list[Path]:
    # Numbers in names sort by value, as file managers show them.
    return sorted(
        (path for path in paths if not _SYSTEM_FILES.fullmatch(path.name.casefold())),
        key=lambda path: (re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), str(path)),
    )


def read_several(paths: list[Path], options: ReadOptions, allow_prose: bool) -> Table:
    """Files that the user chose: the parts of one table, or documents."""
    if (tables := sum(extension(path) in TABLE_EXTENSIONS for path in paths)) == 0:
        return read_documents(Path(), paths, options.encoding, labelled=False)
    if tables < len(paths):
        raise GraphpoolError(f"{listing(map(str, paths))} are tables and documents. Name those of one kind.")
    return _joined_files(paths, options, allow_prose)


def _files_below(folder: Path) -> list[Path]:
    paths = entries(folder)
    # A browser saves a page's scripts and pictures beside it.
    assets = {f"{path.stem}_files" for path in paths if extension(path) in (".html", ".htm")}
    return [
        file for path in paths if path.name not in assets for file in (_files_below(path) if path.is_dir() else [path])
    ]


def _is_table(path: Path) -> bool:
    return path.is_file() and extension(path) in TABLE_EXTENSIONS


def read_folder(folder: Path, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    if is_saved_dataset(folder):
        return with_usual_names(read_saved_dataset(folder))
    splits = _find_splits(entries(folder))
    if not splits and (inner := _subset_folder(folder, options.subset)):
        folder, options, splits = inner, replace(options, subset=None), _find_splits(entries(inner))
    if not splits:
        return {"train": _read_unsplit_folder(folder, options, allow_prose)}

    tables = {}
    for split, paths in splits.items():
        if len(paths) > 1 and not are_shards(paths):
            names = listing(path.name for path in paths)
            raise GraphpoolError(f"{folder} has more than one {split} split: {names}. Keep one of them.")
        if paths[0].is_dir():
            tables[split] = _read_unsplit_folder(paths[0], options, allow_prose)
        else:
            tables[split] = _read_tables(paths, options, allow_prose)
    unread = [path for path in entries(folder) if path not in set(chain(*splits.values()))]
    if unread and names_files(next(iter(tables.values())), options):
        unread = list(filter(_is_table, unread))
    _report_unread(folder, unread)
    return tables


def _subset_folder(folder: Path, subset: str | None) -> Path | None:
    """The layout of a dataset repository cloned from the Hub: splits in data/, or in a folder for each subset."""
    paths = entries(folder)
    if not subset and (folder / "data").is_dir() and _find_splits(entries(folder / "data")):
        return folder / "data"
    inner = [
        path
        for parent in (paths, entries(folder / "data") if (folder / "data").is_dir() else [])
        for path in parent
        if path.is_dir()
    ]
    found = {
        path.name: path
        for path in inner
        if any(
            _is_table(one) or (one.is_dir() and any(map(_is_table, entries(one))))
            for one in chain(*_find_splits(entries(path)).values())
        )
    }
    if not found or (any(map(_is_table, paths)) and subset not in found):
        return None
    if subset not in found and (subset or len(found) > 1):
        raise GraphpoolError(
            f"{folder} has the subsets {listing(found, 40)}. Choose one, as with {option('subset', next(iter(found)))}."
        )
    return found[subset] if subset else next(iter(found.values()))


def _find_splits(paths: list[Path]) -> dict[str, list[Path]]:
    named = {path: split for path in paths if (split := split_name(path.name))} or _named_alike(paths)
    # A text file or a folder of them may be called "test" by chance, as a document or as a label.
    has_train = any(split == "train" and not _holds_only_documents(path) for path, split in named.items())
    is_certain = has_train or len(named) == len(paths)
    splits: dict[str, list[Path]] = {}
    for path, split in named.items():
        if _is_table(path) or (is_certain and (path.is_dir() or extension(path) == ".txt")):
            splits.setdefault(split, []).append(path)
    return splits


def _named_alike(paths: list[Path]) -> dict[Path, str]:
    """Splits such as reviews-train and reviews-test, whose names differ only in that word."""
    found = {path: one for path in paths if (one := split_in_name(path.name)) and not _holds_only_documents(path)}
    if len({rest for _, rest in found.values()}) != 1 or not {"train"} < {split for split, _ in found.values()}:
        return {}
    return {path: split for path, (split, _) in found.items()}


def _holds_only_documents(path: Path) -> bool:
    return path.is_dir() and not any(entry.is_dir() or _is_table(entry) for entry in entries(path))


def _read_tables(paths: list[Path], options: ReadOptions, allow_prose: bool) -> Table:
    if are_shards(paths):
        check_shards(paths)
    return _joined_files(paths, options, allow_prose)


def _joined_files(paths: list[Path], options: ReadOptions, allow_prose: bool) -> Table:
    def read(path: Path, announce: bool = True) -> Table:
        return read_file(RawFile(path, options.encoding, announce), options, allow_prose)

    def shard(path: Path) -> Table:
        # Thousands of unpacked copies would fill the disk, so each exists only while it is read.
        is_packed = len(paths) > _MOST_UNPACKED and path.suffix.casefold() == ".gz"
        return replace(read(path), rows=lambda: read(path, announce=False).rows()) if is_packed else read(path)

    # Spark writes a file even for a part without rows.
    return joined(list(map(shard, [path for path in paths if not path.is_file() or path.stat().st_size] or paths)))


def _read_unsplit_folder(folder: Path, options: ReadOptions, allow_prose: bool) -> Table:
    if is_saved_dataset(folder):
        return pick_split(read_saved_dataset(folder), None)
    files = _files_below(folder)
    tables = [path for path in files if path.parent == folder and _is_table(path)]
    loose = [path for path in files if path.parent == folder and not _is_table(path)]
    nested = [path for path in files if path.parent != folder]
    documents = [file for file in nested if not _is_table(file)]
    if (documents or loose) and (sheet := _sheet_of_files(folder, tables, options)):
        return sheet
    if documents and (len(documents) > len(loose) or not allow_prose):
        _report_unread(folder, [*tables, *loose, *(file for file in nested if _is_table(file))])
        _check_depth(folder, documents)
        return read_documents(folder, documents, options.encoding, labelled=True)
    if tables and (len(loose) <= 1 or not allow_prose):
        # To predict for, any tables are parts of one.
        if len(tables) > 1 and not are_shards(tables) and (options.prefers_table or not allow_prose):
            raise GraphpoolError(
                f"{folder} holds several tables: {listing(path.name for path in tables)}. "
                "Name one of them, or call them train, validation and test."
            )
        _report_unread(folder, [*loose, *nested])
        return _read_tables(tables, options, allow_prose)
    if nested and all(_is_table(path) and "=" in path.parent.name for path in nested):
        _report_unread(folder, loose)
        return joined([_read_partition(folder, path, options) for path in nested])
    # Tables further down are more likely the data than is a README above them.
    if loose and allow_prose and len(loose) + len(documents) > len(nested) - len(documents):
        _report_unread(folder, list(filter(_is_table, files)))
        return read_documents(folder, [*loose, *documents], options.encoding, labelled=False)
    below = f" It has tables further down, such as {nested[0]}: name one, or its folder." if nested else ""
    raise GraphpoolError(
        f"{folder} holds no data to read. It needs files called train, validation and test, such as train.csv, "
        f"a sub-folder of documents for each label, or a sheet that names its documents.{below}"
    )


def _sheet_of_files(folder: Path, paths: list[Path], options: ReadOptions) -> Table | None:
    """The one table beside some documents that names them."""
    sheets = []
    for path in paths[:20]:
        try:
            table = read_file(RawFile(path, options.encoding, announce=False), options, allow_prose=False)
            sheets += [(path, table)] * names_files(table, options)
        except GraphpoolError:
            # Not a sheet of these documents. The caller reads it, or says that it does not.
            continue
    if len(sheets) > 1:
        raise GraphpoolError(
            f"{folder} holds several sheets that name files: {listing(path.name for path, _ in sheets)}. "
            "Name one of them."
        )
    if not sheets:
        return None
    _report_unread(folder, [path for path in paths if path != sheets[0][0]])
    logger.info(f"Reading {sheets[0][0]}, and only the documents that it names.")
    return _read_tables([sheets[0][0]], options, allow_prose=False)


def _read_partition(folder: Path, path: Path, options: ReadOptions) -> Table:
    """Spark and Arrow keep a column in the folders' names, as in label=pos/part-0.parquet."""
    table = read_file(RawFile(path, options.encoding), options, allow_prose=False)
    pairs = [unquote(part).partition("=") for part in path.relative_to(folder).parent.parts if "=" in part]
    cells = {column_key(key): None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, _, value in pairs}
    columns = table.columns | {column_key(key): key for key, _, _ in pairs}
    return replace(table, columns=columns, rows=lambda: (row._replace(cells=row.cells | cells) for row in table.rows()))


def _check_depth(folder: Path, documents: list[Path]) -> None:
    levels = {path.relative_to(folder).parts[:-1][:2] for path in documents}
    inner = Counter(level[1] for level in levels if len(level) > 1)
    if all(len(level) > 1 for level in levels) and len(inner) > 1 and min(inner.values()) > 1:
        outer = sorted({level[0] for level in levels})
        logger.warning(
            f"{folder}: the labels are {listing(outer)}, though each holds the folders {listing(sorted(inner))}. "
            "If those are the labels, call the outer folders train, validation and test."
        )


def _report_unread(folder: Path, paths: list[Path]) -> None:
    if paths:
        logger.warning(f"{folder}: not reading {listing(path.name for path in paths)}.")
