"""Reads zip archives."""

import logging
import stat
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from ...configuration.errors import GraphpoolError
from ..charsets import detect_encoding
from ..raw_file import check_expansion
from .base import ZIP_SIGNATURES, ArchiveEntry, ArchiveFormat, FileClues

logger = logging.getLogger(__name__)

# Windows writes names in its DOS code page. They are too short to show which that is, so this is Western Europe's.
_NAME_CODE_PAGES = ["cp850"]
# Bits of an entry's flags.
_IS_ENCRYPTED = 0x1
_HAS_UTF8_NAME = 0x800


class ZipArchive(ArchiveFormat):
    """A zip file that is not an office program's document."""

    name = "zip"
    extensions = (".zip",)
    signatures = ZIP_SIGNATURES

    def has_signature(self, clues: FileClues) -> bool:
        if clues.is_damaged_zip:
            return clues.extension in self.extensions
        return super().has_signature(clues) and not clues.office_parts

    def entries(self, stream: BinaryIO, name: str, stored_bytes: int) -> Iterator[ArchiveEntry]:
        parts = zipfile.ZipFile(stream).infolist()
        check_expansion(name, stored_bytes, sum(part.file_size for part in parts))
        if any(part.flag_bits & _IS_ENCRYPTED for part in parts):
            raise GraphpoolError(f"{name} is encrypted. Unpack it with its password, and name the folder.")
        # macOS writes names in UTF-8 without saying so.
        names = b"\n".join(part.filename.encode("cp437") for part in parts if not part.flag_bits & _HAS_UTF8_NAME)
        encoding = detect_encoding(names, _NAME_CODE_PAGES)
        if encoding != "utf-8" and not names.isascii():
            example = next(line for line in names.splitlines() if not line.isascii()).decode(encoding, "replace")
            logger.warning(
                f"{name} has names that are not UTF-8, which are read as in {example!r}. "
                "If that looks wrong, unpack it, and name the folder."
            )
        archive = zipfile.ZipFile(stream, metadata_encoding=encoding)
        for part in archive.infolist():
            is_folder = part.filename.endswith(("/", "\\"))
            is_link = stat.S_ISLNK(part.external_attr >> 16)
            if not is_folder:
                yield ArchiveEntry(part.filename, part.file_size, None if is_link else archive.open(part))
