"""The logic that a GPU needs, on stand-ins for one."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.encoding import backends, batching
from graphpool.runtime.threads import read_ahead
from tests import tiny


def on_gpu(**config):
    model = tiny.model("hipool", encoder_changes={"hidden_size": 256})
    model.config.update(config)
    return SimpleNamespace(config=model.config, device=torch.device("cuda"), dtype=torch.float32)


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "torch")])
def test_a_gpu_uses_bf16_where_it_is_native_and_never_for_a_first_format_checkpoint(native, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    assert backends.training_backend(on_gpu(), None).name == expected
    assert backends.predicting_backend(on_gpu(backend="int8"), None).name == expected
    assert backends.predicting_backend(on_gpu(), None).name == "torch"
    assert backends.predicting_backend(on_gpu(backend="bf16"), "torch").name == "torch"
    with pytest.raises(GraphpoolError, match="on a CPU"):
        backends.predicting_backend(on_gpu(), "int8")


def test_batches_grow_with_the_free_memory(monkeypatch):
    budgets = []
    for free in (1e5, 1e8, 2e8, 1e12):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, free=free: (int(free), int(1e12)))
        budgets.append(batching.batch_budget(on_gpu()))
    assert budgets[0] == 256 and budgets[2] == pytest.approx(2 * budgets[1], abs=1) and budgets[3] == 131072


def test_bf16_rounds_the_encoder_and_leaves_the_weights(encoder):
    rows = tiny.labelled_rows(10)
    trained = graphpool.train(rows, encoder=encoder, model="hipool", chunk_length=12, backend="bf16")
    rounded, exact = (
        Predictor(trained.model, trained.tokenizer, backend=name).predict_proba(rows) for name in ("bf16", "torch")
    )
    assert 1e-7 < np.abs(rounded - exact).max() < 0.05
    assert (trained.model.dtype, trained.model.config.backend) == (torch.float32, "bf16")


@pytest.mark.parametrize("room", [300, 10])
def test_running_out_of_memory_halves_the_batch(variant, room):
    model = tiny.model(variant)
    lengths = [3, *[50] * 20, *([2000] if "hipool" in variant else [])]
    features = [{"input_ids": torch.tensor(tiny.token_ids(length, seed))} for seed, length in enumerate(lengths)]
    expected = batching.compute_logits(model, features)

    def limited(_, __, inputs):
        if inputs["input_ids"].numel() > room:
            raise torch.OutOfMemoryError

    model.model.encoder.register_forward_pre_hook(limited, with_kwargs=True)
    if room == 10:
        with pytest.raises(GraphpoolError, match="too little free memory"):
            batching.compute_logits(model, features)
    else:
        torch.testing.assert_close(batching.compute_logits(model, features), expected)
    assert getattr(model.config, "token_budget", 4096) == 4096


def test_reading_ahead_keeps_the_order_and_the_errors():
    def items():
        yield from (0, 1, 2)
        raise GraphpoolError("row 4")

    seen = []
    with pytest.raises(GraphpoolError, match="row 4"):
        for item in read_ahead(items()):
            seen.append(item)
    assert seen == [0, 1, 2]
