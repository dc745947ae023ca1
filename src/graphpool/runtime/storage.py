"""Writing files so that they are either whole or absent."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from ..configuration.errors import GraphpoolError
from .messages import first_line, option

# The folder in an output that holds the unfinished run.
WORK_FOLDER = "checkpoints"
# Of the JSON files that runs write, beside the models' own format_version.
FORMAT_VERSION = 2


def cache_folder(given: str | os.PathLike[str] | None = None) -> Path:
    return Path(given or os.environ.get("GRAPHPOOL_CACHE") or platformdirs.user_cache_dir("graphpool")).expanduser()


def write_failed(path: Path, error: BaseException, advice: str = "try again") -> GraphpoolError:
    reason = getattr(error, "strerror", None) or first_line(error)
    return GraphpoolError(
        f"Cannot write {path} ({reason}). Free some disk space or check the permissions, then {advice}."
    )


def check_output_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise GraphpoolError(f"{path} is a folder. Name a file to write.")
    if path.is_file() and not overwrite:
        raise GraphpoolError(f"{path} exists. Choose another name, or pass {option('overwrite', True)} to replace it.")


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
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
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """The content of a file that graphpool wrote, or None when it is absent or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None


def read_record(path: Path) -> dict[str, Any] | None:
    record = read_json(path)
    if not (isinstance(record, dict) and isinstance(record.get("format_version"), int)):
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise GraphpoolError(f"{path} was written by a newer graphpool. Upgrade graphpool to read it.")
    return record


def write_record(path: Path, content: dict[str, Any]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **content})


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            value = zlib.crc32(block, value)
    return value
