"""Extracts the text of mail."""

import email
import email.policy
from email.message import MIMEPart
from pathlib import Path
from typing import cast

from ..charsets import guess_encoding
from .base import DocumentFormat, Extraction, UnreadableError
from .web_page import visible_text

_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


class Mail(DocumentFormat):
    """One message: its subject and its body, with any forwarded messages and without attached files."""

    name = "mail"
    extensions = (".eml",)
    options = ("encoding",)

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        with path.open("rb") as file:
            message = email.message_from_binary_file(file, policy=email.policy.default)
        if not message.keys():
            raise UnreadableError("is damaged: it has no mail headers. Save it again")
        return Extraction("\n\n".join(_texts(message, encoding)))


def _texts(part: MIMEPart, encoding: str | None) -> list[str]:
    """Returns the subject and the body of a message, or of a part of one. Empty texts are left out."""
    if part.get_content_type() in _ENCRYPTED_TYPES:
        raise UnreadableError("is encrypted. Save a decrypted copy")
    texts = [str(part.get("subject", "")), *_body(part, encoding)]
    return [text.strip() for text in texts if text.strip()]


def _body(part: MIMEPart, encoding: str | None) -> list[str]:
    content_type = part.get_content_type()
    if part.is_multipart():
        texts = []
        for child in cast(list[MIMEPart], part.get_payload()):
            texts += _texts(child, encoding)
            # Alternatives say the same thing, so the first that has any text is enough.
            if texts and content_type == "multipart/alternative":
                break
        return texts
    if content_type not in ("text/plain", "text/html") or part.is_attachment():
        return []
    content = cast(bytes, part.get_payload(decode=True))
    text = content.decode(encoding or guess_encoding(content, part.get_content_charset()))
    return [visible_text(text) if content_type == "text/html" else text]
