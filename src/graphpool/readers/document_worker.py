"""Runs as a program that extracts the texts of documents. It reads one JSON request a line, and answers each with one.

A request holds the module and the class of a document format, a path, and an encoding. An answer holds `text`,
`page_starts` and `notes`; or else an `error`; or else `missing_library`.
"""

import importlib
import json
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def _skip_package_initialisers() -> None:
    """Lets one format's file be imported alone. The `__init__.py` files above it would import torch."""
    readers = Path(__file__).parent
    for name, folder in (("graphpool", readers.parent), ("graphpool.readers.formats", readers / "formats")):
        package = ModuleType(name)
        package.__path__ = [str(folder)]
        sys.modules[name] = package


def _answer(module: str, class_name: str, path: str, encoding: str | None) -> dict[str, Any]:
    from graphpool.readers.formats.base import UnreadableError

    document_format = getattr(importlib.import_module(module), class_name)()
    try:
        extraction = document_format.extract(Path(path), encoding)
    except ImportError:
        return {"missing_library": True}
    except UnreadableError as error:
        return {"error": str(error)}
    except Exception as error:  # Each parser has its own types for a damaged file.
        cause = str(error).strip().partition("\n")[0][:100]
        return {"error": f"is damaged ({cause}). Copy or save it again"}
    if extraction.pages:
        text, page_starts = _join_pages([_tidy(page) for page in extraction.pages])
    else:
        text = _tidy(extraction.text)
        page_starts = []
    if not text:
        return {"error": "has no text"}
    return {"text": text, "page_starts": page_starts, "notes": extraction.notes}


def _tidy(text: str) -> str:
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


if __name__ == "__main__":
    _skip_package_initialisers()
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), flush=True)
