"""What a file is, by its first bytes and its name."""

import zipfile
from pathlib import Path

from ...configuration.errors import GraphpoolError
from ..raw_file import RawFile, check_expansion

JSON_EXTENSIONS, DELIMITED_EXTENSIONS = {".json", ".jsonl", ".ndjson"}, {".csv", ".tsv", ".tab"}
TABLE_EXTENSIONS = JSON_EXTENSIONS | DELIMITED_EXTENSIONS | {".parquet", ".xlsx"}
_DOCUMENT_KINDS = {".pdf": "pdf", ".docx": "docx", ".eml": "mail"} | dict.fromkeys((".html", ".htm", ".xhtml"), "html")
DOCUMENT_EXTENSIONS = {*_DOCUMENT_KINDS, ".txt", ".text", ".md", ".markdown"}
ARCHIVE_EXTENSIONS = {".zip", ".tar", ".tgz", ".tbz2", ".txz"}
DATA_EXTENSIONS = TABLE_EXTENSIONS | DOCUMENT_EXTENSIONS | ARCHIVE_EXTENSIONS
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as .xlsx or .docx, without a password",
    b"{\\rtf": "an RTF file. Save it as .docx or as text",
    b"BZh9": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"7z\xbc\xaf": "a 7z archive. Unpack it, or use zip",
    b"Rar!\x1a": "a RAR archive. Unpack it, or use zip",
    b"version https://git-lfs": "only a Git LFS pointer. Run `git lfs pull`",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"), "a picture. Run OCR on it first"),
}


def extension(path: Path) -> str:
    """The extension under any .gz, in lower case."""
    return Path(path.name.strip().casefold().removesuffix(".gz")).suffix.strip()


def file_kind(raw: RawFile) -> str:
    """ "workbook", "parquet", "zip", "tar", one of `extraction.READERS`, or "text" for all else that can be read."""
    head, suffix = raw.head(), "" if raw.path is None else extension(raw.path)
    is_packed_tar = head.startswith((b"BZh", b"\xfd7zXZ")) and (
        ".tar." in raw.name.casefold() or suffix in ARCHIVE_EXTENSIONS
    )
    if head[257:263] in (b"ustar\0", b"ustar ") or is_packed_tar:
        return "tar"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_kind(raw, suffix)
    if head.startswith(b"PAR1") and (suffix == ".parquet" or b"\0" in head):
        return "parquet"
    for magic, what in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise GraphpoolError(f"{raw.name} is {what}.")
    return "pdf" if head.startswith(b"%PDF-") else _DOCUMENT_KINDS.get(suffix, "text")


def _zip_kind(raw: RawFile, suffix: str) -> str:
    try:
        with raw.open() as stream:
            parts = {part.filename: part.file_size for part in zipfile.ZipFile(stream).infolist()}
    except zipfile.BadZipFile:
        # Its own reader names the damage.
        return {".docx": "docx", ".zip": "zip"}.get(suffix, "workbook")
    if not parts.keys() & {"[Content_Types].xml", "mimetype"}:
        return "zip"
    check_expansion(raw.name, raw.size(), sum(parts.values()))
    for folder, kind in (("xl/", "workbook"), ("word/", "docx")):
        if any(name.startswith(folder) for name in parts):
            return kind
    raise GraphpoolError(f"{raw.name} is an office file of another kind. Save it as .xlsx, .docx or PDF.")
