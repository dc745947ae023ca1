"""Extracts the text of mail, and of web pages that are saved in its format."""

import email
import email.policy
import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from pathlib import Path
from typing import cast

from ..charsets import without_mark
from .base import Decoder, DocumentFormat, Extraction, FileClues, UnreadableError
from .web_page import stated_charset, visible_text

HEADER_LINE = re.compile(rb"([!-9;-~]+):")
_USUAL_HEADERS = {b"from", b"to", b"subject", b"date", b"message-id", b"received", b"return-path", b"delivered-to"}
_MIME_HEADERS = {b"mime-version", b"content-transfer-encoding"}
_SEALED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SIGNATURE_TYPES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
# A run of words such as "=?utf-8?q?caf=C3=A9?=". A character may be divided between two of them.
_ENCODED_WORDS = re.compile(r"(?:=\?[!->@-~]+\?[bq]\?[ ->@-~]*\?=(?:\s+(?==\?))?)+", re.IGNORECASE)
_PGP_MESSAGE = "-----BEGIN PGP MESSAGE-----"
ENCRYPTED = "is encrypted. Save a decrypted copy"
ONLY_ATTACHMENTS = "has an empty body, and its attachments are not read"


class Mail(DocumentFormat):
    """One message: its subject and its body, with any forwarded messages and without attached files."""

    name = "mail"
    extensions = (".eml",)
    options = ("encoding",)

    def matches_start(self, clues: FileClues) -> bool:
        names = header_names(clues.head)
        if names & _MIME_HEADERS and len(names) > 1:
            return True
        # A memo also starts with "To:" and "From:", but has no addresses.
        header_block = re.split(rb"\r?\n\r?\n", without_mark(clues.head), maxsplit=1)[0]
        return len(names & _USUAL_HEADERS) > 1 and b"@" in header_block and not clues.is_named_as_text

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        message = parse_message(path.read_bytes())
        reader = MessageReader(encoding)
        return reader.decoder.extraction("\n\n".join(reader.read(message)))


class WebArchive(DocumentFormat):
    """A web page with its pictures and styles in one file. Its subject is the page's title, which is not shown."""

    name = "web archive"
    extensions = (".mht", ".mhtml")
    options = ("encoding",)

    def matches_start(self, clues: FileClues) -> bool:
        return clues.extension in self.extensions and bool(header_names(clues.head))

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        message = parse_message(path.read_bytes())
        reader = MessageReader(encoding)
        return reader.decoder.extraction("\n\n".join(reader.body(message)))


def header_names(head: bytes) -> set[bytes]:
    """Returns the names of the mail headers that a file starts with, or none if any other line is among them."""
    lines = without_mark(head).lstrip().splitlines()
    names = set()
    # The last line may be cut.
    for number, line in enumerate(lines[:-1]):
        header = HEADER_LINE.match(line)
        if header:
            names.add(header[1].lower())
        elif not line:
            break
        elif not line.startswith((b" ", b"\t")) and not (number == 0 and line.startswith(b"From ")):
            return set()
    return names


def parse_message(content: bytes) -> Message:
    """Returns the message in some bytes. An editor may have saved them with a byte-order mark."""
    message = email.message_from_bytes(without_mark(content).lstrip(), policy=email.policy.default)
    if not message.keys():
        raise UnreadableError("is damaged: it has no mail headers. Save it again")
    return message


class MessageReader:
    """Collects the texts that a mail program shows for one message."""

    def __init__(self, encoding: str | None) -> None:
        self.decoder = Decoder(encoding)
        self._style_sheets: list[str] = []
        self._has_attachments = False

    def read(self, message: Message) -> list[str]:
        """Returns the subject and the texts of the body."""
        if message.get_content_type() in _SEALED_TYPES:
            if message.get_param("smime-type") == "signed-data":
                raise UnreadableError("has its text inside a signature. Unpack it with `openssl smime -verify`")
            raise UnreadableError(ENCRYPTED)
        body = self.body(message)
        if body and body[0].startswith(_PGP_MESSAGE):
            raise UnreadableError(ENCRYPTED)
        if not body and self._has_attachments:
            self.decoder.notes.append(ONLY_ATTACHMENTS)
        subject = self._subject(message)
        return [subject, *body] if subject else body

    def body(self, part: Message) -> list[str]:
        """Returns the texts of a message's body, or of a part of it. Empty texts are left out."""
        content_type = part.get_content_type()
        if part.is_multipart():
            return self._parts(part, cast(list[Message], part.get_payload()))
        if part.get_content_maintype() == "multipart":
            raise UnreadableError("is damaged: the boundary between its parts is missing. Save it again")
        if content_type not in ("text/plain", "text/html") or part.get_content_disposition() == "attachment":
            self._has_attachments |= content_type not in _SIGNATURE_TYPES
            return []
        content = cast(bytes, part.get_payload(decode=True))
        charset = part.get_content_charset()
        if content_type == "text/html":
            text = visible_text(self.decoder.decode(content, charset or stated_charset(content)), self._style_sheets)
        else:
            text = _unwrapped(self.decoder.decode(content, charset), part)
        return [text.strip()] if text.strip() else []

    def _parts(self, whole: Message, parts: list[Message]) -> list[str]:
        content_type = whole.get_content_type()
        if content_type == "multipart/alternative":
            # The alternatives are in rising order of preference, and plain text is the last resort wherever it stands.
            rising = sorted(parts, key=lambda part: part.get_content_type() != "text/plain")
            return next(filter(None, map(self.body, reversed(rising))), [])
        if content_type == "multipart/related" and parts:
            # The other parts are the pictures, styles and frames of the main one.
            for part in parts:
                if part.get_content_type() == "text/css":
                    self._style_sheets.append(cast(bytes, part.get_payload(decode=True)).decode(errors="replace"))
            named = [part for part in parts if part.get("content-id", "") == whole.get_param("start")]
            return next(filter(None, map(self.body, [*named, *parts])), [])
        texts = []
        for part in parts:
            texts += self._forwarded(part) if whole.get_content_maintype() == "message" else self.body(part)
        return texts

    def _forwarded(self, message: Message) -> list[str]:
        try:
            return self.read(message)
        except UnreadableError:
            self.decoder.notes.append("forwards an encrypted or damaged message, which is not read")
            return []

    def _subject(self, message: Message) -> str:
        # The parsed header would already have lost the characters that Python's codec of the stated name lacks.
        raw = next((value for name, value in message.raw_items() if name.lower() == "subject"), "")
        line = re.sub(r"\r?\n", "", raw)
        if not line.isascii() or "\x1b" in line:
            # Old programs write a subject in the bytes of the body's charset.
            charset = next(filter(None, message.get_charsets()), None)
            line = self.decoder.decode(line.encode("ascii", "surrogateescape"), charset)
        return _ENCODED_WORDS.sub(self._decoded_words, line).strip()

    def _decoded_words(self, words: re.Match[str]) -> str:
        try:
            pieces = decode_header(words[0])
        except HeaderParseError:
            return words[0]
        # A charset's name may end in a language, as in "utf-8*en".
        return "".join(self.decoder.decode(piece, (stated or "").partition("*")[0]) for piece, stated in pieces)


def _unwrapped(text: str, part: Message) -> str:
    """Joins the lines that the sender's program broke within words, as it does in Chinese and Japanese."""
    if str(part.get_param("format")).lower() == "flowed" and str(part.get_param("delsp")).lower() == "yes":
        return re.sub(r"(?<!\n--) \r?\n", "", text)
    return text
