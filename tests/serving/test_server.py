"""The server, on loopback, with real clients."""

import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
from huggingface_hub import InferenceClient

from graphpool import GraphpoolError, Predictor, serve
from tests import tiny
from tests.explanations.test_explain import load
from tests.processes import cli_error
from tests.readers.documents import pdf
from tests.serving.servers import LONG, metric, ranked, serving, wait_until

TEXTS = ["the awful stone", "", "superb " + tiny.filler(40)]


@pytest.fixture(scope="module")
def client_with_key(predictor):
    with serving(predictor, api_key="schlüssel\n") as connected:
        yield connected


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
        assert client.post("/explain", json={"inputs": ["blue", "river"], "spans": "words"}).json()["spans"]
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
        ('{"inputs": ["a", "b", "c"]}', 422, 'A batch is [["a"], ["b"], ["c"]]'),
        (json.dumps({"inputs": [["a"]] * 1025}), 413, "at most 1,024 texts"),
        ("x" * 20_001, 413, "at most 20,000 bytes"),
        ([b"x" * 15_000] * 2, 413, "at most 20,000 bytes"),
    ],
    ids=range(14),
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
        for path in ("/", "/predict", "/embed", "/explain", "/document?name=a.txt", "/page/text", "/page/document"):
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


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("Bearer schlüssel".encode(), None),
        ("Bearer schlüssel".encode("latin-1"), None),
        ("bearer  schlüssel".encode(), None),
        (b"Bearer schlussel", "The API key is wrong"),
        (b"Bearer", "The API key is missing"),
        ("Basic schlüssel".encode(), "The API key is missing"),
    ],
)
def test_a_key_is_right_wrong_or_missing(client_with_key, header, message):
    response = client_with_key.get("/info", headers={"Authorization": header})
    assert response.is_success if message is None else message in response.json()["error"]


def test_the_model_is_described_only_to_those_who_have_the_key(client_with_key, predictor):
    assert predictor.checksum not in client_with_key.get("/").text + client_with_key.get("/openapi.json").text
    assert client_with_key.get("/page/model").status_code == 401


def test_a_document_has_the_notes_of_predict_under_its_own_name(client, predictor, tmp_path):
    file = tmp_path / "mostly scans.pdf"
    file.write_bytes(pdf("The superb cover.", *[None] * 9))
    (record,) = predictor.predict([file])
    answer = client.post("/document", params={"name": file.name}, content=file.read_bytes()).json()
    assert answer["notes"] == [note.replace(str(file), file.name) for note in record["notes"]]
    assert answer["scores"] == pytest.approx(record["scores"], abs=1e-5) and answer["evidence"][0]["page"] == 1
    assert client.post("/document?name=a.txt", content="The stone.").json()["notes"] == []
    assert client.post("/document?name=a.txt", content=" \n").json()["notes"] == ["a.txt has no text."]


def test_a_document_may_name_its_encoding_and_must_name_its_kind(client):
    answer = client.post("/document?name=a.txt&encoding=utf-16-le", content="superb".encode("utf-16-le")).json()
    assert answer["spans"][0]["end"] == len("superb")
    assert ".pdf" in client.post("/document?name=a.exe", content="blue").json()["error"]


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
