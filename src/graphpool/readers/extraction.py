"""Extracts the text of one document, and tidies it. This runs in a worker, so it imports nothing that brings torch."""

import importlib
import re
from pathlib import Path
from typing import Any

from .formats.base import UnreadableError


def extract_text(path: str, module: str, class_name: str, encoding: str | None, most_characters: int) -> dict[str, Any]:
    """Returns a document's `text`, `page_starts`, `notes` and `guess`, as the format of that class reads it."""
    document_format = getattr(importlib.import_module(module), class_name)()
    extraction = document_format.extract(Path(path), encoding)
    notes = list(dict.fromkeys(extraction.notes))
    if extraction.pages:
        text, page_starts = _join_pages([_tidy(page) for page in extraction.pages])
    else:
        text = _tidy(extraction.text)
        page_starts = []
    if not text:
        raise UnreadableError(". It ".join(["has no text", *notes]))
    if len(text) > most_characters:
        raise UnreadableError(f"holds more than {most_characters:,} characters, the limit for one text. Split it")
    return {"text": text, "page_starts": page_starts, "notes": notes, "guess": extraction.guess}


def _tidy(text: str) -> str:
    # Some formats spell an emoji as two halves. This joins them, and makes a lone half a replacement mark.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return re.sub(r"\r\n?", "\n", text).strip()


def _join_pages(pages: list[str]) -> tuple[str, list[int]]:
    """Returns the pages as one text with a blank line between them, and where in that text each page starts."""
    separator = "\n\n"
    starts = []
    position = 0
    for page in pages:
        starts.append(position)
        if page:
            position += len(page) + len(separator)
    return separator.join(page for page in pages if page), starts
