import pickle
import threading
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.encoding.backends import int8
from graphpool.onnx import packing
from graphpool.onnx.graphs import open_session, quantize, trace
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

    inputs = short_sequences()
    together = torch.stack(converted(**inputs, output_hidden_states=True).hidden_states)
    assert torch.equal(together, alone(converted, inputs))


def alone(converted, inputs):
    """Returns the layers [layers, batch, length, dim] that each sequence gets in a batch of its own."""
    batches = [{name: x[[row]] for name, x in inputs.items()} for row in range(len(inputs["input_ids"]))]
    return torch.cat([torch.stack(converted(**one, output_hidden_states=True).hidden_states) for one in batches], dim=1)


def one_scale_for_all(graph):
    model = onnx.load_from_string(graph)
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "sequences"
    return model.SerializeToString()


def short_sequences():
    lengths = torch.tensor([4, 11, 30] * 5 + [11] * 40 + [9])
    mask = torch.arange(30) < lengths[:, None]
    return {"input_ids": torch.randint(5, len(tiny.VOCABULARY), mask.shape) * mask, "attention_mask": mask.long()}


def test_short_sequences_share_calls(cache):
    converted = int8.Int8Backend().convert(tiny.model("vispool").model.encoder, cache)
    # This skips the check that the two graphs agree to the last bit, which depends on the processor.
    converted._packed_session = open_session(packing.with_scale_for_each_sequence(converted._graph), threads=1)
    inputs = short_sequences()
    inputs["token_type_ids"] = torch.randint_like(inputs["input_ids"], 2)
    calls = converted._calls(inputs["attention_mask"].sum(dim=1).numpy(), threads=1)
    assert [(len(call.rows), call.length) for call in calls] == [(23, 11), (22, 11), *[(1, 30)] * 5, (5, 4), (1, 9)]
    packed = torch.stack(converted(**inputs, output_hidden_states=True).hidden_states)
    assert (packed - alone(converted, inputs)).abs().median() < 1e-6


def test_each_packed_sequence_is_rounded_as_onnx_runtime_rounds_it_alone():
    graph = quantize(trace(torch.nn.Linear(8, 6), {"x": torch.ones(1, 3, 8)}))
    x = torch.randn(3, 8)
    sequences = torch.stack([x, 100 * x, x.abs(), -x.abs(), 0 * x]).numpy()
    (packed,) = open_session(packing.with_scale_for_each_sequence(graph), threads=1).run(None, {"x": sequences})
    expected = [open_session(graph, threads=1).run(None, {"x": sequence[None]})[0] for sequence in sequences]
    np.testing.assert_allclose(packed, np.concatenate(expected), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("rewrite", [lambda graph: graph, one_scale_for_all], ids=["fails", "differs"])
def test_a_packed_graph_that_would_move_a_score_is_not_used(rewrite, cache, monkeypatch):
    monkeypatch.setattr(packing, "with_scale_for_each_sequence", rewrite)
    converted = int8.Int8Backend().convert(tiny.model("vispool").model.encoder, cache)
    inputs = short_sequences()
    assert torch.equal(converted(**inputs).last_hidden_state, alone(converted, inputs)[-1])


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


def test_the_few_texts_of_a_request_are_shared_among_the_cores(wide_encoder, monkeypatch):
    predictor = graphpool.train(ROWS, model="vispool", encoder=wide_encoder)
    encoder, both_at_work = predictor._runner().model.encoder, threading.Barrier(2, timeout=30)
    session, calls = encoder._session, []

    def run(*arguments):
        calls.append(both_at_work.wait())
        return session.run(*arguments)

    monkeypatch.setattr(encoder, "_session", SimpleNamespace(run=run, get_outputs=session.get_outputs))
    torch.set_num_threads(2)
    try:
        predictor.predict(["the blue river " * 10] * 12)
    finally:
        torch.set_num_threads(1)
    assert sorted(calls) == [0] * 6 + [1] * 6
