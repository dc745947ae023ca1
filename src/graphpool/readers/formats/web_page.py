"""Extracts the text of HTML."""

import re
from pathlib import Path

from charset_normalizer.utils import any_specified_encoding

from ..charsets import guess_encoding
from .base import DocumentFormat, Extraction, UnreadableError

_UNSEEN_TAGS = ("script", "style", "template", "noscript", "title")
# These become plain blocks. Laid out side by side, the lines of a table's cells would be read across one another.
_LAYOUT_TAGS = ("table", "tr", "td", "th", "caption", "ul", "ol", "li", "dt", "dd", "section", "article")


class WebPage(DocumentFormat):
    """An HTML file."""

    name = "HTML"
    extensions = (".html", ".htm", ".xhtml")
    options = ("encoding",)

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        content = path.read_bytes()
        html = content.decode(encoding or guess_encoding(content, any_specified_encoding(content)))
        return Extraction(visible_text(html))


def visible_text(html: str) -> str:
    """Returns the text that a browser shows for some HTML, in reading order."""
    import lxml.html
    from inscriptis.html_engine import Inscriptis

    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = lxml.html.document_fromstring(b"<!doctype html><html>" + html.lstrip("\ufeff").encode(), parser)
    fatal_errors = parser.error_log.filter_from_fatals()
    if fatal_errors:
        raise UnreadableError(f"is damaged ({fatal_errors[0].message.strip()}). Save it again")
    for element in list(tree.iter(*_UNSEEN_TAGS)):
        element.drop_tree()
    for element in tree.iter(*_LAYOUT_TAGS):
        element.tag = "div"
    lines = (" ".join(line.split()) for line in Inscriptis(tree).get_text().splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
