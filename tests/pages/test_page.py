"""The explanation page in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from graphpool import explain
from tests import tiny
from tests.explanations.test_explain import load

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")

MARKUP = (
    "</mark></div><script>document.title='ran'</script>\n<img src=x onerror=\"document.title='ran'\"> &amp; {{ 1 }}"
)


@pytest.fixture
def show(tmp_path):
    """Opens HTML in Chromium, and checks afterwards that it asked for nothing else."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        page, requests = browser.new_page(viewport={"width": 1000, "height": 700}, offline=True), []
        page.on("request", lambda request: requests.append(request.url))

        def opened(html):
            (tmp_path / "page.html").write_text(html, encoding="utf-8")
            page.goto((tmp_path / "page.html").as_uri())
            return page

        yield opened
        browser.close()
    assert requests == [(tmp_path / "page.html").as_uri()]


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


def test_the_strip_jumps_through_a_long_document_and_signs_need_no_colour(show):
    model, tokenizer = load("hipool", chunk_length=64, chunk_overlap=0)
    explanation = explain(model, tiny.filler(30_000), tokenizer=tokenizer)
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
