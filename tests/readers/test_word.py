"""A Word file gives the text that Word shows, or a note on what is missing."""

import io

import docx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn

from tests.readers.documents import extracted, seen, word

NAMESPACES = nsdecls("w", "m", "r", "a", "c", "dgm", "wp") + (
    ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" xmlns:new="urn:example:new"'
)
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"


@pytest.fixture(scope="module")
def blank():
    """python-docx's own template has hundreds of styles, which take most of the time to read."""
    document = docx.Document()
    document.styles.element.clear()
    document.styles.add_style("Secret", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.hidden = True
    del document.styles.add_style("Untyped", docx.enum.style.WD_STYLE_TYPE.PARAGRAPH).element.attrib[qn("w:type")]
    return saved(document)


def saved(document):
    stream = io.BytesIO()
    document.save(stream)
    return stream.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def with_body(blank, body, part=None):
    """`part` is the kind, the name and the content of a further file, which the body calls "part"."""
    document = docx.Document(io.BytesIO(blank))
    document.element.body[:0] = list(parse_xml(f"<w:body {NAMESPACES}>{body}</w:body>"))
    if part:
        kind, name, content = part
        target = Part(PackURI(f"/word/{name}"), "application/octet-stream", content, document.part.package)
        document.part.rels.add_relationship(RELATIONSHIPS + kind, target, "part")
    return saved(document)


def around(middle):
    return f"<w:p>{run('It is ')}{middle}{run(' paid.')}</w:p>"


NOT = run("not")
FIELD = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
BOX = f"<w:r><w:pict><w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent></w:pict></w:r>"


def forms(newer, older):
    return (
        f'<mc:AlternateContent><mc:Choice Requires="new">{newer}</mc:Choice>'
        f"<mc:Fallback>{older}</mc:Fallback></mc:AlternateContent>"
    )


@pytest.mark.parametrize(
    "middle",
    [
        f'<w:fldSimple w:instr="MERGEFIELD state">{NOT}</w:fldSimple>',
        f"{FIELD('begin')}<w:r><w:instrText>REF a</w:instrText></w:r>{FIELD('separate')}{NOT}{FIELD('end')}",
        f'<w:dir w:val="ltr"><w:bdo w:val="ltr">{NOT}</w:bdo></w:dir>',
        f"<w:r><w:ruby><w:rubyPr/><w:rt>{run('NO')}</w:rt><w:rubyBase>{NOT}</w:rubyBase></w:ruby></w:r>",
        f"<w:sdt><w:sdtContent><w:smartTag><w:customXml>{NOT}</w:customXml></w:smartTag></w:sdtContent></w:sdt>",
        f"<w:del><w:r><w:delText>NO</w:delText></w:r></w:del><w:ins>{NOT}</w:ins>",
        f"<w:moveFrom>{run('NO')}</w:moveFrom><w:moveTo>{NOT}</w:moveTo>",
        run("NO", "<w:vanish/>") + run("not", '<w:vanish w:val="0"/>'),
        run("NO", '<w:rStyle w:val="Secret"/>') + NOT,
        run("n", "<w:b/>") + "<w:r><w:softHyphen/></w:r>" + run("ot"),
        "<w:r>" + forms("<new:symbol/>", "<w:t>not</w:t>") + "</w:r>",
    ],
    ids=range(11),
)
def test_wrapped_text_is_read_and_hidden_text_is_not(middle, blank, tmp_path):
    assert seen(tmp_path, "d.docx", with_body(blank, around(middle))) == "It is not paid."


@pytest.mark.parametrize("mark", ['<w:br w:type="page"/>', '<w:br w:type="column"/>', "<w:cr/>", "<w:ptab/>"])
def test_a_break_divides_words(mark, blank, tmp_path):
    body = f"<w:p><w:r><w:t>one</w:t>{mark}<w:t>two</w:t></w:r></w:p>"
    assert seen(tmp_path, "d.docx", with_body(blank, body)) == "one two"


def test_a_text_box_is_read_once_after_its_paragraph(blank, tmp_path):
    assert seen(tmp_path, "d.docx", with_body(blank, around(forms(BOX, BOX)))) == "It is paid. Boxed"


def test_the_header_and_the_footer_are_read(blank, tmp_path):
    document = docx.Document(io.BytesIO(with_body(blank, around(NOT))))
    document.sections[0].header.paragraphs[0].text = "Reminder"
    document.sections[0].footer.paragraphs[0].text = "The shop"
    assert seen(tmp_path, "d.docx", saved(document)) == "Reminder It is not paid. The shop"


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.html", "<p>Café closed.".encode()), ("a.rtf", rb"{\rtf1 Caf\'e9 closed.}"), ("a.docx", word("Café closed."))],
    ids=["html", "rtf", "docx"],
)
def test_an_embedded_file_is_read_in_its_place(name, content, blank, tmp_path):
    body = f'<w:p>{run("Hello.")}</w:p><w:altChunk r:id="part"/><w:p>{run("Bye.")}</w:p>'
    assert seen(tmp_path, "d.docx", with_body(blank, body, ("aFChunk", name, content))) == "Hello. Café closed. Bye."


def test_a_diagram_is_read(blank, tmp_path):
    steps = "".join(
        f"<dgm:pt><dgm:t><a:p><a:r><a:t>{step}</a:t></a:r></a:p></dgm:t></dgm:pt>" for step in ("Ask", "Wait")
    )
    part = ("diagramData", "data.xml", f"<dgm:dataModel {NAMESPACES}>{steps}</dgm:dataModel>".encode())
    body = around('<w:r><w:drawing><dgm:relIds r:dm="part"/></w:drawing></w:r>')
    assert seen(tmp_path, "d.docx", with_body(blank, body, part)) == "It is paid. Ask Wait"


def symbols(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


def test_an_equation_is_read(blank, tmp_path):
    body = around(f"<m:oMath>{symbols('2x')}{symbols('=8')}</m:oMath>")
    assert seen(tmp_path, "d.docx", with_body(blank, body)) == "It is 2x=8 paid."


@pytest.mark.parametrize(
    ("middle", "text", "note"),
    [
        (
            f"<m:oMath><m:f><m:num>{symbols('a+1')}</m:num><m:den>{symbols('2')}</m:den></m:f></m:oMath>",
            "It is (a+1)/2 paid.",
            "has an equation",
        ),
        ("<w:r><w:drawing><c:chart/></w:drawing></w:r>", "It is paid.", "has a chart"),
        ("<w:r><w:object/></w:r>", "It is paid.", "has an embedded object"),
        ('<w:altChunk r:id="missing"/>', "It is paid.", "has an embedded part"),
        (f"<new:wrapper>{NOT}</new:wrapper>", "It is paid.", "has text in an element 'wrapper'"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_has_a_note(middle, text, note, blank, tmp_path):
    answer = extracted(tmp_path, "d.docx", with_body(blank, around(middle)))
    assert answer["text"] == text and [one[: len(note)] for one in answer["notes"]] == [note]
