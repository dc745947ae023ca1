"""Once torch has dropped its TorchScript exporter, its successor gives graphs that compute the same."""

import numpy as np
import onnxruntime
import pytest
import torch

from graphpool import Predictor
from graphpool.encoding.backends.int8 import Int8Backend
from graphpool.onnx import graphs
from tests import tiny

pytestmark = pytest.mark.slow


def test_int8_vectors_do_not_depend_on_the_exporter(tmp_path, monkeypatch):
    encoder = tiny.model("vispool", encoder_changes={"initializer_range": 0.1}).model.encoder
    inputs = tiny.batch(0, 9, 41)
    expected = Int8Backend().convert(encoder, tmp_path / "old")(**inputs).last_hidden_state
    monkeypatch.setattr(graphs, "has_torchscript_exporter", lambda: False)
    found = Int8Backend().convert(encoder, tmp_path / "new")(**inputs).last_hidden_state
    rounding = (expected - encoder(**inputs).last_hidden_state)[inputs["attention_mask"].bool()].abs().mean()
    assert (found - expected).abs().mean() < rounding / 10


def test_a_blend_exports_without_the_old_exporter_and_without_local_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "has_torchscript_exporter", lambda: False)
    model = tiny.model("hipool blend")
    Predictor(model, tiny.tokenizer()).export(tmp_path)
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for length in (0, 1, 14, 33, 700):
        ids = torch.tensor([tiny.token_ids(length)])
        (logits,) = session.run(["logits"], {"input_ids": ids.numpy()})
        np.testing.assert_allclose(logits, model(ids).logits.detach(), atol=1e-4, rtol=1e-4)
