"""The server, on loopback, with real clients."""

import http.client
import json
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import numpy as np
import pytest
import uvicorn
from huggingface_hub import InferenceClient
from prometheus_client.parser import text_string_to_metric_families

from graphpool import GraphpoolError, Predictor, serve
from graphpool.serving.app import create_app
from graphpool.serving.settings import ServerSettings
from tests import tiny
from tests.explanations.test_explain import load
from tests.pages.browser import MARKUP, assert_suits_a_phone_and_the_dark, chromium
from tests.processes import GRAPHPOOL, cli_error, environment
from tests.readers.documents import pdf

TEXTS = ["the awful stone", "", "superb " + tiny.filler(40)]
LONG = "blue " * 2000


@contextmanager
def serving(predictor, api_key=None, max_queue=256):
    app = create_app(predictor, ServerSettings(fast=False, max_body_bytes=20_000, max_queue=max_queue, api_key=api_key))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(server.run, [listener])
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=60
            ) as client:
                yield client
        finally:
            server.should_exit = True


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor.from_pretrained(trained)


@pytest.fixture(scope="module")
def client(predictor):
    with serving(predictor) as connected:
        yield connected


def ranked(record):
    best_first = sorted(record["scores"].items(), key=lambda item: -item[1])
    return [{"label": label, "score": pytest.approx(score, abs=1e-5)} for label, score in best_first]


def metric(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_every_path_gives_what_python_gives(client, predictor):
    def post(path, inputs, **others):
        return client.post(path, json={"inputs": inputs, **others}).raise_for_status().json()

    expected = list(map(ranked, predictor.predict(TEXTS)))
    assert post("/predict", TEXTS[0]) == post("/predict", TEXTS[:1]) == expected[0]
    assert post("/predict", [[text] for text in TEXTS]) == post("/", TEXTS) == expected
    raw_scores = [entry["score"] for entry in post("/predict", TEXTS[0], raw_scores=True)]
    assert raw_scores == predictor.logits(TEXTS[0])[0].tolist()
    np.testing.assert_allclose(post("/embed", TEXTS), predictor.embed(TEXTS), atol=1e-5)
    explanation = predictor.explain(TEXTS[2])
    assert post("/explain", TEXTS[2]) == explanation.to_dict() | {"evidence": explanation.quotations(3)}
    assert client.get("/info").json()["labels"] == predictor.labels and client.get("/health").is_success
    answer = InferenceClient(base_url=str(client.base_url)).text_classification(TEXTS[2], top_k=1)
    assert [{"label": one.label, "score": one.score} for one in answer] == expected[2][:1]


def test_pairs_thresholds_and_truncation():
    predictor = Predictor(*load("vispool", problem_type="multi_label_classification"))
    predictor.model.config.label_thresholds = [0, 1, 0]
    with serving(predictor) as client:
        entries = client.post("/predict", json={"inputs": ["blue", "river"]}).json()
        assert {one["label"] for one in entries if one.pop("predicted")} == {"LABEL_0", "LABEL_2"}
        assert entries == ranked(predictor.predict("blue", pairs="river")[0])
        assert client.post("/predict", json={"inputs": [[LONG], ["blue"]]}).headers["x-truncated-texts"] == "1"
        assert client.post("/predict", json={"inputs": LONG, "truncate": False}).status_code == 413


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("{", 422, "Invalid JSON"),
        ("[" * 5000, 422, "Invalid JSON"),
        (b"\xff", 422, "Invalid JSON"),
        ('{"inputs": "\\ud83d"}', 422, "Invalid JSON"),
        ("", 422, "Invalid JSON"),
        ("null", 422, "Send JSON such as"),
        ("{}", 422, "inputs: Field required"),
        ('{"inputs": [1]}', 422, "inputs"),
        ('{"inputs": []}', 422, "inputs"),
        ('{"inputs": ["a", "b"]}', 422, "is a pair"),
        (json.dumps({"inputs": [["a"]] * 1025}), 413, "at most 1,024 texts"),
        ("x" * 20_001, 413, "at most 20,000 bytes"),
        ([b"x" * 15_000] * 2, 413, "at most 20,000 bytes"),
    ],
    ids=range(13),
)
def test_bad_requests(client, body, status, message):
    response = client.post("/predict", content=body)
    assert response.status_code == status and message in response.json()["error"]


@pytest.mark.parametrize("content_type", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_a_body_is_json_whatever_its_content_type(client, predictor, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    response = client.post("/predict", content='{"inputs": "blue"}', headers=headers)
    assert response.json() == ranked(predictor.predict("blue")[0])


def status_without_the_body(client, path, size, key):
    """Announces a body of this size, and waits for the answer without sending any of it."""
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)) as connection:
        connection.request("POST", path, headers={"Content-Length": size, "Authorization": f"Bearer {key}"})
        return connection.getresponse().status


def test_the_key_and_then_the_size_are_checked_before_the_body_is_read(predictor):
    with serving(predictor, api_key="secret") as client:
        for path in ("/", "/predict", "/embed", "/explain", "/document?name=a.txt"):
            assert status_without_the_body(client, path, 100, key="wrong") == 401
            assert status_without_the_body(client, path, 20_001, key="wrong") == 401
            assert status_without_the_body(client, path, 20_001, key="secret") == 413
        assert [client.head(path).status_code for path in ("/", "/health", "/metrics", "/info")] == [200, 200, 200, 401]


def test_a_failure_is_counted_and_its_message_reaches_neither_the_client_nor_the_log(predictor, monkeypatch, caplog):
    def fail(self, texts, **options):
        raise ValueError(texts)

    monkeypatch.setattr(Predictor, "logits", fail)
    with serving(predictor) as client:
        response = client.post("/predict", json={"inputs": "private"})
        assert client.get("/unknown").status_code == 404
        assert client.get("/predict").status_code == 405
        counts = [line for line in client.get("/metrics").text.splitlines() if line.startswith("graphpool_requests_t")]
    assert response.json() == {"error": "The model failed with ValueError.", "error_type": "Backend"}
    assert counts == ['graphpool_requests_total{path="/predict",status="500"} 1.0']
    assert "A request to /predict failed with ValueError." in caplog.text
    assert "private" not in caplog.text


def test_waiting_requests_form_a_batch_a_full_queue_refuses_and_long_work_holds_up_nothing(predictor, monkeypatch):
    gates, logits = {LONG: threading.Event(), "wait": threading.Event()}, Predictor.logits

    def gated(self, texts, **options):
        if texts[0][0] in gates:
            gates[texts[0][0]].wait(60)
        assert ["fail"] not in texts
        return logits(self, texts, **options)

    monkeypatch.setattr(Predictor, "logits", gated)
    with serving(predictor, max_queue=4) as client, ThreadPoolExecutor(8) as pool, ExitStack() as stack:
        for gate in gates.values():
            stack.callback(gate.set)

        def send(text):
            return pool.submit(client.post, "/predict", json={"inputs": text})

        long = send(LONG)
        wait_until(lambda: metric(client, "graphpool_batch_texts_count") == 1)
        assert send("blue").result().is_success and client.get("/health").is_success and not long.done()
        send("wait")
        wait_until(lambda: metric(client, "graphpool_batch_texts_count") == 3)
        waiting = list(map(send, [*TEXTS, "fail"]))
        wait_until(lambda: metric(client, "graphpool_waiting_requests") == 4)
        assert send("blue").result().status_code == 429
        stack.close()
        assert [one.result().json() for one in waiting[:3]] == list(map(ranked, predictor.predict(TEXTS)))
        assert waiting[3].result().status_code == 500 and long.result().is_success
        assert metric(client, "graphpool_batch_texts_count") == 4


def test_the_page_takes_a_key_a_text_and_a_dropped_document(predictor):
    drop = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    with serving(predictor, api_key="secret") as client, chromium() as browser:
        assert client.get("/info").status_code == 401 and client.get("/health").is_success
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(str(client.base_url))
        page.fill("textarea", f"The superb stone. {MARKUP}")
        page.click("button")
        page.get_by_text("Send the API key").wait_for()
        page.fill("[name=key]", "secret")
        page.keyboard.press("Enter")
        assert page.locator("#answer .text").text_content() == f"The superb stone. {MARKUP}"
        assert page.locator("#answer script, img").count() == 0 and page.title() != "ran"
        page.evaluate(drop, ["a.PDF", list(pdf("The table.", "The awful stone."))])
        page.get_by_text("page 2").wait_for()
        assert page.locator("#answer h1").inner_text().startswith("bad (")
        assert_suits_a_phone_and_the_dark(page)
        page.evaluate(drop, ["scan.pdf", list(pdf(None))])
        page.get_by_text("scan.pdf has no text").wait_for()
        assert all(url.startswith(str(client.base_url)) for url in requests)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"top_k": 1}, TypeError, "'top_k'"),
        ({"max_queue": 0}, GraphpoolError, "max_queue= takes a whole number"),
        ({"port": "any"}, GraphpoolError, "Choose another port="),
    ],
)
def test_serve_names_an_option_that_it_cannot_use(predictor, options, error, message):
    with pytest.raises(error, match=message):
        serve(predictor, **{"port": 0, **options})


def test_a_port_in_use(trained):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in cli_error("serve", trained, "--port", taken.getsockname()[1])


@pytest.mark.slow
def test_sigterm_finishes_what_was_accepted_and_no_text_is_logged(trained):
    command = [*GRAPHPOOL, "serve", str(trained), "--port=0"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.fullmatch(r"Serving on (http://127\.0\.0\.1:\d+)\n", process.stderr.readline())[1]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client, ThreadPoolExecutor() as pool:
                pending = pool.submit(client.post, "/predict", json={"inputs": "private " * 30_000})
                wait_until(lambda: metric(client, "graphpool_batch_texts_count"))
                process.send_signal(signal.SIGTERM)
                assert pending.result().is_success
            assert process.wait(60) == 0 and "private" not in process.stderr.read()
        finally:
            process.kill()
