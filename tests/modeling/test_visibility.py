import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer

from graphpool import GraphpoolError, visibility_graph
from graphpool.modeling import visibility
from tests import tiny
from tests.modeling import reference

CRITERIA = ["natural", "horizontal"]


@pytest.fixture(params=["default", "small blocks", "scans"])
def every_method(request, monkeypatch):
    """Also run, on the CPU, the method that accelerators and torch.compile use."""
    if request.param == "scans":
        monkeypatch.setattr(visibility, "_on_eager_cpu", lambda x: False)
    if request.param == "small blocks":
        monkeypatch.setattr(visibility, "_CPU_BLOCK", 3)


@given(
    seed=st.integers(0, 10_000),
    length=st.integers(1, 14),
    width=st.integers(1, 4),
    criterion=st.sampled_from(CRITERIA),
    limit=st.sampled_from([0, 1, 2, 5, 100]),
    ties=st.booleans(),
)
def test_equals_the_triple_loop(every_method, seed, length, width, criterion, limit, ties):
    torch.manual_seed(seed)
    x = torch.randint(-2, 3, (3, length, width)).float() if ties else torch.randn(3, length, width)
    mask = torch.rand(3, length) < torch.tensor([[1.0], [0.7], [0.3]])
    found = visibility_graph(x.masked_fill(~mask[:, :, None], torch.nan), mask, criterion, limit)
    for series, real, graph in zip(x, mask, found, strict=True):
        upper = reference.visibility(series[real], criterion, limit)
        assert torch.equal(graph[real][:, real], upper | upper.T)
        assert graph.sum() == 2 * upper.sum()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.slow
def test_matches_vector_vis_graph_on_real_embeddings(criterion):
    import vector_vis_graph

    text = (
        "The committee met on a wet Tuesday to hear why the bridge had closed. An engineer showed photographs of the "
        "cracked bearings, and a ferry owner, who had profited all winter, asked politely how long repairs might take. "
    )
    inputs = AutoTokenizer.from_pretrained(tiny.REAL_ENCODER)(text * 4, return_tensors="pt")
    x = AutoModel.from_pretrained(tiny.REAL_ENCODER)(**inputs).last_hidden_state.detach()
    for limit in (0, 2, 5):
        peer = getattr(vector_vis_graph, f"{criterion}_vvg")(x[0].numpy(), penetrable_limit=limit)
        assert (visibility_graph(x, None, criterion, limit)[0].numpy() != peer).mean() <= 1e-4


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("limit", [0, 1, 3])
@pytest.mark.parametrize("ties", [False, True])
def test_matches_ts2vg_on_positive_series(every_method, criterion, limit, ties):
    import ts2vg

    random = np.random.default_rng(0)
    series = random.integers(1, 6, 150).astype(float) if ties else random.uniform(0.1, 5, 150)
    builder = {"natural": ts2vg.NaturalVG, "horizontal": ts2vg.HorizontalVG}[criterion](penetrable_limit=limit)
    found = visibility_graph(torch.tensor(series)[None, :, None], None, criterion, limit)
    assert np.array_equal(found[0].numpy(), builder.build(series).adjacency_matrix())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_points_on_a_line_block_each_other(every_method, dtype):
    ramp = torch.tensor([step / 10 for step in range(1, 31)], dtype=dtype)
    assert visibility_graph(ramp[None, :, None], directed=True).sum() == 29


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_zero_vector_does_not_see_through_peaks(every_method, criterion):
    graph = visibility_graph(torch.tensor([0.0, 5, 1, 9, 2])[None, :, None], criterion=criterion)[0]
    assert graph[0].tolist() == [False, True, False, False, False]


def test_directed_is_the_upper_triangle():
    x = torch.randn(2, 9, 3)
    assert torch.equal(visibility_graph(x, directed=True), visibility_graph(x).triu())


def test_works_in_float32_under_autocast_and_for_bfloat16():
    x = torch.randn(2, 60, 32).bfloat16()
    expected = visibility_graph(x.float())
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(visibility_graph(x.float()), expected)
    assert torch.equal(visibility_graph(x), expected)


def test_leaves_its_input_alone_and_takes_an_empty_series():
    x = torch.randn(1, 5, 1, requires_grad=True)
    before = x.detach().clone()
    assert not visibility_graph(x).requires_grad
    assert torch.equal(x, before)
    assert visibility_graph(torch.empty(2, 0, 4)).shape == (2, 0, 0)


def test_never_reads_a_value_on_the_host(every_method):
    # Fake tensors have no values, so any synchronisation would raise.
    with torch._subclasses.FakeTensorMode():
        graph = visibility_graph(torch.empty(2, 7, 4), torch.empty(2, 7, dtype=torch.bool), penetrable_limit=2)
    assert graph.shape == (2, 7, 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": torch.zeros(4, 2)}, r"x\[None\]"),
        ({"mask": torch.ones(4)}, "mask must be"),
        ({"criterion": "vertical"}, "'natural' or 'horizontal'"),
        ({"penetrable_limit": -1}, "at least 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(GraphpoolError, match=message):
        visibility_graph(**({"x": torch.zeros(1, 4, 2)} | arguments))
