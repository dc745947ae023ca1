"""A mail gives the subject and the body that a mail program shows, in whichever form it is kept."""

import base64
import gzip
import mailbox
from email.message import EmailMessage

import pytest

from graphpool import load_data
from graphpool.readers.formats.base import UnreadableError
from tests.readers.documents import extracted, mail, seen, write
from tests.readers.test_forms import read

BODIES = ["The café was closed.\n\nFrom now on I stay at home.", "The lamp flickers.", "Чайник сломан."]
MESSAGES = [mail(f"Case {n}", body, cte="base64" if n else "8bit") for n, body in enumerate(BODIES)]
TEXTS = [f"Case {n}\n\n{body}" for n, body in enumerate(BODIES)]


def multipart(kind, *parts):
    head = f'Subject: Hi\nMIME-Version: 1.0\nContent-Type: multipart/{kind}; boundary="b"\n\n'
    return head + "".join(f"--b\nContent-Type: {one}\n\n{body}\n" for one, body in parts) + "--b--\n"


STUB = ("text/plain", "Please use a program that shows HTML.")
HTML = ("text/html", '<div style="display:none">Preview</div><p>Pay today.</p>')
PLAIN = ("text/plain", "Pay today.")


@pytest.mark.parametrize(
    "message",
    [
        multipart("alternative", STUB, HTML),
        multipart("alternative", HTML, STUB),
        multipart("alternative", STUB, HTML, ("text/calendar", "BEGIN:VCALENDAR")),
        multipart("alternative", PLAIN, ("text/html", '<img src="cid:1">')),
        multipart("related", HTML, ("text/html", "A frame")),
        multipart("mixed", ("text/plain", "Pay"), ("image/png", "x"), ("text/plain", "today.")),
        multipart("mixed", PLAIN, ('application/pkcs7-mime; name="invoice.xml.p7m"', "x")),
        multipart("signed", PLAIN, ("application/pkcs7-signature", "x")),
        multipart("mixed", ("message/rfc822", "Subject: Pay\n\ntoday.")),
        "Subject: Hi\nContent-Type: text/plain; format=flowed; delsp=yes\n\nPay to \nday.",
        "Subject: Hi\r\n\r\nPay today.".encode("utf-8-sig"),
        "Subject: Hi\r\n\r\nPay today.".encode("utf-16"),
        b"Subject: Hi\nContent-Type: text/plain; charset=utf-16\nContent-Transfer-Encoding: base64\n\n"
        + base64.b64encode("Pay today.".encode("utf-16")),
    ],
    ids=range(13),
)
def test_the_body_is_the_one_that_is_shown(message, tmp_path):
    assert seen(tmp_path, "d.eml", message) == "Hi Pay today."


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        (b"Re: =?gb2312?B?" + base64.b64encode("朱镕基".encode("gbk")) + b"?= again", "Re: 朱镕基 again"),
        (b"=?utf-8?q?caf=C3?=\n =?utf-8?q?=A9_closed?=", "café closed"),
        ("Чайник".encode("koi8-r") + rb" C:\users =?utf-8*en?q?=C3=A9?=", r"Чайник C:\users é"),
        (b"=?utf-8?b?x?=", "=?utf-8?b?x?="),
    ],
)
def test_a_subject_is_decoded(header, subject, tmp_path):
    message = b"Subject: " + header + b"\nContent-Type: text/plain; charset=koi8-r\n\nBody"
    assert seen(tmp_path, "d.eml", message) == f"{subject} Body"


@pytest.mark.parametrize(
    "message",
    [
        "Subject: Hi\nContent-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nx",
        multipart("encrypted", ("application/pgp-encrypted", "Version: 1")),
        "Subject: Hi\n\n-----BEGIN PGP MESSAGE-----\nx",
    ],
)
def test_an_encrypted_mail_is_refused(message, tmp_path):
    with pytest.raises(UnreadableError, match="is encrypted"):
        extracted(tmp_path, "d.eml", message)


def test_a_mail_with_only_an_attachment_has_a_note(tmp_path):
    answer = extracted(tmp_path, "d.eml", mail("Invoice", ""))
    assert (answer["text"], answer["notes"]) == ("Invoice", ["has an empty body, and its attachments are not read"])


def test_a_web_archive_is_its_page(tmp_path):
    archive = EmailMessage()
    archive["Subject"] = "The title"
    archive.set_content('<p>Café <i class="off">NO</i>closed', subtype="html", cte="quoted-printable")
    archive.add_related(".off {display: none}", subtype="css")
    assert seen(tmp_path, "d.mht", archive.as_bytes()) == "Café closed"


def test_each_maildir_is_a_label(tmp_path):
    for label, message in zip("abb", MESSAGES, strict=True):
        mailbox.Maildir(tmp_path / label).add(message)
    write(tmp_path, {"a/dovecot-uidlist": "3 V1", "a/tmp/1.host": "From: half"})
    assert sorted(read(tmp_path)) == list(zip(TEXTS, "abb", strict=True))
    alone = load_data(tmp_path / "b")["train"]
    assert sorted(alone["text"]) == TEXTS[1:] and "label" not in alone.features


def test_only_a_file_with_real_headers_is_mail(tmp_path):
    memo = "To: all staff\nFrom: the office\n\nWe close at noon."
    envelope = b"From a@example.org Mon Jan  6 10:00:00 2031\n"
    write(tmp_path, {"a/1.": MESSAGES[0], "a/2.txt": MESSAGES[1], "b/3.f00d": envelope + MESSAGES[2], "b/4": memo})
    assert [text for text, _ in read(tmp_path)] == [*TEXTS, memo]


def test_a_mailbox_has_a_row_for_each_message(tmp_path):
    box = mailbox.mbox(tmp_path / "d.mbox")
    for message in MESSAGES:
        box.add(message)
    box.close()
    content = (tmp_path / "d.mbox").read_bytes()
    write(tmp_path, {"edited.mbox": content.decode().replace("\n", "\r").encode("utf-16")})
    for name in ("d.mbox", "edited.mbox"):
        assert load_data(tmp_path / name)["train"]["text"][:] == TEXTS

    unquoted = content.replace(b">From", b"From").replace(b"\n", b"\r\n")
    rows = load_data(write(tmp_path / "in", {"a/Inbox": unquoted, "b/old.mbox.gz": gzip.compress(content)}))["train"]
    assert rows["text"][:] == TEXTS * 2 and rows["label"][:] == [0, 0, 0, 1, 1, 1]
    assert rows["id"][2:4] == ["a/Inbox#3", "b/old.mbox.gz#1"]
