"""Each head against a one-document loop, on fixed vectors, in values and gradients."""

import itertools

import pytest
import torch
from transformers import BertConfig

import graphpool
from graphpool.modeling import chunk_graphs, cluster_pooling, hipool_head
from tests import tiny
from tests.modeling import reference


def grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def name(options):
    return "-".join(map(str, options.values()))


VISPOOL_OPTIONS = [
    *grid(criterion=["natural", "horizontal"], penetrable_limit=[0, 2], readout=["cls", "mean", "max"]),
    *grid(
        edge_weight=["cosine", "distance", "inverse_time"], directed=[False, True], normalization=["none", "symmetric"]
    ),
    {"layer_norm": False, "normalization": "symmetric"},
    *grid(skip_connection=[True], readout=["cls", "mean"]),
]
HIERARCHIES = [
    *grid(hierarchy=["hipool", "gcn", "gat"], adjacency=["chain", "complete", "bigbird", "visibility"]),
    *grid(hierarchy=["hipool", "cnn", "transformer", "none"], layer_norm=[True, False]),
    {"skip_connection": True},
]
HIPOOL_OPTIONS = [
    *HIERARCHIES,
    *grid(pool_stride=[1, 2, 3], num_graph_layers=[1, 3], cross_attention=["softmax", "linear", "none"]),
    *grid(readout=["mean", "max", "std", "pna"], hierarchy=["hipool", "none"]),
]


def check_against_loop(kind, options, lengths):
    model = tiny.model(kind, **options).double()
    head = model.model.pre_classifier
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    x = torch.randn(len(lengths), max(lengths) + 2, 16, dtype=torch.float64, requires_grad=True)
    mask = torch.arange(x.shape[1]) < torch.tensor(lengths)[:, None]

    found = head(x, mask)[0]
    loop = getattr(reference, kind)
    expected = torch.stack([loop(row[:length], head, model.config) for row, length in zip(x, lengths, strict=True)])
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)

    direction, inputs = torch.randn_like(found), [x, *head.parameters()]
    found_gradients = torch.autograd.grad(found, inputs, direction)
    expected_gradients = torch.autograd.grad(expected, inputs, direction, materialize_grads=True)
    torch.testing.assert_close(found_gradients, expected_gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", VISPOOL_OPTIONS, ids=name)
def test_vispool_head_equals_the_loop(options):
    check_against_loop("vispool", options, [1, 2, 11])


@pytest.mark.parametrize("options", HIPOOL_OPTIONS, ids=name)
def test_hipool_head_equals_the_loop(options):
    check_against_loop("hipool", options, [1, 2, 4, 5, 19])


def test_hipool_head_in_groups_and_blocks_equals_the_loop(monkeypatch):
    monkeypatch.setattr(hipool_head, "_NODE_BUDGET", 30)
    monkeypatch.setattr(cluster_pooling, "_SCORES_PER_BLOCK", 100)
    check_against_loop("hipool", {}, [3, 40, 1, 14, 15])


@pytest.mark.parametrize("options", HIERARCHIES, ids=name)
def test_every_hierarchy_trains_on_one_chunk_and_survives_saving(options, tmp_path):
    model = tiny.model("hipool", **options)
    model(**tiny.batch(3), labels=torch.tensor([1])).loss.backward()
    assert all(gradient is not None and gradient.isfinite().all() for gradient in tiny.gradients(model).values())

    model.save_pretrained(tmp_path)
    loaded, inputs = type(model).from_pretrained(tmp_path), tiny.batch(70, 3)
    torch.testing.assert_close(loaded(**inputs).logits, model(**inputs).logits)
    assert loaded.bfloat16()(**inputs).logits.isfinite().all()


@pytest.mark.parametrize(("width", "count"), [(128, 106_624), (512, 524_800)])
def test_vispool_has_the_weights_of_the_papers_table_3(width, count):
    config = graphpool.VISPoolConfig(text_config=BertConfig(), graph_hidden_size=width)
    with torch.device("meta"):
        model = graphpool.VISPoolForSequenceClassification(config)
    head = [parameter for key, parameter in model.named_parameters() if not key.startswith("model.encoder.")]
    assert sum(parameter.numel() for parameter in head if parameter.ndim == 2) == count


def test_a_disabled_option_creates_no_parameter():
    head = tiny.model("hipool", layer_norm=False, cross_attention="none").model.pre_classifier
    assert {key.split(".", 2)[2] for key, _ in head.named_parameters()} == {"convolution.weight", "convolution.bias"}
    assert not list(tiny.model("hipool", hierarchy="none").model.pre_classifier.parameters())


def test_a_dense_graph_over_too_many_chunks_is_refused(monkeypatch):
    monkeypatch.setattr(chunk_graphs, "MAX_DENSE_CHUNKS", 5)
    with pytest.raises(graphpool.GraphpoolError, match="adjacency='chain'"):
        tiny.model("hipool", adjacency="complete")(**tiny.batch(60))
