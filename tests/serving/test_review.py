"""The server's promises, on loopback, against what `Predictor.predict` gives."""

import logging
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from huggingface_hub import InferenceClient

import graphpool
from graphpool import GraphpoolError, Predictor, serve
from tests import tiny
from tests.explanations.test_explain import load
from tests.processes import cli, cli_error
from tests.serving.servers import metric, ranked, serving, started, wait_until

TEXTS = ["the awful stone", "", "superb " + tiny.filler(20), "blue river", "zzz qqq 12345"]
MARKS = ("review", "novelty")


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "router"
    Predictor.from_pretrained(trained).calibrate(tiny.labelled_rows(150, words=(2, 30)), output=folder)
    return folder


@pytest.fixture(scope="module")
def predictor(folder):
    return Predictor.from_pretrained(folder)


def marks(record):
    return {name: pytest.approx(record[name], abs=1e-3) for name in MARKS}


def marked(record):
    return [entry | marks(record) for entry in ranked(record)]


@pytest.mark.parametrize(
    ("options", "query"),
    [
        ({"min_accuracy": 0.6}, "min_accuracy=0.6"),
        ({"min_recall": {"bad": 0.6, "good": 0.5}}, "min_recall=bad=0.6&min_recall=good%3D0.5"),
        ({"max_novelty": 0.5}, "max_novelty=0.5"),
    ],
)
def test_each_route_takes_an_option_in_each_place(client, predictor, options, query):
    records = predictor.predict(TEXTS, **options)
    assert {record["review"] for record in records} == {True, False}
    batch = [[text] for text in TEXTS]
    for address, fields in [("", options), ("", {"parameters": options}), (f"?{query}", {})]:
        for path, inputs in [("/predict", batch), ("/", TEXTS)]:
            assert client.post(path + address, json={"inputs": inputs, **fields}).json() == list(map(marked, records))
        explained = client.post("/explain" + address, json={"inputs": batch, **fields}).json()
        assert [{name: one[name] for name in MARKS} for one in explained] == list(map(marks, records))
        refused = client.post("/embed" + address, json={"inputs": "blue", **fields})
        assert refused.status_code == 422 and f"Leave {next(iter(options))} out" in refused.json()["error"]

    document = client.post(f"/document?name=a.txt&{query}", content=TEXTS[2]).json()
    assert {name: document[name] for name in MARKS} == marks(records[2])
    (best,) = InferenceClient(f"{client.base_url}/?{query}").text_classification(TEXTS[0], top_k=1)
    assert {name: getattr(best, name) for name in ("label", "score", *MARKS)} == marked(records[0])[0]


def test_raw_scores_keep_their_marks(client, predictor):
    entries = client.post("/predict", json={"inputs": "", "raw_scores": True, "max_novelty": 0.9}).json()
    assert [entry["score"] for entry in entries] == sorted(predictor.logits([""])[0].tolist(), reverse=True)
    assert all(entry["review"] for entry in entries)


@pytest.mark.parametrize("problem_type", ["multi_label_classification", "regression"])
def test_marks_change_nothing_else_in_an_answer(encoder, problem_type):
    labels = [["a"], ["b"], ["a", "b"]] if problem_type.startswith("multi") else [0.5, 1.25, 3.5]
    rows = [{"text": row["text"], "label": labels[n % 3]} for n, row in enumerate(tiny.labelled_rows(60))]
    predictor = graphpool.train(rows, encoder=encoder, model="vispool", recipe="fast", problem_type=problem_type)
    with serving(predictor) as client:
        plain = client.post("/predict", json={"inputs": "blue"}).json()
        reviewed = client.post("/predict", json={"inputs": "blue", "max_novelty": 0.5}).json()
        response = client.post("/predict", json={"inputs": "blue", "min_accuracy": 0.5})
    record = predictor.predict("blue", max_novelty=0.5)[0]
    assert reviewed == [entry | {"score": pytest.approx(entry["score"], abs=1e-5)} | marks(record) for entry in plain]
    assert ("regression model has no labels" in response.text) == (problem_type == "regression")


@pytest.mark.parametrize(
    ("query", "fields", "message"),
    [
        ("", {"min_accuracy": 95}, "Give the accuracy as a share"),
        ("", {"min_accuracy": True}, "Give the accuracy as a share"),
        ("", {"parameters": {"max_novelty": "high"}}, "Give the novelty as a share"),
        ("", {"min_recall": 0.9}, "Give a label and its recall"),
        ("", {"min_recall": {"urgent": 0.9}}, "'urgent', which is not a label"),
        ("", {"inputs": [{"text": "blue", "min_accuracy": 0.9}]}, "min_accuracy applies to a whole request"),
        ("min_accuracy=0.8", {"min_accuracy": 0.9}, "min_accuracy twice"),
        ("min_accuracy=", {}, "min_accuracy takes a share"),
        ("max_novelty=nan", {}, "Give the novelty as a share"),
        ("min_recall=0.9", {}, "LABEL=SHARE"),
    ],
)
def test_a_bad_option_is_refused(client, query, fields, message):
    response = client.post(f"/?{query}", json={"inputs": "blue", **fields})
    assert response.status_code == 422 and message in response.json()["error"]


def test_a_promise_without_support_is_refused_by_a_request_and_before_listening(folder):
    changed = Predictor.from_pretrained(folder)
    with torch.no_grad():
        next(changed.model.parameters()).add_(0.1)
    for predictor, message in [(changed, "trained further"), (Predictor(*load("vispool")), "this model has none")]:
        with pytest.raises(GraphpoolError, match=message):
            serve(predictor, port=0, max_novelty=0.9)
        with serving(predictor) as client:
            for path in ("/predict", "/explain", "/document"):
                response = client.post(f"{path}?name=a.txt&min_accuracy=0.9", json={"inputs": "blue"})
                assert response.status_code == 422 and message in response.json()["error"]
    assert "--min-recall names 'urgent'" in cli_error("serve", folder, "--port=0", "--min-recall=urgent=0.9")


def test_only_requests_with_equal_options_share_a_batch(predictor, monkeypatch):
    gate = threading.Event()
    logits = Predictor.logits
    monkeypatch.setattr(Predictor, "logits", lambda *given, **options: gate.wait(60) and logits(*given, **options))
    asked = [{"max_novelty": 1}, {"max_novelty": 1}, {"max_novelty": 0.001}, {}]
    with serving(predictor) as client, ThreadPoolExecutor(5) as pool:
        pool.submit(client.post, "/predict", json={"inputs": "blue"})
        wait_until(lambda: metric(client, "graphpool_batch_texts_count") == 1)
        waiting = []
        for options in asked:
            waiting.append(pool.submit(client.post, "/predict", json={"inputs": TEXTS[4], **options}))
            wait_until(lambda: metric(client, "graphpool_waiting_requests") == len(waiting))
        gate.set()
        assert [one.result().json()[0].get("review") for one in waiting] == [False, False, True, None]
        assert metric(client, "graphpool_batch_texts_count") == 4


def test_the_command_sets_defaults_that_a_request_may_replace(folder, predictor):
    with started(lambda: cli("serve", folder, "--port=0", "--min-recall=bad=1", "--max-novelty=0.5")) as client:
        best, second = client.post("/predict", json={"inputs": TEXTS[0], "min_recall": None}).json()
        assert best["review"] and second["review"]
        assert "A recall of 1 for 'bad' cannot be reached" in best["review_notice"]
        answers = client.post("/", json={"inputs": TEXTS, "min_recall": {}}).json()
        assert answers == list(map(marked, predictor.predict(TEXTS, max_novelty=0.5)))
        assert client.post("/embed", json={"inputs": "blue"}).is_success
        assert "as in min_accuracy=0.95" in client.post("/", json={"inputs": "a", "min_accuracy": 2}).json()["error"]
        info = client.get("/info")
    assert str(folder.parent) not in info.text
    expected = {"name": "router", "checksum": predictor.checksum, "min_recall": {"bad": 1}, "max_novelty": 0.5}
    assert {name: info.json()[name] for name in expected} == expected


def test_the_name_is_a_hub_id_or_the_last_part_of_a_path(folder, predictor, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "private" / "tickets")
    monkeypatch.chdir(tmp_path)
    for model, name, expected in [
        ("private/tickets", None, "tickets"),
        (predictor, None, "router"),
        (predictor, "acme/tickets", "acme/tickets"),
        (predictor, ".", tmp_path.name),
    ]:
        with started(lambda model=model, name=name: serve(model, port=0, name=name)) as client:
            assert client.get("/info").json()["name"] == expected


def test_the_log_says_a_notice_once_stays_bounded_and_still_warns_of_moved_data(folder, caplog, monkeypatch):
    monkeypatch.setattr("graphpool.serving.reviewing._MOST_NOTICES", 3)
    monkeypatch.setattr("graphpool.jobs.promises._MOST_REMEMBERED_NOTICES", 5)
    caplog.set_level(logging.INFO, "graphpool")
    predictor = Predictor.from_pretrained(folder)
    with started(lambda: serve(predictor, port=0, min_accuracy=0.6)) as client:
        for _ in range(3):
            client.post("/", json={"inputs": "blue"}).raise_for_status()
        assert caplog.text.count("are marked for review") == 1
        for step in range(10):
            answer = client.post("/predict", json={"inputs": "blue", "min_accuracy": 1 - step / 10_000}).json()
            assert "cannot be reached" in answer[0]["review_notice"]
        assert caplog.text.count("An accuracy of") == 3 and caplog.text.count("no more of their thresholds") == 1
        assert len(predictor._reviewer._said) <= 5

        # An empty text has a novelty of 1. No one of these requests has enough texts to tell that the data has moved.
        assert "has moved" not in caplog.text
        for _ in range(10):
            client.post("/", json={"inputs": [""] * 9}).raise_for_status()
        assert caplog.text.count("The data has moved") == 1
        client.post("/", json={"inputs": [""] * 100}).raise_for_status()
        assert caplog.text.count("The data has moved") == 1
