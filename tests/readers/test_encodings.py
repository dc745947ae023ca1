"""Files in other code pages are read rightly, with a notice, and Unicode is never taken for one of them."""

import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphpool import load_data
from graphpool.readers import raw_file
from tests.readers.documents import extracted, seen, write
from tests.readers.test_forms import delimited, read

RUSSIAN = [("Чайник протекает снизу", "жалоба"), ("Спасибо за быструю доставку", "похвала")]
TABLES = [
    ("cp1251", "Windows-1251", RUSSIAN),
    ("koi8-r", "KOI8-R", RUSSIAN),
    ("cp1250", "Windows-1250", [("Przesyłka dotarła późno", "zażalenie"), ("Dziękuję, działa świetnie", "pochwała")]),
    ("gbk", "GB18030", [("水壶的底部漏水了。请尽快退款", "投诉"), ("送货很快。非常感谢你们", "表扬")]),
    ("cp932", "Shift_JIS", [("やかんの底から水が漏れています", "苦情"), ("すぐに届きました", "感謝")]),
    ("cp1253", "Windows-1253", [("δέμα έφτασε σπασμένο", "παράπονο"), ("Ευχαριστώ πολύ", "έπαινος")]),
    ("cp1252", "Windows-1252", [("Die Rückgabe dauert zu lange", "Ärger"), ("Schöne Grüße", "Lob")]),
    ("cp1252", "Windows-1252", [("Le colis est arrivé cassé", "réclamation"), ("Très bien reçu", "éloge")]),
    ("cp1252", "Windows-1252", [("¿Dónde está mi pedido?", "queja"), ("Llegó por la mañana", "elogio")]),
    ("cp1252", "Windows-1252", [("A encomenda não chegou", "reclamação"), ("Está ótimo", "elogio")]),
    ("cp1252", "Windows-1252", [("Pakken kom for sent, og låget er løst", "klage"), ("Tak", "ros")]),
    ("cp1252", "Windows-1252", [("I was charged £5 twice", "complaint"), ("Thank you", "praise")]),
]


@pytest.mark.parametrize(("encoding", "name", "rows"), TABLES)
def test_a_short_table_is_read_in_its_code_page_with_one_notice(encoding, name, rows, tmp_path, caplog):
    assert read(write(tmp_path, {"d.csv": delimited(rows).encode(encoding)}) / "d.csv") == rows
    (notice,) = [message for message in caplog.messages if "not UTF-8" in message]
    word = next(word for word in rows[0][0].split() if not word.isascii())
    assert f"read as {name}, as in '{word[:5]}" in notice and "encoding=" in notice


def test_the_option_overrides_detection_and_any_statement(tmp_path, caplog):
    write(tmp_path, {"d.csv": delimited(RUSSIAN).encode("cp866")})
    assert read(tmp_path / "d.csv", encoding="cp866") == RUSSIAN and "not UTF-8" not in caplog.text
    page = '<meta charset="windows-1252">Чайник'.encode("cp866")
    assert extracted(tmp_path, "d.html", page, "cp866")["text"] == "Чайник"


@settings(max_examples=200)
@given(
    start=st.sampled_from(["", "MZ", "ID3", "+AGE-", "~{", "\x1b$B", '<meta charset="koi8-r">', "# coding: cp1252\n"]),
    text=st.text("ab \n\x01é€ÃŸ©§±ß°¿\u201c", min_size=1) | st.text("a\n中文жщ🎉≠", min_size=1),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    is_large=st.booleans(),
)
def test_unicode_always_stays_as_it_is(start, text, encoding, is_large, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_file, "_LARGEST_HELD", 0 if is_large else 1 << 20)
    raw = raw_file.RawFile(write(tmp_path, {"text": (start + text).encode(encoding)}) / "text")
    assert "".join(raw.lines()) == start + text and raw.guess is None


def test_the_only_accent_may_come_late(tmp_path):
    rows = [("The kettle leaks at the base", "a")] * 10_000 + [("The café was closed", "b")]
    assert read(write(tmp_path, {"d.csv": delimited(rows).encode("cp1252")}) / "d.csv")[-1] == rows[-1]


def test_documents_in_one_code_page_share_a_notice(tmp_path, caplog):
    texts = [text for text, _ in RUSSIAN]
    write(tmp_path, {"a/1.txt": texts[0].encode("cp1251"), "b/2.html": f"<p>{texts[1]}".encode("cp1251")})
    assert load_data(tmp_path)["train"]["text"][:] == texts
    (notice,) = [message for message in caplog.messages if "not UTF-8" in message]
    assert "1.txt, and 1 more: not UTF-8, so read as Windows-1251, as in 'Чайник протекает" in notice


def stating(kind, label, content):
    if kind == "html":
        return f'<meta http-equiv="Content-Type" content="text/html; charset={label}"><p>'.encode() + content
    return f"From: a@example.org\nContent-Type: text/plain; charset={label}\n\n".encode() + content


@pytest.mark.parametrize("kind", ["html", "eml"])
@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("gb2312", "gb18030", "朱镕基的包裹𠮷"),
        ("Shift_JIS", "cp932", "①髙橋さんの荷物"),
        ("ks_c_5601-1987", "cp949", "똠방각하 소포"),
        ("iso-8859-8-i", "iso8859-8", "תודה רבה"),
        ("iso-2022-jp", "iso2022_jp_ext", "荷物ｶﾀｶﾅ"),
        ("windows-874", "cp874", "ขอบคุณ"),
        ("iso-8859-1", "cp1252", "“Café” for 5 €"),
        ("iso-8859-1", "utf-8", "Café"),
        ("us-ascii", "utf-8", "Café"),
        ("no-such-charset", "utf-8", "Café"),
    ],
)
def test_a_stated_charset_is_read_as_browsers_read_it(kind, label, encoding, text, tmp_path):
    assert seen(tmp_path, f"d.{kind}", stating(kind, label, text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("name", "start"),
    [("d.html", stating("html", "utf-8", b"")), ("d.eml", stating("eml", "utf-8", b"")), ("d.html", b"\xef\xbb\xbf")],
)
def test_a_stray_byte_becomes_a_mark_with_a_note(name, start, tmp_path):
    answer = extracted(tmp_path, name, start + "Чайник ".encode() + b"\xff" + " сломан".encode())
    assert answer["text"] == "Чайник \ufffd сломан"
    assert answer["notes"] == ["has 1 byte(s) that do not fit its encoding, each read as \ufffd"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp850"])
def test_the_names_in_a_zip_file_need_not_state_their_encoding(encoding, tmp_path, caplog):
    label = "Rückgabe".encode(encoding)
    placeholder = "x" * len(label)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(f"{placeholder}/1.txt", "one")
        archive.writestr("Lob/2.txt", "two")
    write(tmp_path, {"d.zip": stream.getvalue().replace(placeholder.encode(), label)})
    assert read(tmp_path / "d.zip") == [("two", "Lob"), ("one", "Rückgabe")]
    assert ("read as in 'Rückgabe/1.txt'" in caplog.text) == (encoding == "cp850")
