"""The server's page, in real browsers."""

import pytest

import graphpool
from graphpool import Predictor
from graphpool.readers.formats import DOCUMENT_EXTENSIONS
from tests import tiny
from tests.explanations.test_explain import load
from tests.pages.browser import MARKUP, assert_suits_a_phone_and_the_dark
from tests.readers.documents import pdf
from tests.serving.servers import Gate, metric, nginx, serving, wait_until

DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of Object.entries(files)) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
# WCAG's formula, for each text and each field's border against the nearest background, and the size of each control.
WEAKEST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(one => one / 255)
        .map(one => one <= 0.04045 ? one / 12.92 : ((one + 0.055) / 1.055) ** 2.4)
        .reduce((sum, one, channel) => sum + one * [0.2126, 0.7152, 0.0722][channel], 0.05);
    const ground = one => getComputedStyle(one).backgroundColor.startsWith("rgba")
        ? ground(one.parentElement) : getComputedStyle(one).backgroundColor;
    const contrast = property => one => {
        const lights = [light(getComputedStyle(one)[property]), light(ground(one))];
        return Math.max(...lights) / Math.min(...lights);
    };
    const least = (selector, measure) =>
        Math.min(...[...document.querySelectorAll(selector)].filter(one => one.checkVisibility()).map(measure));
    return {
        text: least("form :not([type=radio]), .remarks *", contrast("color")),
        border: least("textarea, [type=password]", contrast("borderTopColor")),
        size: least("button, input, summary", one => Math.min(one.offsetWidth, one.offsetHeight)),
    };
}"""


def drop(page, files):
    page.evaluate(DROP, {name: list(content) for name, content in files.items()})


def classify(page, text):
    page.locator("[name=text]").fill(text)
    page.locator("#classify").click()


def answer(page):
    return page.locator("#answer h1").inner_text()


def problem(page):
    return page.locator("#problem:not(:empty)").inner_text()


def heading(record):
    return f"{record['label']} ({record['score']:.1%})"


def test_a_text_and_a_document_are_one_choice(page, client, predictor, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(str(client.base_url))
    assert set(page.locator("#chooser").get_attribute("accept").split(",")) == DOCUMENT_EXTENSIONS
    classify(page, " \u200b\n")
    assert problem(page) == "Enter a text first."
    classify(page, f"The superb stone. {MARKUP}")
    assert page.locator("#answer .text").text_content() == f"The superb stone. {MARKUP}"
    assert page.locator("#answer script, img").count() == 0 and page.title() != "ran"

    page.locator("[value=document]").click()
    assert not page.locator("[name=text]").is_visible() and page.locator("#answer *").count() == 0
    page.locator("#classify").click()
    assert problem(page) == "Choose a document first."
    file = tmp_path / "a&b.txt"
    for text in ("The superb stone.", "The awful stone."):
        file.write_text(text, encoding="utf-8")
        page.locator("#chooser").set_input_files(file)
        page.locator("#answer .text").get_by_text(text).wait_for()
    page.locator("#classify").click()
    assert answer(page) == heading(predictor.predict("The awful stone.")[0])
    assert page.locator("#chosen").inner_text() == file.name and file.name in page.locator("#answer").inner_text()

    file.unlink()
    page.locator("#classify").click()
    assert "a&b.txt cannot be read" in problem(page)
    drop(page, {"a.txt": b"a", "b.txt": b"b", "c.txt": b"c"})
    assert "You dropped 3 files, and none was classified" in problem(page)
    assert all(url.startswith(str(client.base_url)) for url in requests)


def test_the_notes_of_a_reader_come_first_are_announced_and_speak_to_a_person(page, client):
    page.goto(str(client.base_url))
    content = pdf("The awful cover.", *[None] * 9)
    drop(page, {"<b>.PDF": content})
    assert answer(page).startswith("bad (") and page.locator("#answer b").count() == 0
    note = page.locator(".remarks .warning").first
    assert "<b>.PDF has" in note.inner_text()
    assert note.bounding_box()["y"] < page.locator("#answer h1").bounding_box()["y"]
    assert page.locator("[role=status]").text_content().startswith(f"Answer: {answer(page)}. {note.inner_text()}")

    drop(page, {"old.txt": "Le café près de la rivière était déjà fermé.".encode("cp1252")})
    assert "not UTF-8" in page.locator(".remarks").inner_text() and "encoding=" not in page.locator("main").inner_text()
    drop(page, {"zeros.txt": bytes(100)})
    assert "zeros.txt" in problem(page) and "UTF-8" in problem(page) and "=" not in problem(page)
    drop(page, {"empty.txt": b" "})
    assert problem(page) == "empty.txt has no text. Choose another document."
    drop(page, {"large.txt": bytes(20_001)})
    assert "large.txt has 20,001 bytes, and the server takes at most 20,000" in problem(page)


def test_the_key_is_judged_beside_its_field_and_the_page_meets_wcag(page, predictor):
    with serving(predictor, api_key="schlüssel-鍵", model_name="<i>router") as client:
        page.goto(str(client.base_url))
        classify(page, "superb")
        assert page.locator("#key-problem:not(:empty)").inner_text() == "The key is missing. Enter it here."
        page.locator("#key").fill("wrong")
        page.keyboard.press("Enter")
        assert page.locator("#key-problem:not(:empty)").inner_text() == "This key is wrong."
        assert page.locator("#key").get_attribute("aria-invalid") == "true"
        assert page.locator("#model").inner_text() == ""
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            weakest = page.evaluate(WEAKEST)
            assert weakest["text"] >= 4.5 and weakest["border"] >= 3 and weakest["size"] >= 24

        page.locator("#key").fill("schlüssel-鍵")
        page.keyboard.press("Enter")
        assert answer(page).startswith("good (") and page.locator("#key-problem").inner_text() == ""
        assert page.locator("#model strong").inner_text() == "<i>router"
        assert "one of these labels: bad, good" in page.locator("#model").inner_text()
        assert_suits_a_phone_and_the_dark(page)


def test_cancel_and_a_newer_request_drop_the_work_and_leave_no_message(page, client, predictor):
    left_before = metric(client, "graphpool_requests_total", status="499")
    page.goto(str(client.base_url))
    with Gate(predictor.model) as gate:
        classify(page, "awful")
        wait_until(lambda: gate.entered)
        page.locator("#cancel").click()
        assert page.locator("#status").inner_text() == "Cancelled." and not page.locator("#cancel").is_visible()
        assert page.evaluate("document.activeElement.id") == "classify"
        wait_until(lambda: metric(client, "graphpool_requests_total", status="499") == left_before + 1)
        classify(page, "awful again")
        wait_until(lambda: metric(client, "graphpool_waiting_requests"))
        classify(page, "superb")
        wait_until(lambda: metric(client, "graphpool_requests_total", status="499") == left_before + 2)
        assert page.locator("#status").inner_text() == "Working…"
    assert answer(page).startswith("good (") and page.locator("#problem").inner_text() == ""


def test_thresholds_novelty_and_review_are_shown(page, client, predictor):
    page.goto(str(client.base_url))
    for text in ("the awful stone", "?!"):
        classify(page, text)
        (record,) = predictor.predict(text, max_novelty=0.95)
        remarks = page.locator(".remarks").inner_text()
        assert f"Novelty {record['novelty']:.3f}" in remarks and ("Marked for review" in remarks) == record["review"]
        assert ("Not marked for review, judged by its novelty alone" in remarks) != record["review"]
    assert record["review"]
    page.goto(f"{client.base_url}/?min_accuracy=1")
    classify(page, "the awful stone")
    assert "cannot be reached" in page.locator(".remarks .warning").inner_text()

    multi_label = Predictor(*load("vispool", problem_type="multi_label_classification"))
    multi_label.model.config.label_thresholds = [0.125, 0.99, 0.2]
    with serving(multi_label) as other:
        page.goto(str(other.base_url))
        assert "LABEL_0 (from 12.5%), LABEL_1 (from 99.0%)" in page.locator("#model").inner_text()
        text = tiny.filler(100)
        classify(page, text)
        remarks = page.locator(".remarks").inner_text()
    assert f"LABEL_1 has {multi_label.predict(text)[0]['scores']['LABEL_1']:.1%} and needs 99.0%" in remarks
    assert "too long for the model" in remarks and "review" not in remarks


@pytest.fixture(scope="module")
def blend(encoder):
    return graphpool.train(tiny.labelled_rows(80, words=(2, 8)), encoder=encoder, model="vispool")


def test_a_fast_server_answers_as_its_api_does_and_explains_on_request(page, blend):
    texts = [row["text"] for row in tiny.labelled_rows(20, words=(2, 8))]
    text, record = next(
        pair for pair in zip(texts, blend.predict(texts, fast=True), strict=True) if pair[1]["path"] == "fast"
    )
    with serving(blend, fast=True) as client:
        page.goto(str(client.base_url))
        with Gate(blend.model) as gate:
            gate.open()
            classify(page, text)
            assert answer(page) == heading(record) and gate.passed == 0
        assert "quick answer" in page.locator("#answer").inner_text()
        page.locator("#explain").click()
        assert page.locator("#answer .text").text_content() == text and answer(page) == heading(blend.predict(text)[0])


def test_a_model_of_pairs_needs_both_texts_and_takes_no_document(page, encoder):
    rows = [{"text": row["text"], "text_pair": "blue", "label": n / 7} for n, row in enumerate(tiny.labelled_rows(20))]
    predictor = graphpool.train(rows, encoder=encoder, model="vispool", recipe="fast")
    with serving(predictor) as client:
        page.goto(str(client.base_url))
        classify(page, "superb")
        assert problem(page) == "Enter both texts first." and not page.locator("fieldset").is_visible()
        page.locator("[name=pair]").fill("river")
        page.locator("#classify").click()
        expected = predictor.predict("superb", pairs="river")[0]["score"]
        assert float(answer(page).removeprefix("Prediction: ")) == pytest.approx(expected, rel=1e-3)
        drop(page, {"a.txt": b"blue"})
        assert "reads pairs" in problem(page)


@pytest.mark.slow
def test_behind_nginx_the_page_works_and_says_who_failed(page, client, tmp_path):
    failures = {
        "502": "A proxy or a sign-in page answered in place of the server (status 502)",
        "200 '<h1>Sign in</h1>'": "A proxy or a sign-in page answered in place of the server (status 200)",
        "504": "gave up waiting",
        "444": "The server cannot be reached",
    }
    forward = f"proxy_pass {client.base_url}/; client_max_body_size 1k;"
    locations = f"location /models/router/ {{ {forward} }}"
    for number, reply in enumerate(failures):
        locations += f"location /{number}/ {{ {forward} }} location /{number}/page/ {{ return {reply}; }}"
    with nginx(tmp_path, locations) as port:
        page.goto(f"http://127.0.0.1:{port}/models/router")
        classify(page, "superb")
        assert answer(page).startswith("good (")
        drop(page, {"a.txt": b"blue " * 1000})
        assert "too large for the proxy" in problem(page)
        for number, message in enumerate(failures.values()):
            page.goto(f"http://127.0.0.1:{port}/{number}/")
            classify(page, "superb")
            assert message in problem(page)
