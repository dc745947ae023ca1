"""Reads an uploaded file as `Predictor.predict` would, and names it in messages as its sender does."""

import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from ..configuration.errors import GraphpoolError
from ..jobs.inputs import read_texts
from ..predictor import Predictor
from ..readers.formats import DOCUMENT_EXTENSIONS
from ..readers.table import is_empty


class Upload(NamedTuple):
    """A file that a client has sent."""

    name: str  # its extension says what kind of file it is
    content: bytes
    encoding: str | None = None


class Document(NamedTuple):
    """What was read of an upload."""

    name: str
    text: str
    pages: Sequence[tuple[int, int | None]]  # as in `Explanation`
    notes: list[str]  # how the text may differ from what a person sees, as where some pages are scans


def read_uploads(predictor: Predictor, uploads: list[Upload]) -> list[Document]:
    """Returns the document in each upload. Refuses one that cannot be read."""
    return [_read_upload(predictor, upload) for upload in uploads]


def _read_upload(predictor: Predictor, upload: Upload) -> Document:
    suffix = PurePath(upload.name).suffix.casefold()
    if suffix not in DOCUMENT_EXTENSIONS:
        raise GraphpoolError(f"A document's name must end in one of {', '.join(sorted(DOCUMENT_EXTENSIONS))}.")
    with tempfile.TemporaryDirectory(prefix="graphpool-") as folder:
        path = Path(folder) / f"document{suffix}"
        path.write_bytes(upload.content)
        try:
            (example,) = read_texts(predictor.model.config, [path], {"encoding": upload.encoding}).examples
        except GraphpoolError as error:
            # The last line has the cause.
            _, _, cause = str(error).rpartition("\n")
            raise GraphpoolError(cause.strip().replace(str(path), upload.name)) from None
    assert example.row is not None
    notes = [note.replace(str(path), upload.name) for note in example.row.notes()]
    if is_empty(example.text):
        notes.append(f"{upload.name} has no text.")
    return Document(upload.name, example.text, example.pages, notes)
