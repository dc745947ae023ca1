"""Reads an archive as the folder that it holds, which is unpacked into a temporary one."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from ..configuration.errors import GraphpoolError
from ..runtime.messages import first_line
from .files import read_file
from .folders import entries, read_folder
from .formats.base import ArchiveFormat
from .pieces import with_each_row
from .raw_file import RawFile, check_expansion
from .reading import Reading
from .table import Row, Table, shorten

# What each entry counts for beside its content, so that millions of empty ones reach the limit too.
_ENTRY_BYTES = 512
_DAMAGE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, NotImplementedError)


def read_archive(raw: RawFile, archive_format: ArchiveFormat, reading: Reading) -> dict[str, Table]:
    """Returns a table for each split in an archive. The unpacked files last as long as any of those tables."""
    scratch = tempfile.TemporaryDirectory(prefix="graphpool-")
    try:
        # The folder is named like the archive, so that messages show where a file came from.
        folder = Path(scratch.name) / Path(raw.name).name
        folder.mkdir()
        _unpack(raw, archive_format, folder)
        tables = _read_unpacked(folder, reading)
    except BaseException:
        scratch.cleanup()
        raise
    return {split: _keeping_alive(scratch, table) for split, table in tables.items()}


def _read_unpacked(folder: Path, reading: Reading) -> dict[str, Table]:
    inside = entries(folder)
    if len(inside) == 1 and inside[0].is_dir():
        return _read_unpacked(inside[0], reading)
    if len(inside) == 1 and not reading.allow_prose:
        return {"train": read_file(RawFile(inside[0], reading.options.encoding), reading)}
    return read_folder(folder, reading)


def _keeping_alive(scratch: object, table: Table) -> Table:
    """Returns the same table, whose rows hold a reference to the temporary folder that they are read from."""

    def same_row(row: Row, _scratch: object = scratch) -> Row:
        return row

    return with_each_row(table, same_row)


def _unpack(raw: RawFile, archive_format: ArchiveFormat, folder: Path) -> None:
    """Writes an archive's files. Only plain files are written, and only below `folder`."""
    # The limit goes by the size on disk, where any gzip has not been undone.
    stored_bytes = raw.path.stat().st_size if raw.path and raw.path.is_file() else raw.size()
    expanded_bytes = 0
    try:
        with raw.open() as stream:
            for entry in archive_format.entries(stream, raw.name, stored_bytes):
                if entry.content is None or _leads_outside(entry.name):
                    raise GraphpoolError(
                        f"{raw.name} holds {shorten(entry.name)}, which is a link or leads outside the archive. "
                        "Pack plain files under relative names."
                    )
                expanded_bytes += entry.size + _ENTRY_BYTES
                check_expansion(raw.name, stored_bytes, expanded_bytes)
                target = folder.joinpath(*entry.name.replace("\\", "/").split("/"))
                if not target.is_relative_to(folder) or target.exists():
                    raise GraphpoolError(
                        f"{raw.name} holds {shorten(entry.name)} twice, or on another drive. Pack it again."
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                with entry.content, target.open("xb") as copy:
                    shutil.copyfileobj(entry.content, copy)
    except _DAMAGE_ERRORS as error:
        raise GraphpoolError(
            f"{raw.name} is a damaged archive ({first_line(error)}). Copy or pack it again."
        ) from error
    except OSError as error:
        raise GraphpoolError(
            f"Cannot unpack {raw.name} ({first_line(error)}). Unpack it yourself, and name the folder."
        ) from error


def _leads_outside(name: str) -> bool:
    # As a Windows path, the name is divided by both kinds of slash, and shows any drive.
    path = PureWindowsPath(name)
    starts_with_drive = bool(path.drive) and name[2:3] in ("", "/", "\\")
    return bool(path.root) or ".." in path.parts or starts_with_drive
