"""The fast path's second stage, which reads a few chunks of a document."""

import random

import numpy as np
import pytest
import torch

import graphpool
from graphpool import Predictor
from graphpool.blending.fast_threshold import FewChunks, choose_fast_path
from graphpool.encoding.few_chunks import chosen_chunks
from tests import tiny

# A chunk holds ten words.
TEXTS = [tiny.filler(words, seed=words) + " awful" for words in (0, 8, 19, 25, 47, 90)]


def rows_of(count, seed=0):
    """Documents whose label is the order of two distant words in the first chunk, which n-grams cannot see."""
    generator = random.Random(seed)
    rows = []
    for _ in range(count):
        words = generator.choices(tiny.FILLER, k=generator.randint(35, 60))
        words[1], words[4] = generator.sample(["awful", "superb"], 2)
        rows.append({"text": " ".join(words), "label": words[1]})
    return rows


@pytest.fixture(scope="module")
def folder(encoder, tmp_path_factory):
    output = tmp_path_factory.mktemp("blend")
    graphpool.train(rows_of(40), model="hipool", encoder=encoder, output=output, chunk_length=12)
    return output


def with_stage(folder, count, least_margin):
    predictor = Predictor.from_pretrained(folder)
    stage = {"count": count, "least_margin": least_margin}
    predictor.model.config.fast_path |= {"least_margin": None, "few_chunks": stage}
    chunks = []
    encoder = predictor.model.model.encoder
    encoder.register_forward_hook(lambda _, __, output: chunks.extend(output.last_hidden_state))
    return predictor, chunks


@torch.no_grad()
def by_hand(predictor, text, count):
    """The probabilities from a few chunks, of which the first also carries the n-grams of the unread ones."""
    model = predictor.model
    (nodes,), _ = model.model.encode_chunks(**predictor.tokenizer(text, return_tensors="pt"))
    read = sorted({round(place) for place in np.linspace(0, len(nodes) - 1, count)})
    layout = model.model.pre_classifier.layout
    for place in set(range(len(nodes))) - set(read):
        layout.shares(nodes)[0] += layout.shares(nodes)[place]
    return model(chunk_vectors=nodes[None, read]).logits.softmax(dim=1)[0].numpy()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_sure_document_is_answered_from_those_chunks_and_all_its_ngrams(folder, count):
    predictor, chunks = with_stage(folder, count, least_margin=0)
    found = predictor.predict_proba(TEXTS, fast=True)
    counts = [len(text.split()) // 10 + (len(text.split()) % 10 > 0) for text in TEXTS]
    assert len(chunks) == sum(min(count, all_chunks) for all_chunks in counts)
    np.testing.assert_allclose(found, [by_hand(predictor, text, count) for text in TEXTS], atol=1e-5)
    paths = [record["path"] for record in predictor.predict(TEXTS, fast=True)]
    assert paths == ["fast" if all_chunks > count else "full" for all_chunks in counts]


def test_an_unsure_document_gets_the_full_answer_and_no_chunk_is_read_twice(folder):
    predictor, chunks = with_stage(folder, 2, least_margin=None)
    staged = predictor.predict(TEXTS, fast=True, max_novelty=0.9)
    read_in_stages = len(chunks)
    full = predictor.predict(TEXTS, max_novelty=0.9)
    assert len(chunks) == 2 * read_in_stages and {record["path"] for record in staged} == {"full"}
    for name in ("score", "novelty"):
        assert [record[name] for record in staged] == pytest.approx([record[name] for record in full], abs=1e-4)


def test_calibrating_sets_the_stage_anew(folder):
    predictor, _ = with_stage(folder, 2, least_margin=1e9)
    fast_path = predictor.calibrate(rows_of(40, seed=1)).model.config.fast_path
    assert fast_path.get("few_chunks", {}).get("least_margin") != 1e9
    assert fast_path["loss"] <= 0.003


def test_the_chunks_are_the_first_the_last_and_those_evenly_between():
    is_real = torch.arange(9) < torch.tensor([[9], [2], [1]])
    assert [row.nonzero()[:, 0].tolist() for row in chosen_chunks(is_real, 3)] == [[0, 4, 8], [0, 1], [0]]


def test_a_regression_reads_the_fewest_chunks_that_keep_its_correlation():
    config = tiny.model("hipool", num_labels=1, problem_type="regression").config
    full = torch.randn(2000, 1)
    truth = (full[:, 0] + 0.5 * torch.randn(2000)).numpy()
    tokens = torch.full((2000,), 1000.0)
    noises = {1: 0.3, 2: 0.05, 4: 0.01}
    stages = [
        FewChunks(count, noise * torch.randn(2000, 1), tokens * count / 10, tokens) for count, noise in noises.items()
    ]
    chosen = choose_fast_path(full + torch.randn(2000, 1), full, truth, config, stages)
    assert chosen.fields["least_margin"] is None and chosen.fields["few_chunks"]["count"] == 2
    assert chosen.work == pytest.approx(0.2)
