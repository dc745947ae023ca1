"""A term that is written and registered in this one file gets all that the built-in terms get."""

import json
import random

import numpy as np
import onnxruntime
import pytest
import torch
from tokenizers import Tokenizer
from torch import nn
from torch.nn import functional as F

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.blending.terms import TERMS
from graphpool.blending.terms.term import Readout, SlicedTerm
from graphpool.blending.vector_ridge import vector_ridge
from graphpool.modeling.blend_head import TERM_MODULES
from graphpool.modeling.term_module import TokenModule
from tests import tiny

COMMA = tiny.VOCABULARY.index(",")


class CommaCount(TokenModule):
    """Gives the number of commas in a text, times a stored weight for each output."""

    name = "commas"

    def __init__(self, outputs):
        super().__init__()
        self.out_size = outputs
        self.weight = nn.Parameter(torch.zeros(outputs))

    @classmethod
    def build(cls, shape, sizes):
        return cls(shape.outputs) if cls.name in shape.further_terms else None

    def node_shares(self, tokens):
        return commas_in_nodes(tokens) * self.weight

    def traced_sum(self, ids):
        return (ids == COMMA).float().sum() * self.weight


def commas_in_nodes(tokens):
    is_comma = (tokens.ids == COMMA).long()
    return F.embedding_bag(is_comma, torch.tensor([[0.0], [1.0]]), tokens.starts, mode="sum")


class CommaTerm(SlicedTerm):
    name = "commas"
    prior = 20.0
    is_cheap = True

    def __init__(self, texts):
        self.ridge = vector_ridge(texts.ridge_targets)

    @classmethod
    def for_texts(cls, texts):
        return [cls(texts)]

    def add(self, texts):
        self.ridge.add(texts.rows, texts.map_tokens(commas_in_nodes))

    def solve(self):
        fit = self.ridge.solve()
        self.held_out = fit.held_out
        self.weight = fit.weights[0] / fit.deviation
        self.bias = -fit.mean * self.weight

    def add_to_shape(self, shape):
        shape.further_terms[CommaCount.name] = {}

    def install(self, head):
        head.commas.weight.copy_(self.weight)
        return self.fast_readout()

    def fast_readout(self):
        return Readout.identity(CommaCount.name, len(self.weight), self.bias)


@pytest.fixture
def registered():
    TERMS.append(CommaTerm)
    TERM_MODULES.append(CommaCount)
    yield
    TERMS.remove(CommaTerm)
    if CommaCount in TERM_MODULES:
        TERM_MODULES.remove(CommaCount)


def with_commas(count, seed):
    """Returns a text of any length, so that the other terms, which see shares, cannot tell the count."""
    generator = random.Random(seed)
    words = generator.choices(tiny.FILLER, k=generator.randint(2, 40)) + [","] * count
    generator.shuffle(words)
    return " ".join(words)


def test_a_new_term_is_fitted_weighed_saved_loaded_explained_and_exported(registered, kind, encoder, tmp_path):
    counts = [seed % 6 for seed in range(60)]
    rows = [{"text": with_commas(count, seed), "label": count + 0.5} for seed, count in enumerate(counts)]
    trained = graphpool.train(rows, model=kind, encoder=encoder, output=tmp_path / "model", **tiny.SETTINGS[kind])
    heaviest = max(trained.training["terms"], key=lambda term: term["weight"])
    assert heaviest["name"] == "commas" and heaviest["score"] > 0.999
    assert "| commas |" in (tmp_path / "model" / "README.md").read_text(encoding="utf-8")

    loaded = Predictor.from_pretrained(tmp_path / "model")
    texts = [with_commas(count, seed=100 + count) for count in range(6)]
    scores = [record["score"] for record in loaded.predict(texts)]
    assert scores == pytest.approx(np.arange(6) + 0.5, abs=0.35)
    fast = loaded.predict(texts, fast=True)
    assert [record["score"] for record in fast] == pytest.approx(scores, abs=0.35)

    text = "The blue river. Stone, paper, window, table, walk. Seven of the table."
    strongest = max(loaded.explain([text])[0].to_dict()["spans"], key=lambda span: span["score"])
    assert "," in text[strongest["start"] : strongest["end"]]

    loaded.export(tmp_path / "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx")
    tokenizer = Tokenizer.from_file(str(tmp_path / "onnx" / "tokenizer.json"))
    exported = [session.run(None, {"input_ids": [tokenizer.encode(text).ids]})[0].item() for text in texts]
    assert exported == pytest.approx(scores, abs=0.01)

    TERM_MODULES.remove(CommaCount)
    assert json.loads((tmp_path / "model" / "config.json").read_text())["blend"]["further_terms"]["commas"] == {}
    with pytest.raises(GraphpoolError, match=r"term 'commas'.*Upgrade graphpool"):
        Predictor.from_pretrained(tmp_path / "model")
