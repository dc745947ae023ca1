"""Extracts the text of OpenDocument's text files."""

import io
import zipfile
from pathlib import Path
from typing import Any

from .base import OPEN_DOCUMENT, SOFT_HYPHEN, DocumentFormat, Extraction, FileClues, UnreadableError
from .office_xml import OBJECT_NOTE

# Comments, deleted text, the small letters above ruby, the marks of notes, and the templates of indexes.
_UNSEEN = (
    ".//office:annotation | .//text:tracked-changes | .//text:ruby-text | .//text:note-citation | .//text:number"
    " | .//svg:title | .//svg:desc | .//office:binary-data | .//text:index-title-template"
    " | .//text:section[@text:display='none'] | .//*[@text:is-hidden='true' and not(self::text:hidden-paragraph)]"
    " | .//text:p[text:hidden-paragraph/@text:is-hidden='true']"
)
_UNREAD = {
    ".//draw:object | .//draw:object-ole": OBJECT_NOTE,
    ".//draw:control": "has the fields of a form, whose answers are not read. Export it as PDF",
}
_HIDDEN_STYLES = "//style:style[style:text-properties/@text:display='none']"


class OpenDocumentText(DocumentFormat):
    """An .odt file, with its headers, footers, frames and footnotes."""

    name = "OpenDocument text"
    extensions = (".odt",)

    def has_signature(self, clues: FileClues) -> bool:
        if clues.is_damaged_zip:
            return clues.extension in self.extensions
        return clues.media_type.startswith(f"{OPEN_DOCUMENT}text")

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        import odfdo

        with zipfile.ZipFile(path) as archive:
            if b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise UnreadableError("is encrypted. Save a copy without the password")
        document = odfdo.Document(io.BytesIO(path.read_bytes()))
        hidden_styles = _hidden_styles(document)
        notes = [note for query, note in _UNREAD.items() if document.body.get_elements(query)]
        parts = [
            *document.styles.get_elements("//style:master-page/style:header[not(@style:display='false')]"),
            document.body,
            *document.styles.get_elements("//style:master-page/style:footer[not(@style:display='false')]"),
        ]
        # Several styles of page may have the same header.
        texts = dict.fromkeys(_text(part, hidden_styles) for part in parts)
        return Extraction("\n\n".join(filter(None, texts)), notes=notes)


def _hidden_styles(document: Any) -> set[str]:
    """Returns the names of the styles that hide their text, by themselves or as the styles they are based on do."""
    names: set[str] = set()
    for part in (document.styles, document.content):
        names.update(style.get_attribute("style:name") for style in part.get_elements(_HIDDEN_STYLES))
        for style in part.get_elements("//style:style[not(style:text-properties/@text:display)]"):
            if style.get_attribute("style:parent-style-name") in names:
                names.add(style.get_attribute("style:name"))
    return names


def _text(part: Any, hidden_styles: set[str]) -> str:
    for element in part.get_elements(_UNSEEN):
        element.delete()
    if hidden_styles:
        for element in part.get_elements(".//*[@text:style-name]"):
            if element.get_attribute("text:style-name") in hidden_styles:
                element.delete()
    # A link would be read with its address.
    for link in part.get_elements(".//text:a"):
        link.tag = "text:span"
    # From the end, a frame or a footnote is taken out before the paragraph that holds it is read.
    texts = []
    for paragraph in reversed(part.get_elements(".//text:p | .//text:h")):
        texts.append(paragraph.inner_text.replace(SOFT_HYPHEN, "").strip())
        paragraph.delete()
    return "\n\n".join(filter(None, reversed(texts)))
