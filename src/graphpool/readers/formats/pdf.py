"""Extracts the text of PDF files."""

import re
from contextlib import closing
from pathlib import Path

from .base import DocumentFormat, Extraction, UnreadableError

_MOST_PAGES = 20_000
# PDFium joins a word that a line's end divided, and leaves one of these marks in it.
_HYPHEN_MARKS = re.compile("[\x02\ufffe]")


class Pdf(DocumentFormat):
    """A PDF file, read page by page with PDFium."""

    name = "PDF"
    extensions = (".pdf",)
    signatures = (b"%PDF-",)

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        import pypdfium2

        try:
            document = pypdfium2.PdfDocument(path)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                raise UnreadableError("is encrypted. Save a copy without the password") from None
            raise
        pages = []
        scanned_pages = 0
        with closing(document):
            if len(document) > _MOST_PAGES:
                raise UnreadableError(f"has {len(document):,} pages, and the limit is {_MOST_PAGES:,}. Split it")
            for page in document:
                with closing(page):
                    text = _HYPHEN_MARKS.sub("", page.get_textpage().get_text_range()).strip()
                    if not text and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned_pages += 1
                pages.append(text)
        if not any(pages):
            raise UnreadableError("has no text, as in a scan. Run OCR on it first")
        notes = []
        if scanned_pages:
            notes.append(f"has {scanned_pages} page(s) with a picture and no text, which need OCR to be read")
        return Extraction(pages=pages, notes=notes)
