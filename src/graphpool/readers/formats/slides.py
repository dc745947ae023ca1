"""Extracts the text of PowerPoint's presentations."""

from pathlib import Path
from typing import Any

from .base import DocumentFormat, Extraction, FileClues
from .office_xml import (
    CHART_NOTE,
    EQUATION_NOTE,
    OBJECT_NOTE,
    attribute,
    diagram_texts,
    has_layout,
    local_name,
    paragraph_text,
    remove_all,
    remove_repeated_forms,
)

_TRUE = ("1", "true")
_FALSE = ("0", "false")


class Slides(DocumentFormat):
    """A .pptx file, with a page for each slide. Hidden slides and the speaker's notes are not shown, so not read."""

    name = "PowerPoint"
    extensions = (".pptx", ".pptm")

    def has_signature(self, clues: FileClues) -> bool:
        if clues.is_damaged_zip:
            return clues.extension in self.extensions
        # python-pptx opens neither shows nor templates.
        return clues.has_office_folder("ppt/") and clues.extension not in (".ppsx", ".ppsm", ".potx", ".potm")

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        import pptx

        notes: list[str] = []
        slides = pptx.Presentation(str(path)).slides
        pages = ["" if slide.element.get("show") in _FALSE else _slide_text(slide, notes) for slide in slides]
        return Extraction(pages=pages, notes=notes)


def _slide_text(slide: Any, notes: list[str]) -> str:
    """Returns the paragraphs of a slide's shapes, groups, tables and diagrams, and adds to the notes."""
    root = slide.element
    remove_repeated_forms(root)
    remove_all(name.getparent().getparent() for name in root.iter("{*}cNvPr") if name.get("hidden") in _TRUE)
    remove_all(cell for cell in root.iter("{*}tc") if cell.get("hMerge") in _TRUE or cell.get("vMerge") in _TRUE)
    texts = []
    for element in root.iter("{*}p", "{*}relIds"):
        if local_name(element) == "p":
            texts.append(paragraph_text(element))
        else:
            texts += diagram_texts(slide.part.related_part(attribute(element, "dm")).blob)
    text = "\n".join(filter(str.strip, texts))

    if root.find(".//{*}chart") is not None:
        notes.append(CHART_NOTE)
    if root.find(".//{*}oleObj") is not None:
        notes.append(OBJECT_NOTE)
    if any(map(has_layout, root.iter("{*}oMath"))):
        notes.append(EQUATION_NOTE)
    if not text and root.find(".//{*}pic") is not None:
        notes.append("has a slide with a picture and no text, which needs OCR to be read")
    return text
