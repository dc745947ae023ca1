"""Checkpoints in sentence-transformers, on Inference Endpoints, and through their card's snippet."""

import json
import re
import runpy

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import graphpool
from tests import tiny
from tests.processes import WITHOUT_GRAPHPOOL, run_python

TEXTS = [tiny.filler(words, words) for words in (3, 150, 0, 40)]
# What the toolkit of Inference Endpoints does with a repository.
ENDPOINT = f"""{WITHOUT_GRAPHPOOL}
import importlib.util, json
spec = importlib.util.spec_from_file_location("handler.EndpointHandler", sys.argv[1] + "/handler.py")
sys.path.insert(0, sys.argv[1])
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
handler = module.EndpointHandler(sys.argv[1])
print(json.dumps([handler(request) for request in json.loads(sys.argv[2])]))
"""


@pytest.mark.parametrize("kind", ["hipool", "hipool blend"])
def test_sentence_transformers_gives_the_vector_of_embed_in_any_batch(kind, tmp_path):
    tiny.save_checkpoint(tmp_path / "model", kind)
    expected = graphpool.Predictor.from_pretrained(tmp_path / "model").embed(TEXTS)
    SentenceTransformer(str(tmp_path / "model")).save_pretrained(str(tmp_path / "copy"), create_model_card=False)
    for name, size in (("model", 1), ("model", 4), ("copy", 4)):
        np.testing.assert_allclose(
            SentenceTransformer(str(tmp_path / name)).encode(TEXTS, batch_size=size), expected, atol=1e-5
        )


@pytest.fixture
def multi_label(encoder, tmp_path):
    rows = [row | {"label": [row["label"], "odd"][: 1 + (n % 3 == 0)]} for n, row in enumerate(tiny.labelled_rows(30))]
    predictor = graphpool.train(rows, encoder=encoder, model="hipool", chunk_length=12)
    predictor.model.config.label_thresholds = [0.9, 0.1, 0.01]
    predictor.save_pretrained(tmp_path / "model")
    return predictor


def test_the_cards_snippet_gives_the_decisions_of_predict(multi_label, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "model")
    snippets = "".join(
        re.findall(r"```python\n(.*?)```", (tmp_path / "model" / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    )
    printed = []
    for text in TEXTS[:2]:
        exec(
            snippets.replace("A text to classify.", text).replace(", trust_remote_code=True", ""),
            {"print": printed.append},
        )
    assert list(map(sorted, printed[::2])) == [one["labels"] for one in multi_label.predict(TEXTS[:2])]
    assert "odd" in printed[0] and printed[1] == multi_label.predict(TEXTS[:1], evidence=2)


@pytest.mark.slow
def test_the_handler_answers_without_graphpool(multi_label, tmp_path):
    requests = [{"inputs": TEXTS}, {"inputs": TEXTS[1], "parameters": {"top_k": 1}}]
    done = run_python(ENDPOINT, tmp_path / "model", json.dumps(requests), env={"HF_MODULES_CACHE": str(tmp_path)})
    batch, one = json.loads(done.stdout)
    for entries, record in zip(batch, multi_label.predict(TEXTS), strict=True):
        assert {entry["label"]: entry["score"] for entry in entries} == pytest.approx(record["scores"], abs=1e-5)
        assert sorted(entry["label"] for entry in entries if entry["predicted"]) == record["labels"]
    assert one == [batch[1][:1]] and "transformers>=5" in (tmp_path / "model" / "requirements.txt").read_text()


def test_the_handler_refuses_a_promise(multi_label, tmp_path):
    handler = runpy.run_path(str(tmp_path / "model" / "handler.py"))["EndpointHandler"](tmp_path / "model")
    with pytest.raises(ValueError, match="min_accuracy needs graphpool serve"):
        handler({"inputs": "awful", "parameters": {"min_accuracy": 0.9}})


def test_a_users_own_requirements_are_never_replaced(encoder, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    tiny.save_checkpoint(tmp_path, "vispool")
    with pytest.raises(graphpool.GraphpoolError, match=r"clash with its own: requirements\.txt\."):
        graphpool.train(tiny.labelled_rows(10), encoder=encoder, output=tmp_path, overwrite=True)
    assert (tmp_path / "requirements.txt").read_text() == "mine"
