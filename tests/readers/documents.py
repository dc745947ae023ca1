"""Small documents, written by libraries other than those that read them."""

import io
from email.message import EmailMessage

import docx
import fpdf
from PIL import Image

from graphpool.readers.extraction import extract_text
from graphpool.readers.mailboxes import format_as_document
from graphpool.readers.raw_file import RawFile
from graphpool.readers.table import MAX_CELL_CHARACTERS


def pdf(*pages, password=None):
    """A page of None is a picture."""
    document = fpdf.FPDF()
    document.set_font("Helvetica")
    for text in pages:
        document.add_page()
        document.image(Image.new("L", (9, 9))) if text is None else document.multi_cell(0, 8, text)
    if password:
        document.set_encryption(owner_password=password, user_password=password)
    return bytes(document.output())


def word(text, table=()):
    document, stream = docx.Document(), io.BytesIO()
    document.add_paragraph(text)
    if table:
        for row, values in zip(document.add_table(len(table), len(table[0])).rows, table, strict=True):
            for cell, value in zip(row.cells, values, strict=True):
                cell.text = value
    document.save(stream)
    return stream.getvalue()


def mail(subject, body, html=None, **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "sender@example.org", subject
    message.set_content(body, **options)
    if html:
        message.add_alternative(html, subtype="html")
    message.add_attachment("an attached note", filename="note.txt")
    return message.as_bytes()


def page(text):
    return f"<html><head><style>p {{}}</style><script>var x;</script></head><body><p>{text}</p></body></html>".encode()


WRITERS = {
    "pdf": pdf,
    "docx": word,
    "html": page,
    "eml": lambda text: mail("", text),
    "md": str.encode,
    "txt": str.encode,
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def extracted(folder, name, content, encoding=None):
    """Reads a document as a worker does, but in this process, which saves starting one for each case."""
    path = write(folder, {name: content}) / name
    kind = type(format_as_document(RawFile(path)))
    return extract_text(str(path), kind.__module__, kind.__name__, encoding, MAX_CELL_CHARACTERS)


def seen(folder, name, content):
    """Returns a document's words, with one space between them. It must have no notes."""
    answer = extracted(folder, name, content)
    assert answer["notes"] == []
    return " ".join(answer["text"].split())
