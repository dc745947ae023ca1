"""Reads tar archives, plain or compressed."""

import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from .base import ArchiveEntry, ArchiveFormat, FileClues

_BZIP2_AND_XZ_SIGNATURES = (b"BZh", b"\xfd7zXZ")


class TarArchive(ArchiveFormat):
    """A tar archive. `RawFile` has already undone any gzip, and `tarfile` undoes bzip2 and xz."""

    name = "tar"
    extensions = (".tar", ".tgz", ".tbz2", ".txz")

    def has_signature(self, clues: FileClues) -> bool:
        if clues.head[257:263] in (b"ustar\0", b"ustar "):
            return True
        # Compression hides the signature, so the name has to say what is inside.
        is_named_tar = ".tar." in clues.name.casefold() or clues.extension in self.extensions
        return is_named_tar and clues.head.startswith(_BZIP2_AND_XZ_SIGNATURES)

    def entries(self, stream: BinaryIO, name: str, stored_bytes: int) -> Iterator[ArchiveEntry]:
        with tarfile.open(fileobj=stream) as archive:
            for part in archive:
                if not part.isdir():
                    content = archive.extractfile(part) if part.isfile() else None
                    yield ArchiveEntry(part.name, part.size, content)
            # A tar file that is cut between two entries would otherwise just end early.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is cut short")
