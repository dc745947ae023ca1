"""Lists the formats that are not read, each with what to do instead."""

from .base import OCR_ADVICE, OLE_SIGNATURE, FileClues, RefusedFormat
from .web_page import starts_like_page

# The marks of the single XML files that Office 2003 and LibreOffice can save.
_OFFICE_XML_MARKS = (b"<?mso-application", b"schemas-microsoft-com:office:spreadsheet", b"<office:document")


class _OtherOfficeFile(RefusedFormat):
    """An office file that none of the formats before it has recognised."""

    def has_signature(self, clues: FileClues) -> bool:
        is_xml = clues.head.lstrip(b"\xef\xbb\xbf").startswith(b"<?xml") and not starts_like_page(clues.head)
        return bool(clues.office_parts) or (is_xml and any(mark in clues.head for mark in _OFFICE_XML_MARKS))


class _PageNamedAsWorkbook(RefusedFormat):
    """What many systems export for Excel to open."""

    def has_signature(self, clues: FileClues) -> bool:
        is_page = starts_like_page(clues.head) or clues.head.startswith(b"MIME-Version:")
        return is_page and clues.extension in (".xls", ".xlsx")


class _Picture(RefusedFormat):
    """A picture. Some kinds have their signature after the first bytes."""

    def has_signature(self, clues: FileClues) -> bool:
        is_bitmap = clues.head.startswith(b"BM") and clues.head[6:10] == bytes(4)
        is_newer_kind = clues.head[8:15] == b"WEBPVP8" or clues.head[4:12] in (b"ftypheic", b"ftypavif")
        return super().has_signature(clues) or is_bitmap or is_newer_kind


REFUSED_FORMATS = [
    _OtherOfficeFile(
        "an office file of another kind",
        "Save it as .docx, .xlsx, .pptx or PDF, as with LibreOffice: soffice --convert-to pdf FILE.",
        extensions=(".odp", ".ppsx"),
    ),
    RefusedFormat(
        "an old or encrypted Office file",
        "Remove any password, and save it as .docx, .xlsx or .pptx, "
        "as with LibreOffice: soffice --convert-to docx FILE.",
        signatures=(OLE_SIGNATURE,),
        extensions=(".doc", ".ppt"),
    ),
    _PageNamedAsWorkbook(
        "a web page with a workbook's name", "Open it in Excel or LibreOffice, and save it as .xlsx or CSV."
    ),
    _Picture(
        "a picture",
        f"{OCR_ADVICE}.",
        signatures=(b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"GIF87a", b"GIF89a"),
        extensions=(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".gif", ".bmp", ".webp", ".heic"),
    ),
    RefusedFormat("a store of Outlook's", "Convert it to mbox files, as with readpst.", signatures=(b"!BDN",)),
    RefusedFormat("compressed with bzip2", "Unpack it, or use gzip.", signatures=(b"BZh9",)),
    RefusedFormat("compressed with xz", "Unpack it, or use gzip.", signatures=(b"\xfd7zXZ",)),
    RefusedFormat("compressed with zstd", "Unpack it, or use gzip.", signatures=(b"\x28\xb5\x2f\xfd",)),
    RefusedFormat("a 7z archive", "Unpack it, or use zip.", signatures=(b"7z\xbc\xaf",)),
    RefusedFormat("a RAR archive", "Unpack it, or use zip.", signatures=(b"Rar!\x1a",)),
    RefusedFormat("only a Git LFS pointer", "Run `git lfs pull`.", signatures=(b"version https://git-lfs",)),
]
