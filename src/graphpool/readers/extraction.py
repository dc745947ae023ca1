"""From a document's bytes to its text.

This file also runs as a worker, so it imports nothing of graphpool: that would bring torch into every worker. A worker
reads one JSON request a line, and answers each with a line.
"""

import email
import email.policy
import io
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import closing
from email.message import MIMEPart
from itertools import accumulate
from pathlib import Path
from typing import Any

import charset_normalizer
from charset_normalizer.utils import any_specified_encoding, iana_name

# In order of preference. More candidates would turn a short Windows-1252 file into another code page's letters.
_ENCODINGS = ["utf_32", "utf_16", "utf_8"]
# Files state these by habit, whatever they hold.
_HABITUAL = ("ascii", "latin_1", "cp1252")
_PDF_NEEDS_PASSWORD, _MOST_PAGES = (4, 5), 20_000


class UnreadableError(Exception):
    """The cause, as it follows the file's name."""


def guess_encoding(content: bytes, stated: str | None = None, last: str = "cp1252") -> str:
    stated = stated and iana_name(stated, strict=False)
    candidates = [*([stated] if stated and stated not in _HABITUAL else []), *_ENCODINGS, last]
    # No threshold: a text of symbols is still a text.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return min(fitting, key=candidates.index, default="utf_8")


def _pdf(path: Path, encoding: str | None, notes: list[str]) -> list[str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in _PDF_NEEDS_PASSWORD:
            raise UnreadableError("is encrypted. Save a copy without the password") from None
        raise
    pages, scans = [], 0
    with closing(document):
        if len(document) > _MOST_PAGES:
            raise UnreadableError(f"has {len(document):,} pages, and the limit is {_MOST_PAGES:,}. Split it")
        for page in document:
            with closing(page):
                # PDFium joins a word that a line's end divided, and leaves this mark in it.
                pages.append(re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_range()).strip())
                scans += not pages[-1] and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    if not any(pages):
        raise UnreadableError("has no text, as in a scan. Run OCR on it first")
    if scans:
        notes.append(f"has {scans} page(s) with a picture and no text, which need OCR to be read")
    return pages


def _docx(path: Path, encoding: str | None, notes: list[str]) -> str:
    import mammoth

    with path.open("rb") as file:
        return _html_text(mammoth.convert_to_html(file, convert_image=lambda _: []).value)


def _html(path: Path, encoding: str | None, notes: list[str]) -> str:
    content = path.read_bytes()
    return _html_text(content.decode(encoding or guess_encoding(content, any_specified_encoding(content))))


def _html_text(html: str) -> str:
    """What a browser shows, in reading order."""
    import lxml.html
    from inscriptis.html_engine import Inscriptis

    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = lxml.html.document_fromstring(b"<!doctype html><html>" + html.lstrip("\ufeff").encode(), parser)
    if lost := parser.error_log.filter_from_fatals():
        raise UnreadableError(f"is damaged ({lost[0].message.strip()}). Save it again")
    for element in list(tree.iter("script", "style", "template", "noscript", "title")):
        element.drop_tree()
    # Laid out side by side, the lines of a table's cells would be read across one another.
    for element in tree.iter("table", "tr", "td", "th", "caption", "ul", "ol", "li", "dt", "dd", "section", "article"):
        element.tag = "div"
    lines = (" ".join(line.split()) for line in Inscriptis(tree).get_text().splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _mail(path: Path, encoding: str | None, notes: list[str]) -> str:
    message = email.message_from_binary_file(io.BytesIO(path.read_bytes()), policy=email.policy.default)
    if not message.keys():
        raise UnreadableError("is damaged: it has no mail headers. Save it again")
    return "\n\n".join(part.strip() for part in _mail_texts(message, encoding) if part.strip())


def _mail_texts(part: MIMEPart, encoding: str | None) -> Iterator[str]:
    """The subject and the body, with forwarded messages and without attached files."""
    kind, children = part.get_content_type(), part.get_payload() if part.is_multipart() else []
    if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
        raise UnreadableError("is encrypted. Save a decrypted copy")
    yield str(part.get("subject", ""))
    texts: Any = (list(_mail_texts(child, encoding)) for child in children)  # type: ignore[arg-type]
    if kind == "multipart/alternative":
        yield from next((one for one in texts if "".join(one).strip()), [])
    elif children:
        yield from (text for one in texts for text in one)
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        content: Any = part.get_payload(decode=True)
        text = content.decode(encoding or guess_encoding(content, part.get_content_charset()))
        yield _html_text(text) if kind == "text/html" else text


# Each gives a text, or the text of each page.
READERS: dict[str, Any] = {"pdf": _pdf, "docx": _docx, "html": _html, "mail": _mail}


def _answer(kind: str, path: str, encoding: str | None) -> dict[str, Any]:
    notes: list[str] = []
    try:
        read = READERS[kind](Path(path), encoding, notes)
        pages = [re.sub(r"\r\n?", "\n", page).strip() for page in (read if isinstance(read, list) else [read])]
        starts = list(accumulate((len(page) + 2 * bool(page) for page in pages[:-1]), initial=0))
        answer = {"text": "\n\n".join(filter(None, pages)), "pages": starts * isinstance(read, list), "notes": notes}
        return answer if any(pages) else {"error": "has no text"}
    except ImportError:
        return {"missing": True}
    except UnreadableError as error:
        return {"error": str(error)}
    except Exception as error:  # Each parser has its own types for a damaged file.
        return {"error": f"is damaged ({str(error).strip().partition(chr(10))[0][:100]}). Copy or save it again"}


if __name__ == "__main__":
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), flush=True)
