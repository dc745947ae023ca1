"""From what a user names as DATA to one table for each split."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from .archives import unpack
from .arrow_tables import read_hub_dataset
from .file_kinds import read_file
from .folders import entries, matching, read_folder, read_several
from .formats import DATA_EXTENSIONS, extension, file_kind
from .frames import read_objects
from .nested import flattened
from .raw_file import RawFile
from .split_names import with_usual_names
from .table import ReadOptions, Row, Table, shorten

logger = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<subset>[\w.-]+))?")


def open_source(source: Any, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    """Tables by split. Data without splits is "train". With `allow_prose`, text files may be the texts themselves."""
    return {split: flattened(table) for split, table in _open(source, options, allow_prose).items()}


def _open(source: Any, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    if isinstance(source, list | tuple) and source and all(isinstance(item, os.PathLike) for item in source):
        return {"train": read_several(list(map(Path, source)), options, allow_prose)}
    if not isinstance(source, str | os.PathLike):
        return with_usual_names(read_objects(source, options))
    name = os.fspath(source)
    path = Path(name).expanduser()
    if name != "-" and path.is_dir():
        return read_folder(path, options, allow_prose)
    if name == "-" or path.exists():
        raw = RawFile(None if name == "-" else path, options.encoding)
        if (kind := file_kind(raw)) in ("zip", "tar"):
            return _read_archive(raw, kind, options, allow_prose)
        return {"train": read_file(raw, options, allow_prose)}
    if re.search(r"[*?[]", name):
        if not (matches := matching(path)):
            raise GraphpoolError(f"No file matches {name!r}. Check the pattern.")
        return {"train": read_several(matches, options, allow_prose)}
    hub_id = _HUB_ID.fullmatch(name)
    if hub_id is None or extension(path) in DATA_EXTENSIONS or path.parent.is_dir():
        raise GraphpoolError(
            f"There is no file or folder {name!r}. Check the path, or give a Hub dataset's full id, as in owner/name."
        )
    return with_usual_names(read_hub_dataset(hub_id["repository"], options.subset or hub_id["subset"]))


def _read_archive(raw: RawFile, kind: str, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    scratch = tempfile.TemporaryDirectory(prefix="graphpool-")
    try:
        # Named like the archive, so that messages show where a file came from.
        folder = Path(scratch.name) / Path(raw.name).name
        folder.mkdir()
        unpack(raw, kind, folder)
        while len(inside := entries(folder)) == 1 and inside[0].is_dir():
            folder = inside[0]
        if len(inside) == 1 and not allow_prose:
            tables = {"train": read_file(RawFile(inside[0], options.encoding), options, allow_prose)}
        else:
            tables = read_folder(folder, options, allow_prose)
    except BaseException:
        scratch.cleanup()
        raise

    def holding_the_folder(table: Table) -> Table:
        def rows(_: object = scratch) -> Iterator[Row]:
            yield from table.rows()

        return replace(table, rows=rows)

    return {split: holding_the_folder(table) for split, table in tables.items()}


def is_one_text(texts: Any) -> bool:
    """Whether `texts` is a string to classify. It is a path only if it both looks like one and exists."""
    if not isinstance(texts, str) or isinstance(texts, os.PathLike):
        return False
    if "*" in texts and len(texts) < 1000 and "\0" not in texts and extension(Path(texts)) in DATA_EXTENSIONS:
        return not matching(Path(texts))
    has_folder = bool(re.search(r"\w", texts) and re.search(r"[/\\]", texts))
    looks_like_path = has_folder or extension(Path(texts)) in DATA_EXTENSIONS
    return not (looks_like_path and os.path.exists(os.path.expanduser(texts)))  # noqa: PTH110, PTH111 (never raises)


def as_source(texts: Any, pairs: Any = None) -> Any:
    """What `open_source` takes, from the texts of a call and any second texts."""
    if is_one_text(texts):
        if extension(Path(texts)) in DATA_EXTENSIONS and len(texts.split()) == 1:
            logger.warning(f"There is no file {shorten(texts)}, so that name is itself taken as the text.")
        texts = [texts]
    if pairs is None:
        return texts
    firsts, seconds = ([value] if isinstance(value, str) else list(value) for value in (texts, pairs))
    if len(firsts) != len(seconds) or not all(isinstance(text, str) for text in (*firsts, *seconds)):
        raise GraphpoolError("texts must be a string or a list of strings, and pairs as many strings again.")
    return {"text": firsts, "text_pair": seconds}
