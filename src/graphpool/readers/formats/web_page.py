"""Extracts the text of HTML."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..charsets import without_mark
from .base import SOFT_HYPHEN, Decoder, DocumentFormat, Extraction, FileClues, UnreadableError

_PAGE_START = re.compile(
    rb"\s*(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*<(!doctype\s+html|html|head|body|meta|style|table|div|p|h1)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_COMMENT = re.compile(rb"<!--.*?(-->|$)", re.DOTALL)
_STATEMENT = re.compile(
    rb"""<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)""", re.IGNORECASE
)
_BYTES_SEARCHED_FOR_CHARSET = 1 << 16
# A browser reads on after these, and lxml would stop.
_PAGE_END = re.compile(r"</(?:html|body)\s*>", re.IGNORECASE)
# These become plain blocks. Laid out side by side, the lines of a table's cells would be read across one another.
_BLOCK_TAGS = (
    *("table", "tr", "td", "th", "caption", "ul", "ol", "menu", "li", "dl", "dt", "dd", "section", "article"),
    *("details", "summary", "dialog", "hr", "center", "form", "fieldset", "legend", "option", "textarea", "text"),
)
_MARKED_INPUTS = ("checkbox", "radio")
_UNREAD_INPUTS = ("hidden", "password", "file", "image", "range", "color")


class WebPage(DocumentFormat):
    """An HTML file."""

    name = "HTML"
    extensions = (".html", ".htm", ".xhtml")
    options = ("encoding",)

    def matches_start(self, clues: FileClues) -> bool:
        return starts_like_page(clues.head) and not clues.is_named_as_text

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        content = path.read_bytes()
        decoder = Decoder(encoding)
        return decoder.extraction(visible_text(decoder.decode(content, stated_charset(content))))


def starts_like_page(head: bytes) -> bool:
    """Returns whether the first bytes of a file are those of HTML."""
    return bool(_PAGE_START.match(without_mark(head)))


def stated_charset(content: bytes) -> str | None:
    """Returns the charset that a page states, if any."""
    statement = _STATEMENT.search(_COMMENT.sub(b"", content[:_BYTES_SEARCHED_FOR_CHARSET]))
    if statement is None:
        return None
    label = statement[1].decode().casefold()
    # A page in which this statement could be found as ASCII is not in UTF-16, whatever it says.
    return "utf-8" if label.startswith(("utf-16", "unicode")) else label


def visible_text(html: str, style_sheets: Sequence[str] = ()) -> str:
    """Returns the text that a browser shows for some HTML, in reading order."""
    import lxml.html
    from inscriptis.css_profiles import STRICT_CSS_PROFILE
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig

    from .page_styles import apply_styles

    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    tree = lxml.html.document_fromstring(b"<!doctype html><html>" + _PAGE_END.sub("", html).encode(), parser)
    fatal_errors = parser.error_log.filter_from_fatals()
    if fatal_errors:
        raise UnreadableError(f"is damaged ({fatal_errors[0].message.strip()}). Save it again")
    apply_styles(tree, style_sheets)
    _show_form_values(tree)
    for element in list(tree.iter(*_BLOCK_TAGS)):
        element.tag = "div"
    text = Inscriptis(tree, ParserConfig(css=STRICT_CSS_PROFILE)).get_text()
    lines = (" ".join(line.split()) for line in text.replace(SOFT_HYPHEN, "").splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _show_form_values(tree: Any) -> None:
    """Makes the answers in a form into text, and leaves out the options that were not chosen."""
    for field in tree.iter("input"):
        kind = field.get("type", "text").casefold()
        if kind in _MARKED_INPUTS:
            field.text = " ☒ " if "checked" in field.attrib else " ☐ "
        elif kind not in _UNREAD_INPUTS:
            field.text = f" {field.get('value', '')} "
    for choice in list(tree.iter("select")):
        options = list(choice.iter("option"))
        chosen = [option for option in options if "selected" in option.attrib] or options[:1]
        for option in set(options) - set(chosen):
            option.drop_tree()
    for button in list(tree.iter("button")):
        button.tag = "div"
