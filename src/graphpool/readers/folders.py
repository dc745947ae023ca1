"""Works out what a folder holds, and reads it: splits, the parts of one table, or documents."""

import glob
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .arrow_tables import is_saved_dataset, read_saved_dataset
from .documents import read_documents
from .files import read_file
from .formats import has_table_extension
from .mailboxes import MAILDIR_FOLDERS, is_maildir
from .named_files import names_files
from .parallel_files import check_not_parallel
from .pieces import with_each_row
from .raw_file import RawFile, extension, guess_notice
from .reading import Reading
from .row_store import RowStore
from .shards import are_shards, check_shards, read_shards
from .split_names import pick_split, split_in_name, split_name, with_usual_names
from .table import Table, column_key, listing

logger = logging.getLogger(__name__)

_MOST_UNPACKED_FILES = 8
_MOST_SHEETS_TRIED = 20
_SYSTEM_FILES = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|_success|_(common_)?metadata|_(committed|started)_.*"
)


def entries(folder: Path) -> list[Path]:
    """Returns a folder's files and sub-folders in order, without the hidden ones and those that programs leave."""
    return _in_order(folder.iterdir())


def matching(pattern: Path) -> list[Path]:
    """Returns the files that match a glob pattern, in order."""
    # Unlike pathlib's methods, these functions take any pattern.
    names = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
    return _in_order(path for path in map(Path, names) if path.is_file())


def _in_order(paths: Iterable[Path]) -> list[Path]:
    def sort_key(path: Path) -> tuple[str, str]:
        # Numbers in names sort by value, as file managers show them.
        padded = re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))
        return padded, str(path)

    return sorted((path for path in paths if not _SYSTEM_FILES.fullmatch(path.name.casefold())), key=sort_key)


def _files_below(folder: Path) -> list[Path]:
    paths = entries(folder)
    if is_maildir(folder):
        # The files beside its folders are a mail server's indexes, and the hidden folders are other mailboxes.
        paths = [path for path in paths if path.is_dir() and path.name != "tmp"]
        _report_unread(folder, sorted(path for path in folder.glob(".*") if path.is_dir() and is_maildir(path)))
    # A browser saves a page's scripts and pictures beside it.
    assets = {f"{path.stem}_files" for path in paths if extension(path) in (".html", ".htm")}
    files = []
    for path in paths:
        if path.name not in assets:
            files += _files_below(path) if path.is_dir() else [path]
    return files


def _is_table(path: Path) -> bool:
    return path.is_file() and has_table_extension(path)


def read_several(paths: list[Path], reading: Reading) -> Table:
    """Returns the table of some files that the user chose, which are either the parts of one table or documents."""
    tables = [path for path in paths if has_table_extension(path)]
    if not tables:
        return read_documents(Path(), paths, reading, labelled=False)
    if len(tables) < len(paths):
        raise GraphpoolError(f"{listing(map(str, paths))} are tables and documents. Name those of one kind.")
    return _read_and_join(paths, reading)


def read_folder(folder: Path, reading: Reading) -> dict[str, Table]:
    """Returns a table for each split in a folder. A folder without splits is "train"."""
    if is_saved_dataset(folder):
        return with_usual_names(read_saved_dataset(folder))
    splits = _find_splits(folder)
    if splits:
        return _read_splits(folder, splits, reading)
    subset_folder = _find_subset_folder(folder, reading.options.subset)
    if subset_folder is None:
        return {"train": _read_unsplit_folder(folder, reading)}
    reading.used_options.add("subset")
    # The option has chosen the folder, and does not apply to the files inside it.
    reading = replace(reading, options=replace(reading.options, subset=None))
    return _read_splits(subset_folder, _find_splits(subset_folder), reading)


def _read_splits(folder: Path, splits: dict[str, list[Path]], reading: Reading) -> dict[str, Table]:
    tables = {}
    for split, paths in splits.items():
        if len(paths) > 1 and not are_shards(paths):
            names = listing(path.name for path in paths)
            raise GraphpoolError(f"{folder} has more than one {split} split: {names}. Keep one of them.")
        if paths[0].is_dir():
            tables[split] = _read_unsplit_folder(paths[0], reading)
        else:
            tables[split] = _read_parts(paths, reading)
    read_paths = set(chain(*splits.values()))
    unread = [path for path in entries(folder) if path not in read_paths]
    first_table = next(iter(tables.values()))
    if unread and names_files(first_table, reading.options):
        # The other files and folders may be the documents that the tables name.
        unread = [path for path in unread if _is_table(path)]
    _report_unread(folder, unread)
    return tables


def _find_splits(folder: Path) -> dict[str, list[Path]]:
    """Returns the files or the sub-folder of each split in a folder."""
    paths = entries(folder)
    split_by_path = {}
    for path in paths:
        split = split_name(path.name)
        if split:
            split_by_path[path] = split
    if not split_by_path:
        split_by_path = _splits_named_alike(paths)
    # A text file or a folder of them may be called "test" by chance, as a document or as a label.
    has_train = any(split == "train" and not _holds_only_documents(path) for path, split in split_by_path.items())
    is_certain = has_train or len(split_by_path) == len(paths)
    splits: dict[str, list[Path]] = {}
    for path, split in split_by_path.items():
        if _is_table(path) or (is_certain and (path.is_dir() or extension(path) == ".txt")):
            splits.setdefault(split, []).append(path)
    return splits


def _splits_named_alike(paths: list[Path]) -> dict[Path, str]:
    """Returns the splits of names such as reviews-train and reviews-test, which differ only in that word."""
    split_by_path = {}
    remainders = set()
    for path in paths:
        found = split_in_name(path.name)
        if found and not _holds_only_documents(path):
            split, remainder = found
            split_by_path[path] = split
            remainders.add(remainder)
    splits = set(split_by_path.values())
    if len(remainders) == 1 and "train" in splits and len(splits) > 1:
        return split_by_path
    return {}


def _holds_only_documents(path: Path) -> bool:
    return path.is_dir() and not any(entry.is_dir() or _is_table(entry) for entry in entries(path))


def _find_subset_folder(folder: Path, subset: str | None) -> Path | None:
    """Returns where a dataset that was cloned from the Hub has its splits: in data/, or in a subset's own folder."""
    paths = entries(folder)
    candidates = list(paths)
    data_folder = folder / "data"
    if data_folder.is_dir():
        if not subset and _find_splits(data_folder):
            return data_folder
        candidates += entries(data_folder)
    subsets = {path.name: path for path in candidates if path.is_dir() and _has_splits_of_tables(path)}
    if subset in subsets:
        return subsets[subset]
    if not subsets or any(map(_is_table, paths)):
        return None
    first_name = next(iter(subsets))
    if subset or len(subsets) > 1:
        raise GraphpoolError(
            f"{folder} has the subsets {listing(subsets, 40)}. Choose one, as with {option('subset', first_name)}."
        )
    return subsets[first_name]


def _has_splits_of_tables(folder: Path) -> bool:
    for path in chain(*_find_splits(folder).values()):
        files = entries(path) if path.is_dir() else [path]
        if any(map(_is_table, files)):
            return True
    return False


def _read_unsplit_folder(folder: Path, reading: Reading) -> Table:
    if is_saved_dataset(folder):
        return pick_split(read_saved_dataset(folder), None)
    files = _files_below(folder)
    if files and is_maildir(folder):
        return read_documents(folder, files, reading, labelled=False)
    top_tables = [path for path in files if path.parent == folder and _is_table(path)]
    top_documents = [path for path in files if path.parent == folder and not _is_table(path)]
    lower_files = [path for path in files if path.parent != folder]
    lower_tables = [path for path in lower_files if _is_table(path)]
    lower_documents = [path for path in lower_files if not _is_table(path)]
    documents = [*top_documents, *lower_documents]

    if documents:
        sheet = _read_sheet_that_names_files(folder, top_tables, reading)
        if sheet is not None:
            return sheet

    if not top_tables and not lower_files:
        check_not_parallel(folder, top_documents)

    has_label_folders = lower_documents and (len(lower_documents) > len(top_documents) or not reading.allow_prose)
    if has_label_folders:
        _report_unread(folder, [*top_tables, *top_documents, *lower_tables])
        _report_labels_further_down(folder, lower_documents)
        return read_documents(folder, lower_documents, reading, labelled=True)

    if top_tables and (len(top_documents) <= 1 or not reading.allow_prose):
        # Only for predictions may any tables be taken as the parts of one.
        needs_one_table = reading.options.prefers_table or not reading.allow_prose
        if needs_one_table and len(top_tables) > 1 and not are_shards(top_tables):
            raise GraphpoolError(
                f"{folder} holds several tables: {listing(path.name for path in top_tables)}. "
                "Name one of them, or call them train, validation and test."
            )
        _report_unread(folder, [*top_documents, *lower_files])
        return _read_parts(top_tables, reading)

    is_partitioned = lower_tables and not lower_documents and all("=" in path.parent.name for path in lower_tables)
    if is_partitioned:
        _report_unread(folder, top_documents)
        return read_shards(lower_tables, partial(_read_partition, folder), reading)

    # Tables further down are more likely the data than is a README above them.
    if top_documents and reading.allow_prose and len(documents) > len(lower_tables):
        _report_unread(folder, [path for path in files if _is_table(path)])
        return read_documents(folder, documents, reading, labelled=False)

    message = (
        f"{folder} holds no data to read. It needs files called train, validation and test, such as train.csv, "
        "a sub-folder of documents for each label, or a sheet that names its documents."
    )
    if lower_files:
        message += f" It has tables further down, such as {lower_files[0]}: name one, or its folder."
    raise GraphpoolError(message)


def _read_parts(paths: list[Path], reading: Reading) -> Table:
    """Returns the one table of some files that were found together. If they are numbered, none may be missing."""
    if are_shards(paths):
        check_shards(paths)
    return _read_and_join(paths, reading)


def _read_and_join(paths: list[Path], reading: Reading) -> Table:
    # Spark writes a file even for a part without rows.
    filled_paths = [path for path in paths if not path.is_file() or path.stat().st_size > 0]

    def read(path: Path, reading: Reading) -> Table:
        if len(paths) > _MOST_UNPACKED_FILES and path.suffix.casefold() == ".gz":
            return _read_without_keeping(path, reading)
        return read_file(RawFile(path, reading.options.encoding), reading)

    return read_shards(filled_paths or paths, read, reading)


def _read_without_keeping(path: Path, reading: Reading) -> Table:
    """Returns a table that unpacks its file anew for each pass. Thousands of unpacked copies would fill the disk."""

    def read(announce: bool) -> Table:
        return read_file(RawFile(path, reading.options.encoding, announce), replace(reading, row_store=RowStore()))

    return replace(read(announce=True), rows=lambda: read(announce=False).rows())


def _read_sheet_that_names_files(folder: Path, paths: list[Path], reading: Reading) -> Table | None:
    """Returns the one of some tables whose cells name the documents beside it, or None if none does."""
    reading = replace(reading, allow_prose=False)
    sheets: dict[Path, tuple[RawFile, Table]] = {}
    for path in paths[:_MOST_SHEETS_TRIED]:
        try:
            raw = RawFile(path, reading.options.encoding, announce=False)
            table = read_file(raw, reading)
            if names_files(table, reading.options):
                sheets[path] = (raw, table)
        except GraphpoolError:
            # This is no sheet of these documents. The caller reads it, or says that it does not.
            continue
    if not sheets:
        return None
    if len(sheets) > 1:
        raise GraphpoolError(
            f"{folder} holds several sheets that name files: {listing(path.name for path in sheets)}. Name one of them."
        )
    sheet_path, (raw, table) = sheets.popitem()
    _report_unread(folder, [path for path in paths if path != sheet_path])
    logger.info(f"Reading {sheet_path}, and only the documents that it names.")
    if are_shards([sheet_path]):
        check_shards([sheet_path])
    if raw.guess:
        logger.warning(guess_notice(raw.name, raw.guess))
    return table


def _read_partition(folder: Path, path: Path, reading: Reading) -> Table:
    """Returns a file's table, with the columns that Spark and Arrow keep in folders' names, such as label=pos/."""
    table = read_file(RawFile(path, reading.options.encoding), replace(reading, allow_prose=False))
    columns = dict(table.columns)
    cells = {}
    for name in path.relative_to(folder).parent.parts:
        if "=" in name:
            header, _, value = unquote(name).partition("=")
            columns[column_key(header)] = header
            cells[column_key(header)] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    return with_each_row(replace(table, columns=columns), lambda row: row._replace(cells=row.cells | cells))


def _report_labels_further_down(folder: Path, documents: list[Path]) -> None:
    """Warns if the label folders hold sub-folders of the same names, which are more likely the labels."""
    folder_pairs = {path.relative_to(folder).parent.parts[:2] for path in documents}
    if any(len(pair) < 2 for pair in folder_pairs):
        return
    inner_names = Counter(inner for _, inner in folder_pairs)
    if len(inner_names) > 1 and min(inner_names.values()) > 1 and inner_names.keys() != set(MAILDIR_FOLDERS):
        outer_names = {outer for outer, _ in folder_pairs}
        logger.warning(
            f"{folder}: the labels are {listing(sorted(outer_names))}, though each holds the folders "
            f"{listing(sorted(inner_names))}. If those are the labels, call the outer folders train, validation and "
            "test."
        )


def _report_unread(folder: Path, paths: list[Path]) -> None:
    if paths:
        logger.warning(f"{folder}: not reading {listing(path.name for path in paths)}.")
