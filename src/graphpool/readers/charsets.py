"""Turns bytes into text. The document workers import this file, so it imports nothing of graphpool."""

import codecs
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import webencodings

# The mark of UTF-32 starts with that of UTF-16, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# The code pages that are detected, by Python's name for each. Every further one of Latin letters takes some short
# Windows-1252 files for its own, so run scripts/code_pages.py before adding one.
_CODE_PAGES = {
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "cp1253": "Windows-1253",
    "cp1254": "Windows-1254",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "cp1257": "Windows-1257",
    "cp874": "Windows-874",
    "koi8-r": "KOI8-R",
    "gb18030": "GB18030",
    "big5hkscs": "Big5",
    "cp932": "Shift_JIS",
    "euc_jis_2004": "EUC-JP",
    "cp949": "EUC-KR",
}
# Browsers decode these with more characters than Python's codecs of the same names have.
_WIDER_CODECS = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
# A few Chinese or Russian letters in their own code page can be valid UTF-8 by chance. This many are not.
_ENOUGH_FOR_UTF8 = 8
_WORD_BEYOND_ASCII = re.compile(r"\w{0,12}[^\x00-\x7f]\w{0,12}")
_WORDS_SHOWN = 4


class Guess(NamedTuple):
    """A code page that was chosen for some bytes, which a person should check."""

    code_page: str
    words: str  # a few of them, as they were read


class Decoded(NamedTuple):
    """The text of some bytes."""

    text: str
    guess: Guess | None = None
    has_stray_bytes: bool = False  # some fit no character, and became replacement marks


def marked_encoding(content: bytes) -> str | None:
    """Returns the encoding that some bytes state with a byte-order mark, if they have one."""
    return next((encoding for mark, encoding in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)


def without_mark(content: bytes) -> bytes:
    """Returns bytes that an editor saved with a byte-order mark as plain UTF-8, and any others as they are."""
    encoding = marked_encoding(content)
    if encoding is None or encoding == "utf-8":
        return content.removeprefix(codecs.BOM_UTF8)
    return content.decode(encoding, "replace").encode()


def detect_encoding(content: bytes, code_pages: Iterable[str] = _CODE_PAGES) -> str:
    """Returns the encoding of some bytes that state none."""
    if content.isascii():
        return "utf-8"
    # It takes a tenth of a second to load its models, which plain ASCII should not wait for.
    import chardet

    detected = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=["ascii", "utf-8", *code_pages],
        no_match_encoding=None,
        compat_names=False,
    )
    # chardet names none for what looks like a binary file, as a text that starts with "MZ" does.
    return detected["encoding"] or "utf-8"


def describe_guess(content: bytes, encoding: str) -> Guess | None:
    """Returns what to tell a person about a detected encoding, or None if it leaves no doubt."""
    if encoding not in _CODE_PAGES or content.isascii():
        return None
    words = _WORD_BEYOND_ASCII.finditer(content.decode(encoding, "replace"))
    return Guess(_CODE_PAGES[encoding], " ".join(word[0] for word in islice(words, _WORDS_SHOWN)))


def decode(content: bytes, stated: str | None = None, chosen: str | None = None) -> Decoded:
    """Returns the text of a page or a mail: in the encoding that the user chose, that it states, or that it shows."""
    encoding = chosen or marked_encoding(content) or _stated_encoding(content, stated)
    guess = None
    if encoding is None:
        encoding = detect_encoding(content)
        guess = describe_guess(content, encoding)
    text = content.decode(encoding, "replace")
    has_stray_bytes = len(text) > len(content.decode(encoding, "ignore"))
    return Decoded(text.removeprefix("\ufeff"), guess, has_stray_bytes)


def _stated_encoding(content: bytes, label: str | None) -> str | None:
    """Returns Python's name for a stated charset, or None if there is none to trust."""
    if not label:
        return None
    known = webencodings.lookup(label)
    if known is None or known.name == "replacement":
        # Mail programs also read charsets that browsers do not, such as UTF-7 and ISO-2022-KR.
        return label if _is_text_codec(label) else None
    # Programs state ASCII or Latin-1 by habit, and a page keeps its old statement when it is saved again as UTF-8.
    if _utf8_characters_beyond_ascii(content) >= (1 if known.name == "windows-1252" else _ENOUGH_FOR_UTF8):
        return "utf-8"
    # A statement of ASCII says nothing about any other bytes.
    if "ascii" in label.casefold():
        return None
    return _WIDER_CODECS.get(known.name, known.codec_info.name)


def _is_text_codec(name: str) -> bool:
    try:
        b"a".decode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def _utf8_characters_beyond_ascii(content: bytes) -> int:
    """Returns how many characters of more than one byte some UTF-8 has, or 0 if the bytes are not UTF-8."""
    try:
        return len(content.decode()) - len(content.decode("ascii", "ignore"))
    except UnicodeDecodeError:
        return 0
