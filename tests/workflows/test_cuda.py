import copy

import pytest
import torch

import graphpool
from graphpool import visibility_graph
from tests import tiny
from tests.workflows import stock

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def step(model, device):
    model.zero_grad()
    inputs = tiny.batch(55, 3, 20) | {"labels": torch.tensor([0, 1, 2])}
    output = model(**{name: tensor.to(device) for name, tensor in inputs.items()})
    output.loss.backward()
    return output.logits, tiny.gradients(model)


def test_the_gpu_gives_the_cpus_logits_and_gradients(variant):
    model = tiny.model(variant, **tiny.replaying(variant)).train()
    on_gpu = step(copy.deepcopy(model).cuda(), "cuda")
    torch.testing.assert_close(on_gpu, step(model, "cpu"), rtol=1e-3, atol=1e-4, check_device=False)


def test_replay_restores_the_gpus_dropout(monkeypatch):
    model = tiny.model("hipool", dropout=0.2, token_budget=40).cuda().train()
    torch.manual_seed(1)
    replayed = step(model, "cuda")
    monkeypatch.setattr(
        "graphpool.modeling.modeling_hipool.run_with_replay", lambda pieces, _: torch.cat([piece() for piece in pieces])
    )
    torch.manual_seed(1)
    torch.testing.assert_close(replayed, step(model, "cuda"), rtol=1e-3, atol=1e-4)


def test_vispools_graph_never_waits_for_the_host():
    head = tiny.model("vispool", penetrable_limit=2, edge_weight="cosine").model.pre_classifier.cuda()
    x = torch.randint(-3, 4, (4, 30, 16)).float()
    on_gpu, mask = x.cuda(), torch.ones(4, 30, dtype=torch.bool, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        head(on_gpu, mask)
        graph = visibility_graph(on_gpu, mask, penetrable_limit=2)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(graph.cpu(), visibility_graph(x, penetrable_limit=2))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_trainer_in_mixed_precision(variant, precision, tmp_path):
    trainer = stock.trainer(tiny.model(variant), tmp_path, use_cpu=False, **{precision: True})
    assert torch.tensor(trainer.train().training_loss).isfinite()


def test_data_parallel_gives_one_gpus_gradients(variant):
    model = tiny.model(variant, **tiny.replaying(variant, 24)).cuda().train()
    inputs = {name: tensor.cuda() for name, tensor in tiny.batch(2, 3, 55, 30).items()}
    # With one GPU, both replicas share it.
    parallel = torch.nn.DataParallel(model, device_ids=[0, torch.cuda.device_count() - 1])
    found, expected = (
        torch.autograd.grad(call(**inputs).logits.square().sum(), list(model.parameters()))
        for call in (parallel, model)
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_a_blend_trains_and_predicts_on_the_gpu(kind, tmp_path):
    encoder, rows = tiny.save_encoder(tmp_path, hidden_size=256, initializer_range=0.02), tiny.labelled_rows(40)
    predictor = graphpool.train(rows, model=kind, encoder=encoder, **tiny.SETTINGS[kind])
    assert predictor.model.device.type == "cuda"
    assert min(predictor.evaluate(rows, fast=fast)["accuracy"] for fast in (False, True)) > 0.9
