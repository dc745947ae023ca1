"""zip and tar archives, unpacked into a temporary folder."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, BinaryIO

from ..configuration.errors import GraphpoolError
from ..runtime.messages import first_line
from .extraction import guess_encoding
from .raw_file import RawFile, check_expansion
from .table import shorten

# What each entry counts for beside its content, so that millions of empty ones reach the limit too.
_ENTRY_BYTES = 512
_IS_ENCRYPTED, _HAS_UTF8_NAME = 0x1, 0x800
# An entry's name and size, and its content unless it is a link or a device.
Entry = tuple[str, int, IO[bytes] | None]


def unpack(raw: RawFile, kind: str, folder: Path) -> None:
    """Only plain files are written, and only below `folder`."""
    stored, expanded = raw.path.stat().st_size if raw.path and raw.path.is_file() else raw.size(), 0
    try:
        with raw.open() as stream:
            for name, size, content in (
                _zip_entries(stream, raw.name, stored) if kind == "zip" else _tar_entries(stream)
            ):
                # Read so, both kinds of slash divide a name, and a drive shows.
                path = PureWindowsPath(name)
                if content is None or path.root or ".." in path.parts or (path.drive and name[2:3] in "/\\"):
                    raise GraphpoolError(
                        f"{raw.name} holds {shorten(name)}, which is a link or leads outside the archive. "
                        "Pack plain files under relative names."
                    )
                check_expansion(raw.name, stored, expanded := expanded + size + _ENTRY_BYTES)
                target = folder.joinpath(*name.replace("\\", "/").split("/"))
                if not target.is_relative_to(folder) or target.exists():
                    raise GraphpoolError(f"{raw.name} holds {shorten(name)} twice, or on another drive. Pack it again.")
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("xb") as copy:
                    shutil.copyfileobj(content, copy)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, NotImplementedError) as error:
        raise GraphpoolError(
            f"{raw.name} is a damaged archive ({first_line(error)}). Copy or pack it again."
        ) from error
    except OSError as error:
        raise GraphpoolError(
            f"Cannot unpack {raw.name} ({first_line(error)}). Unpack it yourself, and name the folder."
        ) from error


def _zip_entries(stream: BinaryIO, name: str, stored: int) -> Iterator[Entry]:
    parts = zipfile.ZipFile(stream).infolist()
    check_expansion(name, stored, sum(part.file_size for part in parts))
    if any(part.flag_bits & _IS_ENCRYPTED for part in parts):
        raise GraphpoolError(f"{name} is encrypted. Unpack it with its password, and name the folder.")
    # macOS writes names in UTF-8 without saying so.
    names = b"\n".join(part.filename.encode("cp437") for part in parts if not part.flag_bits & _HAS_UTF8_NAME)
    archive = zipfile.ZipFile(stream, metadata_encoding=guess_encoding(names, last="cp437"))
    for part in archive.infolist():
        if not part.filename.endswith(("/", "\\")):
            yield part.filename, part.file_size, None if stat.S_ISLNK(part.external_attr >> 16) else archive.open(part)


def _tar_entries(stream: BinaryIO) -> Iterator[Entry]:
    with tarfile.open(fileobj=stream) as archive:
        for part in archive:
            if not part.isdir():
                yield part.name, part.size, archive.extractfile(part) if part.isfile() else None
        # A tar file that is cut between two entries would otherwise just end early.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short")
