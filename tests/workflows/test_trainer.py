import copy

import pytest
import torch
from transformers import AutoModelForSequenceClassification, TrainingArguments

from graphpool.modeling import vispool_head
from tests import tiny
from tests.workflows import stock


def trained(model, folder, **arguments):
    trainer = stock.trainer(copy.deepcopy(model), folder, **arguments)
    trainer.train()
    assert not torch.equal(trainer.model.classifier.weight, model.classifier.weight)
    return trainer.model.state_dict()


def test_accumulation_equals_the_larger_batch(variant, tmp_path):
    model = tiny.model(variant)
    accumulated = trained(model, tmp_path, per_device_train_batch_size=1, gradient_accumulation_steps=4)
    torch.testing.assert_close(accumulated, trained(model, tmp_path), rtol=1e-4, atol=1e-5)


def test_a_subclass_keeps_the_loss(kind, tmp_path):
    class Mine(tiny.CLASSIFIERS[kind]):
        pass

    model = tiny.model(kind)
    mine = Mine(model.config)
    mine.load_state_dict(model.state_dict())
    torch.testing.assert_close(trained(mine, tmp_path), trained(model, tmp_path))


@pytest.mark.parametrize("architecture", ["bert", "modernbert"])
def test_resuming_equals_an_unbroken_run(variant, architecture, tmp_path):
    arguments = {"optim": "adamw_torch", "learning_rate": 0.01, "num_train_epochs": 3}
    arguments |= {"save_strategy": "steps", "save_steps": 3}
    options = {"dropout": 0.1} | tiny.replaying(variant)
    unbroken = trained(tiny.model(variant, architecture, **options), tmp_path, **arguments)
    resumed = stock.trainer(tiny.model(variant, architecture, **options), tmp_path / "again", **arguments)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(resumed.model.state_dict(), unbroken, rtol=0, atol=0)


def test_the_best_model_is_loaded_at_the_end(variant, tmp_path):
    scores = iter([1, 3, 2])
    trainer = stock.trainer(
        tiny.model(variant),
        tmp_path,
        compute_metrics=lambda _: {"score": next(scores)},
        num_train_epochs=3,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="score",
    )
    trainer.train()
    best = AutoModelForSequenceClassification.from_pretrained(tmp_path / "checkpoint-4")
    torch.testing.assert_close(trainer.model.state_dict(), best.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("architecture", ["bert", "albert", "mpnet"])
def test_activation_checkpointing_changes_no_weight(variant, architecture, tmp_path):
    field = (
        "activation_checkpointing"
        if hasattr(TrainingArguments, "activation_checkpointing")
        else "gradient_checkpointing"
    )
    model = tiny.model(variant, architecture)
    torch.testing.assert_close(
        trained(model, tmp_path, **{field: True}), trained(model, tmp_path), rtol=1e-4, atol=1e-5
    )


class SharedSwitches:
    """Makes a second run open the same ReLUs, and see the same visibility edges, as the first.

    Both are step functions. Rounding flips one that lies near its step, and which one differs by processor. A tiny
    graph has so few that one flip turns the whole gradient.
    """

    def __init__(self, monkeypatch):
        self.recorded, self.is_repeating = [], False
        find_edges = vispool_head.visibility_graph
        monkeypatch.setattr(torch.nn.functional, "relu", lambda x: x * self.share(x > 0))
        monkeypatch.setattr(vispool_head, "visibility_graph", lambda *arguments: self.share(find_edges(*arguments)))

    def share(self, switches):
        if self.is_repeating:
            return self.recorded.pop(0)
        self.recorded.append(switches)
        return switches


def test_bf16_reaches_the_encoder_also_in_replay(variant, tmp_path, monkeypatch):
    model, calls = tiny.model(variant, **tiny.replaying(variant)), []
    switches = SharedSwitches(monkeypatch)
    exact = trained(model, tmp_path)
    switches.is_repeating = True
    model.model.encoder.encoder.layer[0].intermediate.register_forward_hook(
        lambda _, __, output: calls.append((output.dtype, output.requires_grad))
    )
    rounded = trained(model, tmp_path, bf16=True)
    # Only a replay runs the encoder without a graph in training.
    assert set(calls) == {(torch.bfloat16, True), (torch.bfloat16, "hipool" not in variant)}
    steps = [
        torch.cat([(end[name] - start).flatten() for name, start in model.state_dict().items()])
        for end in (exact, rounded)
    ]
    assert torch.cosine_similarity(*steps, dim=0) > 0.99 and not torch.equal(*steps)


def test_predict_gives_one_array_for_mixed_lengths(variant, tmp_path):
    model = tiny.model(variant, output_hidden_states=True)
    predictions = stock.trainer(model, tmp_path, per_device_eval_batch_size=3).predict(stock.examples()).predictions
    torch.testing.assert_close(torch.from_numpy(predictions), model(**tiny.batch(*stock.LENGTHS)).logits)


def test_resized_embeddings_are_used_and_saved(variant, tmp_path):
    model, size = tiny.model(variant), len(tiny.VOCABULARY) + 5
    model.resize_token_embeddings(size)
    model.save_pretrained(tmp_path)
    ids = torch.tensor([[2, size - 1, 7, 3]])
    torch.testing.assert_close(type(model).from_pretrained(tmp_path)(ids).logits, model(ids).logits)


def test_reloading_with_another_label_count_keeps_the_graph(variant, tmp_path):
    model = tiny.save_checkpoint(tmp_path, variant)
    other = AutoModelForSequenceClassification.from_pretrained(tmp_path, num_labels=7, ignore_mismatched_sizes=True)
    torch.testing.assert_close(other.model.state_dict(), model.model.state_dict(), rtol=0, atol=0)
    logits = other(**tiny.batch(20)).logits
    assert logits.shape == (1, 7) and logits.isfinite().all()


@pytest.mark.slow
def test_torch_compile_gives_the_same_logits_and_gradients(variant):
    options = {"token_budget": 40} if "hipool" in variant else {"penetrable_limit": 1}
    model = tiny.model(variant, encoder_changes={"num_hidden_layers": 1}, **options).train()
    compiled = torch.compile(model, backend="aot_eager")
    for lengths in ((3, 9), (50, 20)):
        results = []
        for call in (model, compiled):
            model.zero_grad()
            output = call(**tiny.batch(*lengths), labels=torch.tensor([0, 2]))
            output.loss.backward()
            results.append((output.logits, tiny.gradients(model)))
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def replicate(module):
    """One replica as `torch.nn.parallel.replicate` makes it, which itself needs a GPU to copy to."""
    replica = module._replicate_for_data_parallel()
    for name, child in module._modules.items():
        replica._modules[name] = child and replicate(child)
    for name, parameter in module._parameters.items():
        setattr(replica, name, None if parameter is None else parameter.clone())
    return replica


def test_data_parallel_replicas_train_the_encoder_and_give_outputs_that_join(variant):
    model = tiny.model(variant, **tiny.replaying(variant, 24)).train()
    inputs = tiny.batch(2, 3, 55, 30) | {"labels": torch.tensor([0, 1, 2, 0])}
    expected = torch.autograd.grad(model(**inputs).loss, list(model.parameters()))

    halves = [{name: tensor[rows] for name, tensor in inputs.items()} for rows in (slice(2), slice(2, 4))]
    replicas = [replicate(model) for _ in halves]
    assert not list(replicas[0].parameters())
    outputs = [replica(**half) for replica, half in zip(replicas, halves, strict=True)]
    first, second = (replicas[0].model(half["input_ids"], half["attention_mask"]) for half in halves)
    assert [tensor.shape for tensor in first.values()] == [tensor.shape for tensor in second.values()]
    loss = torch.stack([output.loss for output in outputs]).mean()
    torch.testing.assert_close(torch.autograd.grad(loss, list(model.parameters())), expected, rtol=1e-4, atol=1e-5)
