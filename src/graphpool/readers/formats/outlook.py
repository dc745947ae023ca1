"""Extracts the text of Outlook's messages."""

from pathlib import Path
from typing import Any

from .base import OLE_SIGNATURE, Decoder, DocumentFormat, Extraction, FileClues, UnreadableError
from .mail import ENCRYPTED, ONLY_ATTACHMENTS, MessageReader, parse_message
from .rich_text import read_rtf
from .web_page import stated_charset, visible_text

# The names of a message's streams start with this.
_STREAM_NAME = "__substg1.0_".encode("utf-16-le")
# The numbers of some properties, as Microsoft's specification MS-OXPROPS has them.
_SUBJECT = 0x0037
_BODY = 0x1000
_COMPRESSED_RTF = 0x1009
_HTML = 0x1013
_ATTACH_METHOD = 0x3705
_MESSAGE_CODE_PAGE = 0x3FFD
_INTERNET_CODE_PAGE = 0x3FDE
_METHOD_OF_ATTACHED_MESSAGE = 5


class Outlook(DocumentFormat):
    """A .msg file: its subject and its body, without attachments."""

    name = "Outlook"
    extensions = (".msg",)
    options = ("encoding",)

    def has_signature(self, clues: FileClues) -> bool:
        is_message = clues.extension in self.extensions or _STREAM_NAME in clues.head
        return is_message and clues.head.startswith(OLE_SIGNATURE)

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        from oxmsg import Message

        message = Message.load(str(path))
        reader = MessageReader(encoding)
        kind = message.message_class.casefold()
        if kind.endswith(".smime.multipartsigned"):
            # The only attachment of a signed message is that message as it was sent.
            body = "\n\n".join(reader.body(parse_message(message.attachments[0].file_bytes or b"")))
        elif kind.endswith(".smime") or any(one.file_name == "message.rpmsg" for one in message.attachments):
            raise UnreadableError(ENCRYPTED)
        else:
            body = _body(path, message, reader.decoder).strip()

        notes = reader.decoder.notes
        methods = [attachment.properties.int_prop_value(_ATTACH_METHOD) for attachment in message.attachments]
        if _METHOD_OF_ATTACHED_MESSAGE in methods:
            notes.append("has a message attached, which is not read. Save that one as a file of its own")
        elif methods and not body:
            notes.append(ONLY_ATTACHMENTS)
        subject = _string(path, message, _SUBJECT, reader.decoder)
        return reader.decoder.extraction(f"{subject}\n\n{body}")


def _string(path: Path, message: Any, number: int, decoder: Decoder) -> str:
    """Returns a property that holds text, or "" if the message lacks it."""
    import olefile

    # Outside its Unicode format, Outlook may state no code page. oxmsg would take that for Western Europe's.
    stream = f"__substg1.0_{number:04X}001E"
    with olefile.OleFileIO(str(path)) as file:
        if file.exists(stream):
            code_page = message.properties.int_prop_value(_MESSAGE_CODE_PAGE)
            return decoder.decode(file.openstream(stream).read().rstrip(b"\0"), code_page and f"cp{code_page}")
    return (message.properties.str_prop_value(number) or "").rstrip("\0")


def _body(path: Path, message: Any, decoder: Decoder) -> str:
    """Returns the first of the three forms of a body that has any text: HTML, plain text and RTF."""
    import compressed_rtf

    content = message.properties.binary_prop_value(_HTML)
    if content:
        html = decoder.decode(content, _code_page(message) or stated_charset(content))
    else:
        html = _string(path, message, _HTML, decoder)
    text = visible_text(html.rstrip("\0")).strip() or _string(path, message, _BODY, decoder).strip()
    packed = message.properties.binary_prop_value(_COMPRESSED_RTF)
    if text or not packed:
        return text
    extraction = read_rtf(compressed_rtf.decompress(packed))
    decoder.notes.extend(extraction.notes)
    return extraction.text


def _code_page(message: Any) -> str | None:
    """Returns the charset that a message states for its HTML."""
    if message.properties.int_prop_value(_INTERNET_CODE_PAGE) is None:
        return None
    return message.properties.body_encoding
