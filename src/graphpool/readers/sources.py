"""Opens what a user gives as data, and returns a table for each of its splits."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from .archives import read_archive
from .arrow_tables import read_hub_dataset
from .files import read_file
from .folders import matching, read_folder, read_several
from .formats import find_format, has_data_extension
from .formats.base import ArchiveFormat
from .frames import read_objects
from .nested import flattened
from .option_checks import check_values, report_unused
from .raw_file import RawFile
from .reading import Reading
from .split_names import with_usual_names
from .table import ReadOptions, Table, shorten

logger = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<subset>[\w.-]+))?(?:@(?P<revision>[\w./-]+))?")
_LONGEST_PATTERN = 1000


def open_source(source: Any, options: ReadOptions, allow_prose: bool) -> dict[str, Table]:
    """Returns a table for each split of a source. Data without splits is "train".

    A source is a path, a list of paths, a glob pattern, "-" for standard input, a Hub id, or data in memory. With
    `allow_prose`, a text file may itself be the text.
    """
    check_values(options)
    reading = Reading(options, allow_prose)
    tables = {split: flattened(table, options.is_shared) for split, table in _open(source, reading).items()}
    report_unused(reading, tables.values())
    return tables


def _open(source: Any, reading: Reading) -> dict[str, Table]:
    if isinstance(source, list | tuple) and source and all(isinstance(item, os.PathLike) for item in source):
        return {"train": read_several([Path(item) for item in source], reading)}
    if not isinstance(source, str | os.PathLike):
        return with_usual_names(read_objects(source, reading.options))
    name = os.fspath(source)
    if name == "-":
        return _open_file(None, reading)
    path = Path(name).expanduser()
    if path.is_dir():
        return read_folder(path, reading)
    if path.exists():
        return _open_file(path, reading)
    if re.search(r"[*?[]", name):
        paths = matching(path)
        if not paths:
            raise GraphpoolError(f"No file matches {name!r}. Check the pattern.")
        return {"train": read_several(paths, reading)}
    hub_id = _HUB_ID.fullmatch(name)
    if hub_id is None or has_data_extension(path) or path.parent.is_dir():
        raise GraphpoolError(
            f"There is no file or folder {name!r}. Check the path, or give a Hub dataset's full id, as in owner/name."
        )
    reading.used_options.add("subset")
    subset = reading.options.subset or hub_id["subset"]
    return with_usual_names(read_hub_dataset(hub_id["repository"], subset, hub_id["revision"]))


def _open_file(path: Path | None, reading: Reading) -> dict[str, Table]:
    raw = RawFile(path, reading.options.encoding)
    file_format = find_format(raw)
    if isinstance(file_format, ArchiveFormat):
        return read_archive(raw, file_format, reading)
    return {"train": read_file(raw, reading)}


def is_one_text(texts: Any) -> bool:
    """Returns whether `texts` is a string to classify. A string is a path only if it looks like one and exists."""
    if not isinstance(texts, str) or isinstance(texts, os.PathLike):
        return False
    is_named_like_data = has_data_extension(Path(texts))
    if is_named_like_data and "*" in texts and len(texts) < _LONGEST_PATTERN and "\0" not in texts:
        return not matching(Path(texts))
    has_folder = bool(re.search(r"\w", texts) and re.search(r"[/\\]", texts))
    if not has_folder and not is_named_like_data:
        return True
    # Unlike pathlib's methods, these functions raise no error for a string that cannot be a path.
    return not os.path.exists(os.path.expanduser(texts))  # noqa: PTH110, PTH111


def as_source(texts: Any, pairs: Any = None) -> Any:
    """Returns the source that `open_source` takes, from the texts of a call and any second texts."""
    if is_one_text(texts):
        if has_data_extension(Path(texts)) and len(texts.split()) == 1:
            logger.warning(f"There is no file {shorten(texts)}, so that name is itself taken as the text.")
        texts = [texts]
    if pairs is None:
        return texts
    firsts = [texts] if isinstance(texts, str) else list(texts)
    seconds = [pairs] if isinstance(pairs, str) else list(pairs)
    if len(firsts) != len(seconds) or not all(isinstance(text, str) for text in (*firsts, *seconds)):
        raise GraphpoolError("texts must be a string or a list of strings, and pairs as many strings again.")
    return {"text": firsts, "text_pair": seconds}
