"""What other software expects: Text Embeddings Inference's parameters, and the OpenAPI description."""

from urllib.parse import urljoin

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from hypothesis import given, settings

from graphpool import Predictor
from graphpool.serving.answers import DocumentExplanation, Info
from tests import tiny
from tests.explanations.test_explain import load
from tests.serving.servers import LONG, client_of, nginx, ranked, serving

JSON_ROUTES = ["/", "/predict", "/embed", "/explain"]


def test_a_long_text_is_cut_at_the_end_that_the_request_names():
    predictor = Predictor(*load("vispool"))
    room = predictor.tokenizer.model_max_length - 2
    words = tiny.filler(3 * room).split()
    first, last = " ".join(words[:room]), " ".join(words[-room:])
    cutting = ["/", "/predict", "/explain"]
    with serving(predictor) as client:
        for direction, kept in [("Left", last), (None, first), ("left", last), ("Right", first)]:
            body = {"inputs": " ".join(words), "truncation_direction": direction}
            responses = {path: client.post(path, json=body) for path in cutting}
            (record,) = predictor.predict(kept)
            assert responses["/predict"].json() == responses["/"].json()[0] == ranked(record)
            assert responses["/explain"].json()["scores"] == pytest.approx(record["scores"], abs=1e-5)
            assert {response.headers["x-truncated-texts"] for response in responses.values()} == {"1"}
        assert {client.post(path, json=body | {"truncate": False}).status_code for path in cutting} == {413}
        vectors = client.post("/embed", json=body | {"truncate": False}).json()
    np.testing.assert_allclose(vectors, predictor.embed(" ".join(words)), atol=1e-5)
    assert predictor.predict(first)[0]["scores"] != pytest.approx(predictor.predict(last)[0]["scores"], abs=1e-4)


def test_hipool_refuses_left_only_where_it_would_cut(client):
    assert client.post("/predict", json={"inputs": LONG, "truncation_direction": "Left"}).is_success
    with serving(Predictor(*load("hipool", max_chunks=2))) as limited:
        assert limited.post("/predict", json={"inputs": "blue", "truncation_direction": "Left"}).is_success
        refused = limited.post("/predict", json={"inputs": LONG, "truncation_direction": "Left"})
    assert refused.status_code == 422 and "always keeps the first" in refused.json()["error"]


def test_the_real_client_gets_fewer_dimensions_which_are_then_normalised(client, predictor):
    embed = InferenceClient(f"{client.base_url}/embed").feature_extraction
    vectors = embed("blue river", dimensions=4, normalize=True, truncation_direction="left")
    start = predictor.embed("blue river")[:, :4]
    np.testing.assert_allclose(vectors, start / np.linalg.norm(start), atol=1e-5)


def test_the_root_gives_raw_scores_too(client, predictor):
    (entries,) = client.post("/", json={"inputs": "blue", "raw_scores": True}).json()
    assert [entry["score"] for entry in entries] == sorted(predictor.logits("blue")[0].tolist(), reverse=True)


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        *[(path, {"prompt_name": "query"}, "This model has no prompts") for path in JSON_ROUTES],
        ("/embed", {"dimensions": 10_000}, "Ask for at most that many"),
        ("/embed", {"dimensions": 0}, "dimensions: Input should be greater"),
        ("/embed", {"encoding_format": "base64"}, "encoding_format: Input should be 'float'"),
        ("/predict", {"dimensions": 4}, "send it to /embed"),
        ("/", {"normalize": True}, "send it to /embed"),
        ("/explain", {"raw_scores": True}, "send it to /predict"),
        ("/explain", {"inputs": ["a", "b", "c"]}, "A batch is"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused(client, path, fields, message):
    response = client.post(path, json={"inputs": "blue", **fields})
    assert response.status_code == 422 and message in response.json()["error"]


def test_parameters_that_are_not_set_pass_on_every_route(client):
    unset = dict.fromkeys(["prompt_name", "dimensions", "truncate"]) | {"raw_scores": False, "normalize": False}
    assert all(client.post(path, json={"inputs": "blue", **unset}).is_success for path in JSON_ROUTES)


def test_the_description_has_every_route_and_field(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {*JSON_ROUTES, "/document", "/info", "/health", "/metrics"}
    assert set(paths["/"]) == {"get", "post"} and "security" not in paths["/predict"]["post"]
    assert set(client.get("/info").json()) == set(Info.model_fields)
    document = client.post("/document?name=a.txt&min_accuracy=1", content="The superb stone.").json()
    assert set(document) <= set(DocumentExplanation.model_fields)
    DocumentExplanation.model_validate(document)


@pytest.mark.slow
@pytest.mark.parametrize("behind_nginx", [False, True])
def test_schemathesis_finds_no_answer_that_the_description_lacks(predictor, behind_nginx, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    with serving(predictor, api_key="secret") as client:
        assert client.get("/openapi.json").json()["paths"]["/predict"]["post"]["security"] == [{"ApiKey": []}]
        if not behind_nginx:
            check_description(str(client.base_url), examples=25)
            return
        with nginx(tmp_path, f"location /models/router/ {{ proxy_pass {client.base_url}/; }}") as port:
            check_description(f"http://127.0.0.1:{port}/models/router", examples=5)
            with client_of(port) as outside:
                assert outside.get("/openapi.json").status_code == 404


def check_description(address, examples):
    """Sends each operation good and bad requests, at the address that the description names."""
    # It is slow to import, and only this slow test needs it.
    import schemathesis
    from schemathesis.specs.openapi.checks import negative_data_rejection, positive_data_acceptance

    location = f"{address}/openapi.json"
    schema = schemathesis.openapi.from_url(location)
    # OpenAPI resolves a server's address against the description's own. schemathesis does not.
    base_url = urljoin(location, schema.raw_schema["servers"][0]["url"])
    assert base_url == f"{address}/"
    # Only the model knows its labels, so a body that fits the schema may get 422. And "true" passes for true.
    excluded = [positive_data_acceptance, negative_data_rejection]
    answered = set()

    for result in schema.get_all_operations():
        operation = result.ok()
        bad_requests = operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
        requests = operation.as_strategy() | bad_requests if operation.body else operation.as_strategy()

        @settings(max_examples=examples)
        @given(case=requests)
        def call(case):
            response = case.call_and_validate(
                base_url, headers={"Authorization": "Bearer secret"}, excluded_checks=excluded
            )
            if response.status_code == 200:
                answered.add(case.path)

        call()
    assert answered >= {*JSON_ROUTES, "/info", "/health", "/metrics"}
