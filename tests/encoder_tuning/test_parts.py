"""The upper layers, the sample of chunks and the rounds, each against a plain way to the same result."""

import numpy as np
import pytest
import torch

from graphpool.blending.folds import make_folds
from graphpool.blending.out_of_fold import Result
from graphpool.encoder_tuning.layers import TunedLayers
from graphpool.encoder_tuning.plan import choose_rounds
from graphpool.encoder_tuning.reader import NodeReader, sample_chunks
from graphpool.encoder_tuning.verdict import Verdict
from graphpool.modeling.chunking import cut_chunks
from tests import tiny


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_the_upper_layers_get_the_gradients_that_the_whole_encoder_gives(architecture):
    model = tiny.model("hipool", architecture)
    encoder = model.base_model.encoder
    calls = []
    layers = TunedLayers(model, lambda **inputs: calls.append(1) or encoder(**inputs), count=1)
    inputs = tiny.batch(30, 7)
    direction = torch.randn(16)

    def gradients(one):
        nodes, _ = one.base_model.read_layers([-1], **inputs)
        found = torch.autograd.grad((nodes @ direction).sum(), list(layers.parameters.values()))
        return torch.cat([gradient.flatten() for gradient in found])

    assert torch.cosine_similarity(gradients(layers.model), gradients(model), dim=0) > 0.9999
    assert not encoder.get_input_embeddings().weight.requires_grad
    # ALBERT's layers share their weights, so none of them is fixed.
    assert bool(calls) == (architecture != "albert")
    calls.clear()
    gradients(layers.model)
    assert not calls


@pytest.mark.parametrize("longest_for_plain_attention", [0, 64])
def test_bfloat16_gives_nearly_the_gradients_of_float32(monkeypatch, longest_for_plain_attention):
    monkeypatch.setattr("graphpool.encoder_tuning.reader.NARROWEST_TO_ROUND", 0)
    monkeypatch.setattr("graphpool.encoder_tuning.reader._LONGEST_FOR_PLAIN_ATTENTION", longest_for_plain_attention)
    model = tiny.model("vispool").eval()
    layers = TunedLayers(model, model.base_model.encoder, count=1)
    texts = [{"input_ids": torch.tensor(tiny.token_ids(tokens))} for tokens in (9, 8)]
    direction = torch.randn(16)

    def gradients(in_bf16):
        monkeypatch.setattr("graphpool.encoder_tuning.reader.has_quick_bf16", lambda _: in_bf16)
        passes = NodeReader(layers.model, most_chunks=1).passes(texts)
        total = sum(((nodes @ direction) * sizes).sum() for _, nodes, sizes in passes)
        found = torch.autograd.grad(total, list(layers.parameters.values()))
        return torch.cat([gradient.flatten() for gradient in found])

    rounded, exact = gradients(True), gradients(False)
    assert not torch.equal(rounded, exact)
    assert torch.cosine_similarity(rounded, exact, dim=0) > 0.99


@pytest.mark.parametrize(("tokens", "max_chunks"), [(0, None), (25, None), (95, None), (100, None), (95, 5)])
def test_a_sample_is_some_of_the_documents_own_chunks_in_order(tokens, max_chunks):
    config = tiny.model("hipool", chunk_overlap=0, max_chunks=max_chunks).config

    def chunks_of(ids):
        chunks = cut_chunks(ids[None], torch.ones(1, len(ids), dtype=torch.bool), None, config)
        return [row[mask].tolist() for row, mask in zip(chunks.input_ids, chunks.attention_mask, strict=True)]

    ids = torch.tensor(tiny.token_ids(tokens))
    whole = chunks_of(ids)
    seen = set()
    for seed in range(30):
        sample = chunks_of(sample_chunks({"input_ids": ids}, config, 3, np.random.default_rng(seed))["input_ids"])
        places = [whole.index(chunk) for chunk in sample]
        assert places == sorted(places) and len(set(places)) == min(3, len(whole))
        seen.update(places)
    assert seen == set(range(len(whole)))


@pytest.mark.parametrize(("rows", "held"), [(3, 1), (645, 258), (1500, 300), (9000, 1800)])
def test_one_round_leaves_out_few_rows_but_enough(rows, held):
    folds = make_folds((b"%d" % row for row in range(rows)), np.arange(rows) % 2, seed=0)
    (only,) = choose_rounds(folds, is_small=False)
    assert abs(len(only.folds.scored) - held) <= 1
    assert np.array_equal(np.flatnonzero(~only.learnt), only.folds.scored)


@pytest.mark.parametrize("seed", range(5))
def test_with_times_a_round_learns_only_from_earlier_rows_of_other_groups(seed):
    random = np.random.default_rng(seed)
    times, groups = random.random(200), random.integers(60, size=200)
    folds = make_folds((b"%d" % row for row in range(200)), np.arange(200) % 2, seed, groups=groups, times=times)
    (only,) = choose_rounds(folds, is_small=True)
    answered = only.folds.scored
    assert times[only.learnt].max() < times[answered].min()
    assert not set(groups[only.learnt]) & set(groups[answered])
    assert sorted(np.concatenate([np.flatnonzero(mask) for _, mask in only.folds.splits()])) == sorted(answered)


@pytest.mark.parametrize(
    ("score", "loss", "is_kept"),
    [(0.8, 0.9, True), (0.8, 0.999, False), (0.85, 0.999, True), (0.85, 1.01, False), (0.78, 0.9, False)],
)
def test_the_tuned_encoder_is_kept_for_a_lower_loss_unless_the_score_speaks_clearly(score, loss, is_kept):
    assert Verdict(100, "accuracy", frozen=Result(0.8, 1.0), tuned=Result(score, loss)).keeps_tuned == is_kept


@pytest.mark.parametrize(("loss", "is_kept"), [(1.05, True), (1.2, False)])
def test_a_handful_of_rows_can_only_show_harm(loss, is_kept):
    assert Verdict(16, "accuracy", frozen=Result(0.875, 1.0), tuned=Result(0.8125, loss)).keeps_tuned == is_kept
