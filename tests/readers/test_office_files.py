"""The other files that offices have. LibreOffice wrote those in the folder office."""

import io
import zipfile
from pathlib import Path

import compressed_rtf
import pytest

from graphpool import GraphpoolError, load_data
from graphpool.readers import raw_file
from graphpool.readers.formats.base import UnreadableError
from tests.readers import outlook
from tests.readers.documents import extracted, seen, write
from tests.readers.outlook import BINARY, CODE_PAGE_TEXT, NUMBER, UNICODE_TEXT
from tests.readers.test_forms import read

SAMPLES = {path.name: path.read_bytes() for path in (Path(__file__).parent / "office").iterdir()}
LETTER = (
    "Your claim We have rejected your claim. Café “Żółć” costs 5 €. Жалоба принята. 荷物が届きません。 🎉 "
    "See our terms first. Kettle broken Lamp late Pack it Post it Boxed words Yours, the shop Closed on Sundays."
)
SUBJECT = {(0x1A, UNICODE_TEXT): "IPM.Note", (0x37, UNICODE_TEXT): "Hi"}
PLAIN_BODY = {(0x1000, UNICODE_TEXT): "Чайник\r\n" + "сломан"}
RUSSIAN_RTF = rb"{\rtf1\ansi\ansicpg1251 " + "Чайник".encode("cp1251") + rb"\par \'f1\'eb\'ee\'ec\'e0\'ed}"


@pytest.mark.parametrize("name", ["letter.docx", "letter.odt"])
def test_a_letter_reads_alike_in_each_format(name, tmp_path):
    assert seen(tmp_path, name, SAMPLES[name]).replace("shop[1]", "shop") == LETTER


def test_rtf_has_a_note_on_the_words_that_it_keeps_in_a_formula(tmp_path):
    answer = extracted(tmp_path, "letter.rtf", SAMPLES["letter.rtf"])
    assert answer["text"].split() == LETTER.replace("荷物", "").split()
    assert answer["notes"] == ["has words with a reading above them, or an equation, which are not read"]


def test_a_presentation_has_a_page_for_each_slide(tmp_path):
    answer = extracted(tmp_path, "talk.pptx", SAMPLES["talk.pptx"])
    first = "Returns in März\nrose again\nGrouped left\nGrouped right\n\n"
    assert answer["text"] == first + "Kettle\n" + "сломан" and answer["page_starts"] == [0, len(first), len(first)]


@pytest.mark.parametrize(
    "content",
    [
        RUSSIAN_RTF,
        rb"{\rtf1\ansi{\fonttbl{\f1\fcharset204 Arial;}}\f1 \'d7\'e0\'e9\'ed\'e8\'ea \'f1\'eb\'ee\'ec\'e0\'ed}",
        RUSSIAN_RTF.replace(rb"\par ", rb"\page \v NO\v0 {\deleted NO}"),
    ],
    ids=["code page", "font's code page", "hidden"],
)
def test_rtf_is_read_under_any_name(content, tmp_path):
    assert seen(tmp_path, "letter.doc", content) == "Чайник сломан"


@pytest.mark.parametrize(
    "body",
    [
        PLAIN_BODY,
        {(0x1000, CODE_PAGE_TEXT): "Чайник сломан".encode("cp1251"), (0x3FFD, NUMBER): 1251, (0x3FDE, NUMBER): 20866},
        {(0x1000, CODE_PAGE_TEXT): "Чайник сломан".encode("cp1251")},
        {
            (0x1000, UNICODE_TEXT): "Please use a program that shows HTML.",
            (0x1013, BINARY): "<p>Чайник<p>сломан".encode("koi8-r"),
            (0x3FDE, NUMBER): 20866,
        },
        {(0x1009, BINARY): compressed_rtf.compress(RUSSIAN_RTF)},
    ],
    ids=["unicode", "code page", "unstated", "html", "rtf"],
)
def test_each_form_of_an_outlook_message(body, tmp_path):
    assert seen(tmp_path, "d.msg", outlook.message(SUBJECT | body)) == "Hi Чайник сломан"


def test_an_encrypted_outlook_message_is_refused(tmp_path):
    with pytest.raises(UnreadableError, match="is encrypted"):
        extracted(tmp_path, "d.msg", outlook.message(SUBJECT | {(0x1A, UNICODE_TEXT): "IPM.Note.SMIME"}))


def test_a_folder_of_them_names_each_file_that_cannot_be_read(tmp_path, caplog):
    whole = {name: SAMPLES[name] for name in ("letter.odt", "letter.rtf", "talk.pptx")}
    whole["mail.msg"] = outlook.message(SUBJECT | PLAIN_BODY)
    write(tmp_path / "a", whole | {f"cut {name}": content[:900] for name, content in whole.items()})
    write(tmp_path / "b", {"1.txt": "one", "old.doc": SAMPLES["tickets.xls"], "scan.tif": b"II*\0" + bytes(50)})
    rows = read(tmp_path, skip_unreadable=True)
    assert [text.split()[0] for text, _ in rows] == [
        "Your",
        "Your",
        "Hi",
        "Returns",
        "one",
    ]
    causes = dict(line.strip().split(" is ", 1) for line in caplog.text.splitlines() if line.startswith("  "))
    assert all(causes[str(tmp_path / "a" / f"cut {name}")].startswith("damaged") for name in whole)
    assert "soffice --convert-to docx" in causes[str(tmp_path / "b" / "old.doc")]
    assert "tesseract" in causes[str(tmp_path / "b" / "scan.tif")]


@pytest.mark.parametrize("name", ["letter.odt", "talk.pptx", "tickets.ods"])
def test_the_limit_on_the_unpacked_size_holds(name, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_file, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    stream = io.BytesIO(SAMPLES[name])
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("large.xml", bytes(2 << 20))
    with pytest.raises(GraphpoolError, match="unpacks to more than 1 MiB"):
        load_data(write(tmp_path, {name: stream.getvalue()}) / name)


def test_the_limit_on_one_text_holds(tmp_path, monkeypatch):
    monkeypatch.setattr("graphpool.readers.documents.MAX_CELL_CHARACTERS", 10)
    with pytest.raises(GraphpoolError, match="holds more than 10 characters"):
        load_data(write(tmp_path, {"d.rtf": RUSSIAN_RTF}) / "d.rtf")
