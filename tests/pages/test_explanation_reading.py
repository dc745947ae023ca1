"""Finding one's way in the explanation page."""

import re
from dataclasses import replace

import pytest

import graphpool
from graphpool.pages.explanation_page import render_page
from tests.pages.samples import ARABIC_AFTER_LATIN, explanation, left_edges


@pytest.mark.parametrize(
    ("sheet", "names"),
    [
        ("text,label\nawful river,good\n,\nawful stone,good\n", ["row 2", "row 4"]),
        ("id,text,label\n0,awful river,good\n,awful stone,good\n", ["id 0", "row 3"]),
    ],
)
def test_the_report_and_the_explanations_call_a_text_the_same(sheet, names, trained, show, tmp_path):
    (tmp_path / "d.csv").write_text(sheet, encoding="utf-8")
    predictor = graphpool.Predictor.from_pretrained(trained)
    predictor.evaluate(tmp_path / "d.csv", html=tmp_path / "r.html")
    predictor.explain(tmp_path / "d.csv", html=tmp_path / "e.html", output=tmp_path / "e.jsonl")
    expected = {(names[0], "awful river"), (names[1], "awful stone")}

    page = show((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert set(zip(*(page.locator(part).all_inner_texts() for part in (".place", ".excerpt")), strict=True)) == expected
    page = show((tmp_path / "e.html").read_text(encoding="utf-8"))
    index = zip(*(page.locator(f"#index {part}").all_text_contents() for part in ("a", ".excerpt")), strict=True)
    assert {entry for entry in index if entry[1]} == expected


def test_a_quotation_leads_to_the_shading_of_its_own_label(show):
    page = show(explanation(["Corn rose.", "Oil fell."], {"corn": [2, -1], "oil": [-1, 2]}).to_html())
    for number in range(4):
        quotation = page.locator(".quotations a").nth(number)
        side = quotation.evaluate("link => link.closest('div').className")
        quotation.click()
        target = page.locator("mark:target")
        assert (target.inner_text(), target.get_attribute("class")) == (quotation.inner_text(), side)
        heading = target.evaluate(
            "mark => mark.closest('.text').parentNode.previousElementSibling.previousElementSibling.innerText"
        )
        assert heading.endswith(["corn", "oil"][number // 2])


def test_the_index_and_the_quotations_are_running_text_and_the_likeliest_label_is_first():
    text = explanation(
        ["Corn\nrose.", "Oil " * 30, "End."], {"oil": [1, 2, 0], "tea": [1, 0, 0], "corn": [2, 1, -0.001]}
    )
    text.prediction["scores"] |= {"oil": 0.95, "tea": 0.6}
    html = render_page([text, text])
    assert f'class="excerpt">Corn rose.{" Oil" * 17}…<' in html and ">Corn rose.</a>" in html and "End.</a>" not in html
    assert re.findall(r"▲ For <bdi>(\w+)", html)[:3] == ["oil", "corn", "tea"]


def test_each_paragraph_has_its_own_direction(show):
    page = show(explanation([ARABIC_AFTER_LATIN], {"a": [1]}).to_html())
    for part in (".text", ".quotation"):
        edges = left_edges(page.locator(part), ["Subject", "order", "بالعالم", "ABC", "مرحبا"])
        assert edges[:2] == sorted(edges[:2]) and edges[2:] == sorted(edges[2:])


def test_back_and_reload_keep_the_place(show):
    def text(lines):
        return explanation([f"Line {n}." for n in range(lines)], {"a": list(range(lines))})

    page = show(render_page([replace(text(3 + n * 7 % 40), name=f"case {n}") for n in range(40)]))

    def wait_until_at_the_top(selector):
        page.wait_for_function(f"Math.abs(document.querySelector('{selector}')?.getBoundingClientRect().top) < 100")

    page.locator("#index a").nth(30).click()
    wait_until_at_the_top("section:target")
    page.locator("section:target .quotations a").first.click()
    wait_until_at_the_top("mark:target")
    page.go_back()
    wait_until_at_the_top("section:target")
    page.reload()
    wait_until_at_the_top("section:target")
    page.locator("section:target a").first.click()
    wait_until_at_the_top("tr:target")
    assert page.locator("tr:target a").inner_text() == "case 30"
