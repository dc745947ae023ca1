"""Whole models on tiny encoders of every supported family."""

import pytest
import torch

from graphpool import GraphpoolError
from tests import tiny
from tests.modeling import reference

every_encoder = pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)


@every_encoder
def test_logits_depend_on_the_text_alone(variant, architecture):
    model = tiny.model(variant, architecture)
    lengths = [0, 7, 41, 10, 11]
    alone = torch.cat([model(input_ids=tiny.batch(length)["input_ids"]).logits for length in lengths])
    assert alone.isfinite().all()
    # The last batch is padded beyond the encoder's positions, and with an ordinary token.
    for padding in ({}, {"side": "left"}, {"side": "left", "extra": 40, "pad": 9}):
        torch.testing.assert_close(model(**tiny.batch(*lengths, **padding)).logits, alone, rtol=1e-4, atol=1e-4)


@every_encoder
def test_every_parameter_gets_a_gradient_from_a_short_text(variant, architecture):
    model = tiny.model(variant, architecture, dropout=0.1).train()
    inputs = tiny.batch(2)
    model(**inputs, token_type_ids=torch.zeros_like(inputs["input_ids"]), labels=torch.tensor([1])).loss.backward()
    assert [name for name, gradient in tiny.gradients(model).items() if gradient is None] == []


@every_encoder
def test_a_head_filled_with_halves_comes_back_whole(variant, architecture, tmp_path):
    model = tiny.model(variant, architecture)
    for parameter in [*model.model.pre_classifier.parameters(), *model.classifier.parameters()]:
        parameter.data.fill_(0.5)
    model.save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path)
    torch.testing.assert_close(dict(loaded.named_parameters()), dict(model.named_parameters()), rtol=0, atol=0)
    torch.testing.assert_close(dict(loaded.named_buffers()), dict(model.named_buffers()), rtol=0, atol=0)


@every_encoder
@pytest.mark.parametrize("precision", ["bfloat16", "autocast"])
def test_trains_in_reduced_precision(variant, architecture, precision):
    model = tiny.model(variant, architecture).train()
    if precision == "bfloat16":
        model.bfloat16()
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast"):
        output = model(**tiny.batch(3, 30), labels=torch.tensor([0, 2]))
    output.loss.backward()
    assert output.logits.dtype == torch.bfloat16
    assert all(gradient.isfinite().all() for gradient in tiny.gradients(model).values())


@pytest.mark.parametrize("width", [128, 1024])
def test_no_encoder_width_is_assumed(kind, width):
    model = tiny.model(kind, encoder_changes={"hidden_size": width, "num_hidden_layers": 1})
    assert model.model(**tiny.batch(20)).last_hidden_state.shape[-1] == width


def test_the_module_tree_is_the_checkpoint_format(variant):
    model = tiny.model(variant)
    assert [name for name, _ in model.named_children()] == ["model", "classifier"]
    assert [name for name, _ in model.model.named_children()] == ["encoder", "pre_classifier"]


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_hipool_equals_encoding_each_chunk_alone(pooling):
    model = tiny.model("hipool", chunk_pooling=pooling)
    pieces = reference.chunks(tiny.token_ids(45), length=12, overlap=6)
    states = [model.model.encoder(torch.tensor([piece])).last_hidden_state[0] for piece in pieces]
    vectors = torch.stack([reference.read_out(tokens, pooling) for tokens in states])

    base = model.model(**tiny.batch(45, 5))
    assert base.chunk_mask.sum(dim=1).tolist() == [len(pieces), 1]
    torch.testing.assert_close(base.last_hidden_state[0], vectors)
    expected = model.classifier(reference.hipool(vectors, model.model.pre_classifier, model.config))
    torch.testing.assert_close(model(**tiny.batch(45, 5)).logits[0], expected)
    torch.testing.assert_close(model(chunk_vectors=vectors[None]).logits[0], expected)


@pytest.mark.parametrize("length", [1, 10, 11, 203])
def test_hipool_reads_every_token(length):
    model, ids = tiny.model("hipool").double(), tiny.batch(length)["input_ids"]
    changed = ids.repeat(length, 1)
    changed[torch.arange(length), torch.arange(length) + 1] = 4
    assert ((model(changed).logits - model(ids).logits).abs().amax(dim=1) > 1e-12).all()


def test_the_gradient_reaches_a_cue_in_one_chunk_of_ten():
    model, ids = tiny.model("hipool", chunk_overlap=0, token_budget=24), tiny.batch(100)["input_ids"]
    ids[0, 75] = 4
    loss = model(ids, labels=torch.tensor([1])).loss
    loss.backward()
    assert loss.ndim == 0
    assert model.get_input_embeddings().weight.grad[4].abs().sum() > 0


def test_token_types_reach_the_encoder(kind):
    model, inputs = tiny.model(kind), tiny.batch(30)
    types = (torch.arange(32) > 20).long()[None]
    assert not torch.allclose(model(**inputs, token_type_ids=types).logits, model(**inputs).logits)


@pytest.mark.parametrize(
    ("num_labels", "labels", "problem_type", "loss"),
    [
        (3, [0, 2], "single_label_classification", lambda z, y: -z.log_softmax(1)[[0, 1], y].mean()),
        (3, [[0, 1, 1], [0, 0, 0]], "multi_label_classification", lambda z, y: ((1 + z.exp()).log() - y * z).mean()),
        (1, [0.5, 3.0], "regression", lambda z, y: ((z[:, 0] - y) ** 2).mean()),
        (1, [[1], [3]], "regression", lambda z, y: ((z - y) ** 2).mean()),
    ],
)
def test_the_loss_follows_the_labels(kind, num_labels, labels, problem_type, loss):
    model, labels = tiny.model(kind, num_labels=num_labels), torch.tensor(labels)
    output = model(**tiny.batch(4, 30), labels=labels)
    assert model.config.problem_type == problem_type
    assert output.logits.shape == (2, num_labels)
    torch.testing.assert_close(output.loss, loss(output.logits, labels))


def test_labels_that_do_not_fit_are_explained(kind):
    with pytest.raises(GraphpoolError, match="num_labels=1 for regression"):
        tiny.model(kind)(**tiny.batch(4, 5), labels=torch.tensor([0.5, 1.5]))


def test_extra_outputs_come_only_on_request(kind):
    model = tiny.model(kind)
    assert list(model(**tiny.batch(4)).keys()) == ["logits"]
    assert len(model(**tiny.batch(4), labels=torch.tensor([0]), return_dict=False)) == 2


def test_vispool_outputs_keep_the_positions_of_the_input():
    model = tiny.model("vispool", attn_implementation="eager").model
    requests = {"output_graphs": True, "output_attentions": True, "output_hidden_states": True}
    alone, padded = model(**tiny.batch(6), **requests), model(**tiny.batch(6, side="left", extra=3), **requests)
    torch.testing.assert_close(padded.last_hidden_state[:, 3:], alone.last_hidden_state)
    torch.testing.assert_close(padded.hidden_states[1][:, 3:], alone.hidden_states[1])
    torch.testing.assert_close(padded.attentions[1][:, :, 3:, 3:], alone.attentions[1])
    assert torch.equal(padded.graphs[0][:, 3:, 3:], alone.graphs[0])
    embedded = model.get_input_embeddings()(tiny.batch(6)["input_ids"])
    torch.testing.assert_close(model(inputs_embeds=embedded).pooler_output, alone.pooler_output)


def test_hipool_returns_each_level():
    output = tiny.model("hipool")(
        **tiny.batch(42), output_graphs=True, output_attentions=True, output_hidden_states=True
    )
    assert [states.shape[1] for states in output.hidden_states] == [9, 5, 3]
    clusters = torch.tensor([[2 * c <= i < 2 * c + 4 for c in range(5)] for i in range(9)]).float()
    chain = reference.chunk_adjacency(torch.zeros(9, 1), "chain")
    assert torch.equal(output.graphs[0][0], chain)
    assert torch.equal(output.graphs[1][0], clusters.T @ chain @ clusters)
    assert torch.equal(output.attentions[0][0] > 0, clusters.T == 0)


@pytest.mark.parametrize(("architecture", "limit"), [("bert", 64), ("roberta", 62), ("mpnet", 62)])
def test_the_encoders_positions_are_a_clear_limit(architecture, limit):
    vispool = tiny.model("vispool", architecture)
    assert vispool(**tiny.batch(limit - 2)).logits.isfinite().all()
    with pytest.raises(GraphpoolError, match=f"at most {limit}. Use HiPool"):
        vispool(**tiny.batch(limit - 1))
    assert tiny.model("hipool", architecture, chunk_length=limit)(**tiny.batch(200)).logits.isfinite().all()
    with pytest.raises(GraphpoolError, match=f"chunk_length to {limit} or less"):
        tiny.model("hipool", architecture, chunk_length=limit + 1)


def test_input_of_the_wrong_rank_is_explained(kind):
    with pytest.raises(GraphpoolError, match=r"\[batch, length\]"):
        tiny.model(kind)(torch.ones(2, 3, 4, dtype=torch.long))


@pytest.mark.parametrize("options", [{}, {"chunk_overlap": 0}, {"chunk_overlap": 9}, {"max_chunks": 3}])
def test_a_blends_chunk_vectors_stand_for_its_text_and_count_each_token_once(options):
    model, inputs = tiny.model("hipool blend", **options), tiny.batch(45, 0, 5, side="left")
    vectors, mask = model.model.encode_chunks(**inputs)
    torch.testing.assert_close(model(chunk_vectors=vectors, chunk_mask=mask).logits, model(**inputs).logits)
    tokens = model.model.read_tokens(**inputs)
    assert tokens.ids[tokens.texts == 0].tolist() == tiny.token_ids(45)[1:-1][: 18 if "max_chunks" in options else None]
