"""A page gives the text that a browser shows."""

import pytest

from graphpool import load_data
from tests.readers.documents import extracted, seen, write


@pytest.mark.parametrize(
    "hidden",
    [
        "<div hidden>NO</div>",
        '<span style="DISPLAY : none !important">NO <b>NO</b></span>',
        '<p style="visibility:hidden">NO <b>NO</b> NO</p>',
        '<p style="font-size:0px">NO</p>',
        '<p style="opacity:0">NO</p>',
        '<div style="max-height:0;overflow:hidden">NO</div>',
        '<div style="position:absolute;left:-9999px">NO</div>',
        '<span style="position:absolute;clip:rect(0, 0, 0, 0)">NO</span>',
        '<style>div > .a, #b {display: none}</style><div><i class="x a">NO</i></div><i id="b">NO</i>',
        '<style>b:not(.absent), .md\\:off {display: none}</style><b>NO</b><i class="md:off">NO</i>',
        "<style>@media screen {aside {display: none}}</style><aside>NO</aside>",
        '<input type="hidden" value="NO"><dialog>NO</dialog><template>NO</template><!-- NO -->',
    ],
)
def test_hidden_text_is_not_read(hidden, tmp_path):
    assert seen(tmp_path, "d.html", f"<div>The lamp {hidden} flickers.</div>") == "The lamp flickers."


@pytest.mark.parametrize(
    "html",
    [
        '<p style="visibility:hidden">NO<b style="visibility:visible">Shown</b></p>',
        '<td style="font-size:0"><div style="font-size:14px">Shown</div></td>',
        '<style>p {display: none} p.on {display: block}</style><p class="on">Shown</p>',
        "<style>@media print {p {display: none}} p::after, p:hover {display: none}</style><p>Shown</p>",
        '<body style="display:none"><p aria-hidden="true">Shown</p>',
    ],
)
def test_text_that_only_seems_hidden_is_read(html, tmp_path):
    assert seen(tmp_path, "d.html", html) == "Shown"


@pytest.mark.parametrize(
    ("html", "lines"),
    [
        ("<details><summary>Terms</summary>Ten days</details>", ["Terms", "Ten days"]),
        ("above<hr>below", ["above", "below"]),
        ("<figure>Photo<figcaption>A lamp</figcaption></figure><address>Oslo</address>", ["Photo", "A lamp", "Oslo"]),
        ('<div style="display:flex"><span>left</span><span>right</span></div>', ["left", "right"]),
        ("<span>re</span><span>fun</span><b>d</b> de&shy;ni<wbr>ed", ["refund denied"]),
        ("<html><body>first</body></html><html><body><p>second</p></body></html>third", ["first", "second", "third"]),
        ("<ruby>小包<rp>(</rp><rt>こづつみ</rt><rp>)</rp></ruby>です", ["小包です"]),
        ('Name:<input value="Ada"><select><option>no<option selected>yes</select>', ["Name: Ada", "yes"]),
    ],
)
def test_words_are_joined_and_divided_as_on_the_screen(html, lines, tmp_path):
    assert list(filter(None, extracted(tmp_path, "d.html", html)["text"].splitlines())) == lines


@pytest.mark.parametrize(("name", "encoding"), [("export.doc", "utf-8"), ("export.doc", "utf-16"), ("saved", "utf-8")])
def test_a_page_is_known_by_its_start(name, encoding, tmp_path):
    html = '<html xmlns:w="urn:schemas-microsoft-com:office:word"><xml><w:View>Print</w:View></xml><p>It is late.'
    assert seen(tmp_path, name, html.encode(encoding)) == "It is late."


def test_a_text_file_with_markup_stays_text(tmp_path):
    write(tmp_path, {"d.txt": "<p>one</p>", "lines": "<p>one</p>\n<p>two</p>"})
    assert load_data(tmp_path / "d.txt")["train"]["text"][:] == ["<p>one</p>"]
    assert load_data(tmp_path / "lines", plain_text="lines")["train"]["text"][:] == ["<p>one</p>", "<p>two</p>"]
