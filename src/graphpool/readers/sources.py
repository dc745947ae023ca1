"""From what a user names as DATA to one table for each split."""

import logging
import os
import re
from itertools import chain
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .arrow_tables import is_saved_dataset, read_hub_dataset, read_saved_dataset
from .file_kinds import TABLE_EXTENSIONS, extension, read_file
from .frames import read_objects
from .plain_text import read_documents
from .table import ReadOptions, Table, listing, shorten

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
_SPLIT = re.compile(rf"({'|'.join(_SPLIT_NAMES)})(_matched|_mismatched)?(?P<shard>-\d+-of-\d+\S*)?")
_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<subset>[\w.-]+))?")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def open_source(source: Any, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    """Tables by split. Data without splits is "train". With `allow_prose`, text files may be the texts themselves."""
    if not isinstance(source, str | os.PathLike):
        return _renamed(read_objects(source))
    name = os.fspath(source)
    path = Path(name).expanduser()
    if name == "-":
        return {"train": read_file(None, options, allow_prose)}
    if path.is_dir():
        return _read_folder(path, options, allow_prose)
    if path.exists():
        return {"train": read_file(path, options, allow_prose)}
    hub_id = _HUB_ID.fullmatch(name)
    if hub_id is None or extension(path) in TABLE_EXTENSIONS | {".txt"} or path.parent.is_dir():
        raise GraphpoolError(
            f"There is no file or folder {name!r}. Check the path, or give a Hub dataset's full id, as in owner/name."
        )
    return _renamed(read_hub_dataset(hub_id["repository"], options.subset or hub_id["subset"]))


def is_one_text(texts: Any) -> bool:
    """Whether `texts` is a string to classify. It is a path only if it both looks like one and exists."""
    if not isinstance(texts, str) or isinstance(texts, os.PathLike):
        return False
    has_folder = bool(re.search(r"\w", texts) and re.search(r"[/\\]", texts))
    looks_like_path = has_folder or extension(Path(texts)) in TABLE_EXTENSIONS | {".txt"}
    return not (looks_like_path and os.path.exists(os.path.expanduser(texts)))  # noqa: PTH110, PTH111 (never raises)


def as_source(texts: Any, pairs: Any = None) -> Any:
    """What `open_source` takes, from the texts of a call and any second texts."""
    if is_one_text(texts):
        if extension(Path(texts)) in TABLE_EXTENSIONS and len(texts.split()) == 1:
            logger.warning(f"There is no file {shorten(texts)}, so that name is itself taken as the text.")
        texts = [texts]
    if pairs is None:
        return texts
    firsts, seconds = ([value] if isinstance(value, str) else list(value) for value in (texts, pairs))
    if len(firsts) != len(seconds) or not all(isinstance(text, str) for text in (*firsts, *seconds)):
        raise GraphpoolError("texts must be a string or a list of strings, and pairs as many strings again.")
    return {"text": firsts, "text_pair": seconds}


def pick_split(tables: dict[str, Table], split: str | None, usable: list[str] | None = None) -> Table:
    """The named split. Otherwise the only one, or the first of test and validation that is `usable`."""
    if split is None and len(tables) == 1:
        return next(iter(tables.values()))
    if split is None:
        split = next((name for name in ("test", "validation") if name in (tables if usable is None else usable)), None)
        if split is not None:
            logger.info(f"Using the {split} split. {option('split')} chooses among {listing(tables)}.")
    table = tables.get(_split_name(split or "") or split or "")
    if table is None:
        raise GraphpoolError(f"Choose one of the data's splits with {option('split')}: {listing(tables)}.")
    return table


def _split_name(name: str) -> str | None:
    match = _SPLIT.fullmatch(name.casefold().split(".")[0].strip())
    return match and _SPLIT_NAMES[match[1]] + ("_mismatched" if match[2] == "_mismatched" else "")


def _renamed(tables: dict[str, Table]) -> dict[str, Table]:
    """Give splits their usual names, unless two would get the same."""
    renamed = {_split_name(name) or name: table for name, table in tables.items()}
    return renamed if len(renamed) == len(tables) else tables


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    # Numbers in names sort by value, as file managers show them.
    return sorted(
        (path for path in visible if path.name.casefold() not in _SYSTEM_FILES),
        key=lambda path: (re.sub(r"\d+", lambda number: number[0].zfill(20), path.name), path.name),
    )


def _files_below(folder: Path) -> list[Path]:
    return [file for path in _entries(folder) for file in (_files_below(path) if path.is_dir() else [path])]


def _is_table(path: Path) -> bool:
    return path.is_file() and extension(path) in TABLE_EXTENSIONS


def _read_folder(folder: Path, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    if is_saved_dataset(folder):
        return _renamed(read_saved_dataset(folder))
    entries = _entries(folder)
    splits = _find_splits(entries)
    if not splits and (folder / "data").is_dir():
        # The layout of a dataset repository cloned from the Hub.
        entries = _entries(folder / "data")
        splits = _find_splits(entries)
    if not splits:
        return {"train": _read_unsplit_folder(folder, options, allow_prose)}

    _report_unread(folder, [path for path in entries if path not in list(chain(*splits.values()))])
    tables = {}
    for split, paths in splits.items():
        if len(paths) > 1 and not all("-of-" in path.name for path in paths):
            names = listing(path.name for path in paths)
            raise GraphpoolError(f"{folder} has more than one {split} split: {names}. Keep one of them.")
        if paths[0].is_dir():
            tables[split] = _read_unsplit_folder(paths[0], options, allow_prose)
        else:
            tables[split] = _joined([read_file(path, options, allow_prose) for path in paths])
    return tables


def _find_splits(entries: list[Path]) -> dict[str, list[Path]]:
    # A text file or a folder of them may be called "test" by chance, as a document or as a label.
    has_train = any(_split_name(path.name) == "train" and not _holds_only_documents(path) for path in entries)
    all_splits = all(_split_name(path.name) for path in entries)
    splits: dict[str, list[Path]] = {}
    for path in entries:
        split = _split_name(path.name)
        if split and (_is_table(path) or ((has_train or all_splits) and (path.is_dir() or extension(path) == ".txt"))):
            splits.setdefault(split, []).append(path)
    return splits


def _holds_only_documents(path: Path) -> bool:
    return path.is_dir() and not any(entry.is_dir() or _is_table(entry) for entry in _entries(path))


def _read_unsplit_folder(folder: Path, options: ReadOptions, allow_prose: bool) -> Table:
    if is_saved_dataset(folder):
        return pick_split(read_saved_dataset(folder), None)
    entries = _entries(folder)
    tables = [path for path in entries if _is_table(path)]
    loose = [path for path in entries if path.is_file() and path not in tables]
    nested = [file for path in entries if path.is_dir() for file in _files_below(path)]
    documents = [file for file in nested if not _is_table(file)]
    if documents and (len(documents) > len(loose) or not allow_prose):
        _report_unread(folder, [*tables, *loose, *(file for file in nested if _is_table(file))])
        return read_documents(folder, documents, options.encoding, labelled=True)
    if tables and (len(loose) <= 1 or not allow_prose):
        if len(tables) > 1 and not all("-of-" in path.name for path in tables):
            raise GraphpoolError(
                f"{folder} holds several tables: {listing(path.name for path in tables)}. "
                "Name one of them, or call them train, validation and test."
            )
        _report_unread(folder, [*loose, *nested])
        return _joined([read_file(path, options, allow_prose) for path in tables])
    if loose and allow_prose:
        _report_unread(folder, tables)
        return read_documents(folder, [*loose, *documents], options.encoding, labelled=False)
    raise GraphpoolError(
        f"{folder} holds no data to read. It needs files called train, validation and test, such as train.csv, "
        "or a sub-folder of text files for each label."
    )


def _report_unread(folder: Path, paths: list[Path]) -> None:
    if paths:
        logger.warning(f"{folder}: not reading {listing(path.name for path in paths)}.")


def _joined(shards: list[Table]) -> Table:
    first = shards[0]
    for shard in shards:
        if shard.columns.keys() != first.columns.keys():
            raise GraphpoolError(f"{shard.name} has other columns than {first.name}. Give all parts the same columns.")
    return Table(
        first.name, first.columns, lambda: (row for shard in shards for row in shard.rows()), first.class_names
    )
