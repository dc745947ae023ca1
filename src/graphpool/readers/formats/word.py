"""Extracts the text of Word documents."""

from pathlib import Path

from .base import DocumentFormat, Extraction, FileClues
from .web_page import visible_text


class Word(DocumentFormat):
    """A .docx file, read by way of HTML."""

    name = "Word"
    extensions = (".docx",)

    def has_signature(self, clues: FileClues) -> bool:
        if clues.is_damaged_zip:
            return clues.extension in self.extensions
        return clues.has_office_folder("word/")

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        import mammoth

        with path.open("rb") as file:
            converted = mammoth.convert_to_html(file, convert_image=lambda _: [])
        return Extraction(visible_text(converted.value))
