"""Replay gives the logits and gradients of an ordinary backward pass, while holding one group at a time."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

from graphpool.modeling import modeling_hipool, modeling_vispool
from tests import tiny


def step(model, autocast=False):
    torch.manual_seed(1)
    model.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        output = model(**tiny.batch(55, 3, 21, 8), labels=torch.tensor([0, 1, 2, 1]))
    torch.rand(3)
    output.loss.backward()
    return output.logits, tiny.gradients(model), torch.get_rng_state()


def assert_replay_changes_nothing(model, monkeypatch, module=modeling_hipool, autocast=False):
    replayed, calls = step(model.train(), autocast), []

    def plainly(pieces, encoder):
        calls.append(len(pieces))
        return torch.cat([piece() for piece in pieces])

    monkeypatch.setattr(module, "run_with_replay", plainly)
    expected = step(model, autocast)
    assert calls[0] > 1
    assert torch.equal(replayed[0], expected[0])
    assert torch.equal(replayed[2], expected[2])
    for name, gradient in expected[1].items():
        # Autocast sums a weight's gradients in bfloat16 when it is not replayed.
        tolerance = (2e-2 if autocast else 1e-5) * gradient.abs().max().item() + 1e-6
        torch.testing.assert_close(replayed[1][name], gradient, rtol=0, atol=tolerance)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.parametrize("checkpointing", [False, True])
def test_with_dropout(architecture, checkpointing, monkeypatch):
    model = tiny.model("hipool", architecture, dropout=0.2, token_budget=40)
    if checkpointing:
        model.gradient_checkpointing_enable()
    assert_replay_changes_nothing(model, monkeypatch)


def test_with_reentrant_checkpointing(monkeypatch):
    model = tiny.model("hipool", dropout=0.2, token_budget=40)
    model.gradient_checkpointing_enable({"use_reentrant": True})
    assert_replay_changes_nothing(model, monkeypatch)


def test_with_autocast(monkeypatch):
    assert_replay_changes_nothing(tiny.model("hipool", dropout=0.2, token_budget=40), monkeypatch, autocast=True)


def test_with_lora(monkeypatch):
    lora = LoraConfig(task_type="SEQ_CLS", target_modules=["query"], lora_dropout=0.1, init_lora_weights=False)
    assert_replay_changes_nothing(get_peft_model(tiny.model("hipool", dropout=0.2, token_budget=40), lora), monkeypatch)


@pytest.mark.parametrize("architecture", ["albert", "mpnet"])
def test_vispool_checkpoints_an_encoder_that_cannot(architecture, monkeypatch):
    model = tiny.model("vispool", architecture, dropout=0.2)
    model.gradient_checkpointing_enable()
    assert_replay_changes_nothing(model, monkeypatch, modeling_vispool)


def test_the_budget_does_not_change_the_result():
    model = tiny.model("hipool").train()
    whole = step(model)
    model.config.token_budget = 1
    torch.testing.assert_close(step(model)[:2], whole[:2], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("budget", "replays"), [(40, True), (4096, False)])
def test_the_encoder_is_replayed_only_over_budget_and_never_gets_more(budget, replays):
    model, calls = tiny.model("hipool", token_budget=budget).train(), []
    model.model.encoder.register_forward_pre_hook(
        lambda _, args, kwargs: calls.append((kwargs["input_ids"].numel(), torch.is_grad_enabled())), with_kwargs=True
    )
    loss = model(**tiny.batch(55, 3), labels=torch.tensor([0, 1])).loss
    forward = len(calls)
    assert {keeps_graph for _, keeps_graph in calls} == {not replays}
    loss.backward()
    assert len(calls) == forward * (2 if replays else 1)
    assert max(positions for positions, _ in calls) <= budget
