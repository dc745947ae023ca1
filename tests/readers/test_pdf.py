"""A PDF gives the words that pdftotext finds, or says why it cannot."""

import subprocess

import pytest

from graphpool import GraphpoolError, load_data
from graphpool.readers.formats.base import UnreadableError
from tests.readers.documents import extracted, pdf, seen, write

HELVETICA = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
# This font numbers its glyphs, and has no table from those numbers to letters.
UNMAPPED = (
    "<</Type/Font/Subtype/Type0/BaseFont/Own/Encoding/Identity-H/DescendantFonts[<</Type/Font/Subtype/CIDFontType2"
    "/BaseFont/Own/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>/DW 500>>]>>"
)
RESOURCES = f"<</Font<</F {HELVETICA}/U {UNMAPPED}>>>>"
LETTER = "We ask you to repair the heating before the winter."


def typed(text, height=700, mode=0):
    return f"BT /F 10 Tf {mode} Tr 50 {height} Td ({text}) Tj ET "


def glyphs(text):
    return f"BT /U 10 Tf 50 600 Td <{''.join(f'{ord(letter) - 29:04x}' for letter in text)}> Tj ET "


def picture(width=600, height=800, bottom=0):
    return f"q {width} 0 0 {height} 0 {bottom} cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID ee> EI Q "


def stream(content, entries=""):
    return f"<<{entries}/Length {len(content)}>>stream\n{content}\nendstream"


def built(*pages, annotation=None, appearance=""):
    """Writes a PDF from each page's operators. The first page has the annotation, whose appearance is object 4."""
    is_form = annotation and "/Widget" in annotation
    form = f"/AcroForm<</Fields[3 0 R]/DR{RESOURCES}/NeedAppearances {str(not appearance).lower()}>>" if is_form else ""
    kids = " ".join(f"{5 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        f"<</Type/Annot/Rect[50 600 450 630]/DA(/F 10 Tf 0 g){annotation or ''}>>",
        stream(appearance, f"/Type/XObject/Subtype/Form/BBox[0 0 400 30]/Resources{RESOURCES}"),
    ]
    for index, content in enumerate(pages):
        annotations = "/Annots[3 0 R]" if annotation and index == 0 else ""
        entries = f"/Parent 2 0 R/MediaBox[0 0 600 800]/Resources{RESOURCES}/Contents {len(objects) + 2} 0 R"
        objects += [f"<</Type/Page{entries}{annotations}>>", stream(content)]
    file = "%PDF-1.7\n"
    offsets = ""
    for number, body in enumerate(objects, start=1):
        offsets += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    table = f"xref\n0 {size}\n0000000000 65535 f \n{offsets}"
    return f"{file}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(file)}\n%%EOF"


@pytest.mark.parametrize(
    ("annotation", "appearance", "answer"),
    [
        (
            "/Subtype/Widget/FT/Tx/T(a)/V(It leaks.)/AP<</N 4 0 R>>",
            typed("It leaks.", 9),
            "It leaks.",
        ),
        ("/Subtype/Widget/FT/Tx/T(a)/V(It leaks.)", "", "It leaks."),
        ("/Subtype/Widget/FT/Ch/Ff 131072/T(a)/Opt[(Fire)(Flood)]/V(Flood)", "", "Flood"),
        ("/Subtype/FreeText/Contents(Urgent)/AP<</N 4 0 R>>", typed("Urgent", 9), "Urgent"),
        ("/Subtype/Widget/F 2/FT/Tx/T(a)/V(Hidden)/AP<</N 4 0 R>>", typed("Hidden", 9), ""),
    ],
    ids=["drawn", "only a value", "a choice", "typed on top", "hidden"],
)
def test_a_filled_form_has_its_answers(annotation, appearance, answer, tmp_path):
    text = seen(tmp_path, "d.pdf", built(typed("Damage:"), annotation=annotation, appearance=appearance))
    peer = subprocess.run(["pdftotext", tmp_path / "d.pdf", "-"], capture_output=True, text=True, check=True)
    assert text.split() == peer.stdout.split() == ["Damage:", *answer.split()]


@pytest.mark.parametrize(("state", "notes"), [("Yes", 1), ("Off", 0)])
def test_a_ticked_box_has_a_note(state, notes, tmp_path):
    box = f"/Subtype/Widget/FT/Btn/T(a)/V/{state}/AS/{state}/AP<</N<</Yes 4 0 R>>>>"
    answer = extracted(tmp_path, "d.pdf", built(typed("Urgent"), annotation=box, appearance="0 0 9 9 re f"))
    assert answer["notes"] == ["has 1 ticked box(es), and its text does not show which they are"] * notes


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        ([picture() + typed("CASE-0042")] * 2, "only a stamp.*ocrmypdf"),
        ([picture(height=400) + picture(height=400, bottom=400) + typed("Page 1 of 1")], "only a stamp"),
        ([glyphs(LETTER)], "no map to letters.*ocrmypdf"),
        ([typed("Page 1") + glyphs(LETTER)], "no map to letters"),
    ],
    ids=["stamps", "strips", "glyphs", "glyphs and a heading"],
)
def test_a_document_whose_words_are_not_its_text_is_refused(pages, cause, tmp_path):
    with pytest.raises(UnreadableError, match=cause):
        extracted(tmp_path, "d.pdf", built(*pages))


@pytest.mark.parametrize(
    "page", [picture() + typed(LETTER, mode=3), picture(100, 100) + typed(LETTER)], ids=["after OCR", "with a logo"]
)
def test_a_picture_beside_the_words_is_no_scan(page, tmp_path):
    assert seen(tmp_path, "d.pdf", built(page)) == LETTER


@pytest.mark.parametrize(
    ("page", "cause"), [(picture() + typed("CASE-0042"), "a picture"), (glyphs("Annex"), "no map to letters")]
)
def test_one_such_page_among_others_has_a_note(page, cause, tmp_path):
    answer = extracted(tmp_path, "d.pdf", built(typed(LETTER), page))
    (note,) = answer["notes"]
    assert answer["text"].startswith(LETTER) and note.startswith("has 1 page(s)") and cause in note


def test_one_unreadable_document_is_refused_with_its_cause(tmp_path):
    with pytest.raises(GraphpoolError, match=r"d\.pdf has no text, as in a scan"):
        load_data(write(tmp_path, {"d.pdf": pdf(None)}) / "d.pdf")
