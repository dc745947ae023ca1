import pickle
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.encoding.backends import int8
from tests import tiny
from tests.processes import cli, json_lines

# With fewer, a blend stays in float32.
ROWS = tiny.labelled_rows(22, words=(2, 40))
TEXTS = [row["text"] for row in tiny.labelled_rows(12, words=(0, 50), seed=1)]


@pytest.fixture(scope="module")
def wide_encoder(tmp_path_factory):
    return tiny.save_encoder(
        tmp_path_factory.mktemp("wide"), hidden_size=256, num_hidden_layers=1, initializer_range=0.02
    )


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_each_family_converts_and_agrees_at_any_length(architecture, cache):
    encoder = tiny.model("vispool", architecture, encoder_changes={"initializer_range": 0.1}).model.encoder
    converted, inputs = int8.Int8Backend().convert(encoder, cache), tiny.batch(0, 9, 41)
    found, expected = (one(**inputs, output_hidden_states=True).hidden_states for one in (converted, encoder))
    real = inputs["attention_mask"].bool()
    assert all(torch.cosine_similarity(a[real], b[real]).min() > 0.99 for a, b in zip(found, expected, strict=True))


def test_it_is_the_default_and_a_score_depends_on_the_text_alone(kind, wide_encoder, cache, tmp_path, caplog):
    caplog.set_level("INFO", "graphpool")
    trained = graphpool.train(ROWS, model=kind, encoder=wide_encoder, output=tmp_path / "model", **tiny.SETTINGS[kind])
    predictor, exact = (Predictor.from_pretrained(tmp_path / "model", backend=name) for name in (None, "torch"))
    scores = predictor.predict_proba(TEXTS)
    assert caplog.text.count("Converting the encoder") == 1
    assert (
        np.abs(scores - exact.predict_proba(TEXTS)).max() > 1e-6
        and np.median(np.abs(scores - exact.predict_proba(TEXTS))) < 0.02
    )
    np.testing.assert_allclose(np.concatenate([trained.predict_proba(text) for text in TEXTS]), scores, atol=1e-5)
    np.testing.assert_allclose(predictor.embed(TEXTS), exact.embed(TEXTS), atol=0.02)
    assert predictor.explain(TEXTS[0]).prediction["score"] == pytest.approx(scores[0].max(), abs=1e-5)

    # Neither more cores, nor a pickle, nor a damaged cache moves a score.
    (path,) = cache.glob("encoders/*")
    path.write_bytes(path.read_bytes()[:5000] + bytes(5000) + path.read_bytes()[10_000:])
    torch.set_num_threads(3)
    try:
        np.testing.assert_allclose(pickle.loads(pickle.dumps(predictor)).predict_proba(TEXTS), scores, atol=1e-5)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


def test_a_first_format_checkpoint_stays_exact_unless_asked(tmp_path):
    model = tiny.save_checkpoint(tmp_path, "hipool", encoder_changes={"hidden_size": 256, "initializer_range": 0.05})
    expected = model(**tiny.tokenizer()("blue river", return_tensors="pt")).logits.softmax(dim=-1).max().item()
    usual, asked = (
        json_lines(cli("predict", tmp_path, "-", *flags, input="blue river").stdout)[0]["score"]
        for flags in ([], ["--backend=int8"])
    )
    assert usual == pytest.approx(expected, abs=1e-7) and 1e-7 < abs(asked - expected) < 0.01


@pytest.mark.parametrize(
    "fault", [("_quantised_graph", lambda _: b"no graph"), ("_LEAST_COSINE", 1.1)], ids=["converts", "agrees"]
)
@pytest.mark.slow
def test_an_encoder_that_fails_runs_in_torch(fault, encoder, monkeypatch, caplog):
    monkeypatch.setattr(int8, *fault)
    asked, exact = (graphpool.train(ROWS, encoder=encoder, backend=name) for name in ("int8", "torch"))
    assert asked.predict(TEXTS) == exact.predict(TEXTS) and caplog.text.count("so it runs in torch") == 1


def test_it_is_refused_where_it_would_be_ignored(encoder):
    with pytest.raises(GraphpoolError, match="int8 is for a blend or a frozen HiPool"):
        graphpool.train(ROWS, encoder=encoder, backend="int8", freeze_encoder=False)


def test_the_few_short_texts_of_a_request_are_shared_among_the_cores(wide_encoder, monkeypatch):
    predictor = graphpool.train(ROWS, model="vispool", encoder=wide_encoder)
    encoder, both_at_work = predictor._runner().model.encoder, threading.Barrier(2, timeout=30)
    session, calls = encoder._session, []

    def run(*arguments):
        calls.append(both_at_work.wait())
        return session.run(*arguments)

    monkeypatch.setattr(encoder, "_session", SimpleNamespace(run=run, get_outputs=session.get_outputs))
    torch.set_num_threads(2)
    try:
        predictor.predict(["the blue river"] * 12)
    finally:
        torch.set_num_threads(1)
    assert sorted(calls) == [0] * 6 + [1] * 6
