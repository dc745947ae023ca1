"""The explanation page in a real browser."""

from dataclasses import replace

import pytest

from graphpool import explain
from graphpool.pages.explanation_page import render_page
from tests import tiny
from tests.explanations.test_explain import load
from tests.explanations.test_sentences import sentences
from tests.pages.browser import MARKUP, assert_suits_a_phone_and_the_dark


@pytest.mark.parametrize("in_notebook", [False, True])
def test_texts_and_label_names_stay_text(kind, in_notebook, show):
    model, tokenizer = load(
        kind, id2label=dict(enumerate([MARKUP, "<b>", "é"])), encoder_changes={"max_position_embeddings": 256}
    )
    tokenizer.model_max_length = 256
    explanation = explain(model, MARKUP, pairs=" café 🎉\n", label=0, tokenizer=tokenizer)
    explanation.name = MARKUP
    # A notebook has no content security policy to fall back on.
    page = show(f"<meta charset=utf-8>{explanation._repr_html_()}" if in_notebook else explanation.to_html())
    assert page.locator(".text").all_text_contents() == [MARKUP, " café 🎉\n"]
    assert sorted(page.locator("th").all_text_contents()) == sorted([MARKUP, "<b>", "é"])
    assert page.locator("script, img, b").count() == 0 and page.title() != "ran"
    assert page.locator("svg path").first.bounding_box()["width"] > 100
    assert_suits_a_phone_and_the_dark(page)


def test_the_strip_jumps_through_a_long_document_and_signs_need_no_colour(show):
    model, tokenizer = load("hipool", chunk_length=64, chunk_overlap=0)
    explanation = explain(model, tiny.filler(30_000), tokenizer=tokenizer, spans="chunks")
    explanation.spans[::3] = [span._replace(score=-span.score) for span in explanation.spans[::3]]
    page = show(explanation.to_html())
    assert page.locator(".text mark").count() == len(explanation.spans) == 484
    assert page.locator("nav a").count() == 484 / 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 1000

    page.locator("nav a").nth(100).click()
    strongest = max(range(400, 404), key=lambda number: abs(explanation.spans[number].score))
    target = page.locator(".text mark").nth(strongest).bounding_box()
    assert 0 <= page.locator("nav").bounding_box()["y"] < target["y"] < 200
    styles = page.locator(".text mark").evaluate_all("marks => marks.map(m => getComputedStyle(m).textDecorationStyle)")
    assert styles == ["dotted" if span.score < 0 else "solid" for span in explanation.spans]
    assert set(styles) == {"dotted", "solid"}


def test_the_answer_leads_and_a_keyboard_follows_a_quotation_into_the_text(show):
    model, tokenizer = load("hipool", chunk_length=64, chunk_overlap=0)
    explanation = explain(model, "\n".join(sentences(80)), tokenizer=tokenizer)
    explanation.spans[:] = [span._replace(score=(-1) ** n * n) for n, span in enumerate(explanation.spans)]
    page = show(explanation.to_html())
    assert page.locator("h1").inner_text() == f"{explanation.label} ({explanation.prediction['score']:.1%})"
    assert page.locator(".quotations a").all_inner_texts() == [sentences(80)[n] for n in (78, 76, 74, 79, 77, 75)]
    tops = [page.locator(part).first.bounding_box()["y"] for part in ("h1", ".quotations", ".text", "svg")]
    assert tops == sorted(tops)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.locator("mark:target").inner_text() == sentences(80)[76]
    assert 0 < page.locator("mark:target").bounding_box()["y"] < 700


def test_many_documents_have_an_index(show):
    model, tokenizer = load("hipool")
    one = explain(model, " ".join(sentences(5)), tokenizer=tokenizer)
    page = show(render_page([replace(one, name=f"<i>{n}") for n in range(500)]))
    row = page.locator("#index tbody tr").nth(400)
    assert row.locator("td").all_inner_texts() == ["<i>400", one.label, f"{one.prediction['score']:.1%}"]
    row.locator("a").click()
    assert page.locator("section:target bdi").first.inner_text() == "<i>400"
    assert abs(page.locator("section:target").bounding_box()["y"]) < 50
    assert_suits_a_phone_and_the_dark(page)
