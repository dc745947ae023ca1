"""Lists the formats that are not read, each with what to do instead."""

from .base import FileClues, RefusedFormat


class _OtherOfficeFile(RefusedFormat):
    """An office file that none of the formats before it has recognised."""

    def has_signature(self, clues: FileClues) -> bool:
        return bool(clues.office_parts)


REFUSED_FORMATS = [
    _OtherOfficeFile("an office file of another kind", "Save it as .xlsx, .docx or PDF.", extensions=(".odt", ".pptx")),
    RefusedFormat(
        "an old or encrypted Office file",
        "Save it as .xlsx or .docx, without a password.",
        signatures=(b"\xd0\xcf\x11\xe0",),
        extensions=(".doc", ".msg"),
    ),
    RefusedFormat("an RTF file", "Save it as .docx or as text.", signatures=(b"{\\rtf",), extensions=(".rtf",)),
    RefusedFormat(
        "a picture",
        "Run OCR on it first.",
        signatures=(b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"),
        extensions=(".png", ".jpg", ".jpeg", ".tif", ".tiff"),
    ),
    RefusedFormat("compressed with bzip2", "Unpack it, or use gzip.", signatures=(b"BZh9",)),
    RefusedFormat("compressed with xz", "Unpack it, or use gzip.", signatures=(b"\xfd7zXZ",)),
    RefusedFormat("compressed with zstd", "Unpack it, or use gzip.", signatures=(b"\x28\xb5\x2f\xfd",)),
    RefusedFormat("a 7z archive", "Unpack it, or use zip.", signatures=(b"7z\xbc\xaf",)),
    RefusedFormat("a RAR archive", "Unpack it, or use zip.", signatures=(b"Rar!\x1a",)),
    RefusedFormat("only a Git LFS pointer", "Run `git lfs pull`.", signatures=(b"version https://git-lfs",)),
]
