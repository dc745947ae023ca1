"""Extracts the text of PDF files."""

import re
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from .base import OCR_ADVICE, DocumentFormat, Extraction, UnreadableError

_MOST_PAGES = 20_000
# PDFium joins a word that a line's end divided, and leaves one of these marks in it.
_HYPHEN_MARKS = re.compile("[\x02\ufffe]")
# A page is a scan if pictures cover this share of it, and it has no more than a few lines of text.
_SCAN_COVERAGE = 2 / 3
_MOST_CHARACTERS_ON_SCAN = 400
# A document is refused if all its pages are scans, with no more text than a stamp or a fax machine's line.
_MOST_CHARACTERS_IN_STAMP = 150
_CHARACTERS_SAMPLED = 64
_PRIVATE_USE = range(0xE000, 0xF900)


class _Page(NamedTuple):
    text: str
    is_scan: bool
    ticked_boxes: int
    unmapped_share: float  # of its characters, those whose font does not say which letters they are


class Pdf(DocumentFormat):
    """A PDF file, read page by page with PDFium, with the answers in its forms."""

    name = "PDF"
    extensions = (".pdf",)
    signatures = (b"%PDF-",)

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        with closing(_opened(path)) as document:
            if len(document) > _MOST_PAGES:
                raise UnreadableError(f"has {len(document):,} pages, and the limit is {_MOST_PAGES:,}. Split it")
            pages = [_read_page(document, index) for index in range(len(document))]
        _check_has_text(pages)
        notes = []
        scans = sum(page.is_scan for page in pages)
        if scans:
            notes.append(f"has {scans} page(s) with a picture and no text, or little, which need OCR to be read")
        unmapped = sum(page.unmapped_share > 0.1 for page in pages)
        if unmapped:
            notes.append(f"has {unmapped} page(s) in a font with no map to letters, whose text may need OCR")
        ticked_boxes = sum(page.ticked_boxes for page in pages)
        if ticked_boxes:
            notes.append(f"has {ticked_boxes} ticked box(es), and its text does not show which they are")
        return Extraction(pages=[page.text for page in pages], notes=notes)


def _opened(path: Path) -> Any:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError("is encrypted. Save a copy without the password") from None
        raise
    if document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
        document.close()
        raise UnreadableError("is an XFA form, whose pages only Adobe's programs draw. Print it to PDF from one")
    document.init_forms()
    return document


def _read_page(document: Any, index: int) -> _Page:
    from pypdfium2 import raw

    page = document[index]
    ticked_boxes = _count_ticked_boxes(document, page)
    if raw.FPDFPage_GetAnnotCount(page):
        # The answers in a form, and typed notes, lie on top of the page. This makes them part of it when it is loaded.
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[index]
    with closing(page):
        text_page = page.get_textpage()
        text = _HYPHEN_MARKS.sub("", text_page.get_text_range()).strip()
        return _Page(text, _is_scan(page, text), ticked_boxes, _unmapped_share(text_page))


def _count_ticked_boxes(document: Any, page: Any) -> int:
    """Returns how many of a form's check boxes and radio buttons on a page are chosen."""
    from pypdfium2 import raw

    count = 0
    for index in range(raw.FPDFPage_GetAnnotCount(page) if document.formenv else 0):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        count += bool(raw.FPDFAnnot_IsChecked(document.formenv, annotation))
        raw.FPDFPage_CloseAnnot(annotation)
    return count


def _is_scan(page: Any, text: str) -> bool:
    """Returns whether a page is a picture whose words are not among its text."""
    from pypdfium2 import raw

    if len(text) > _MOST_CHARACTERS_ON_SCAN:
        return False
    picture_area = 0.0
    for part in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_TEXT]):
        if part.type == raw.FPDF_PAGEOBJ_IMAGE:
            picture_area += _area_on_page(part)
        elif text and raw.FPDFTextObj_GetTextRenderMode(part) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            # OCR has already been run, and has put its words over the picture.
            return False
    width, height = page.get_size()
    return picture_area > (_SCAN_COVERAGE * width * height if text else 0)


def _area_on_page(picture: Any) -> float:
    """Returns a picture's area. Its matrix scales a unit square, and so does that of each group that holds it."""
    area = 1.0
    part = picture
    while part is not None:
        matrix = part.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        part = part.container
    return area


def _unmapped_share(text_page: Any) -> float:
    from pypdfium2 import raw

    count = text_page.count_chars()
    is_unmapped = [
        raw.FPDFText_HasUnicodeMapError(text_page, index) == 1
        or raw.FPDFText_GetUnicode(text_page, index) in _PRIVATE_USE
        for index in range(0, count, count // _CHARACTERS_SAMPLED + 1)
    ]
    return sum(is_unmapped) / max(len(is_unmapped), 1)


def _check_has_text(pages: list[_Page]) -> None:
    """Refuses a document whose text is nothing, only stamps, or mostly not letters."""
    written = [page for page in pages if page.text]
    if not written:
        raise UnreadableError(f"has no text, as in a scan. {OCR_ADVICE}")
    if all(page.is_scan and len(page.text) <= _MOST_CHARACTERS_IN_STAMP for page in written):
        raise UnreadableError(f"has no text, as in a scan, but only a stamp on a picture of the page. {OCR_ADVICE}")
    garbled = sum(len(page.text) * page.unmapped_share for page in written if not _looks_like_words(page.text))
    if garbled > sum(len(page.text) for page in written) / 2:
        raise UnreadableError(f"has text that cannot be read, as its font has no map to letters. {OCR_ADVICE}")


def _looks_like_words(text: str) -> bool:
    """Returns whether most characters are small letters. Some fonts without a map number theirs as ASCII does."""
    return len(re.findall("[a-z]", text)) > len(text) / 2
