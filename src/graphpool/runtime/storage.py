"""Reads and writes the library's own files. A file that is written here is either whole or absent."""

import json
import os
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from ..configuration.errors import GraphpoolError
from .messages import first_line, option

# The folder inside an output folder that holds the unfinished run.
WORK_FOLDER = "checkpoints"
# The version of the JSON records that runs write. A model's config has a format_version of its own.
FORMAT_VERSION = 3

_CHECKSUM_BLOCK_BYTES = 4 * 1024 * 1024


def cache_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Returns the given folder, or else GRAPHPOOL_CACHE, or else the user's cache folder."""
    folder = given or os.environ.get("GRAPHPOOL_CACHE") or platformdirs.user_cache_dir("graphpool")
    return Path(folder).expanduser()


def write_failed(path: Path, error: BaseException, advice: str = "try again") -> GraphpoolError:
    """Returns the error to raise when `path` could not be written. Its message ends with `advice`."""
    reason = getattr(error, "strerror", None) or first_line(error)
    return GraphpoolError(
        f"Cannot write {path} ({reason}). Free some disk space or check the permissions, then {advice}."
    )


def temporary_write_failed(error: BaseException) -> GraphpoolError:
    """Returns the error to raise when a temporary file could not be written."""
    return write_failed(Path(tempfile.gettempdir()), error, "try again; TMPDIR names another folder")


def check_output_file(path: Path, overwrite: bool) -> None:
    """Refuses a folder as an output file, and an existing file unless it may be overwritten."""
    if path.is_dir():
        raise GraphpoolError(f"{path} is a folder. Name a file to write.")
    if path.is_file() and not overwrite:
        raise GraphpoolError(f"{path} exists. Choose another name, or pass {option('overwrite', True)} to replace it.")


def flush_to_disk(path: Path) -> None:
    """Waits until the file's content is on the disk, so that it survives a power cut."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which takes the place of `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        # A pipe or a device must be written to, not replaced.
        yield path
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            flush_to_disk(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise write_failed(path, error) from error


def write_text(path: Path, text: str) -> None:
    """Writes the text in UTF-8, whole or not at all."""
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    """Writes the content as indented JSON, whole or not at all. It may not hold NaN, which JSON lacks."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Returns the content of a JSON file that graphpool wrote, or None when the file is absent or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None


def write_record(path: Path, content: Mapping[str, object]) -> None:
    """Writes a record, which is a JSON object that states the version of its format."""
    write_json(path, {"format_version": FORMAT_VERSION, **content})


def read_record(path: Path) -> dict[str, Any] | None:
    """Returns what `write_record` wrote, or None when the file holds no record. Refuses a newer format."""
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise GraphpoolError(f"{path} was written by a newer graphpool. Upgrade graphpool to read it.")
    return record


def checksum(path: Path) -> int:
    """Returns the CRC-32 of the file's content."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_CHECKSUM_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return crc
