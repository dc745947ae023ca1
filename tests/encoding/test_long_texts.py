"""A huge text gets the tokens that it would get whole, without being tokenized whole."""

import random

import pytest
from transformers import AutoTokenizer

import graphpool
from graphpool import GraphpoolError
from graphpool.data.texts import Example
from graphpool.encoding import features, long_texts
from graphpool.encoding.long_texts import LongEncoding
from tests import tiny
from tests.explanations.test_explain import load

WORDS = ["river ", "unbelievably, ", "\n\n", "  ", "Café ", "日本語の文章です", "。", "🎉", "don't ", "x" * 120 + " "]


def text(seed, words=2000):
    return "".join(random.Random(seed).choices(WORDS, k=words))


@pytest.fixture
def small_pieces(monkeypatch):
    for module in (long_texts, features):
        monkeypatch.setattr(module, "PIECE_CHARACTERS", 1000)


@pytest.mark.parametrize("name", [tiny.REAL_ENCODER, "FacebookAI/roberta-base", "albert/albert-base-v2"])
def test_pieces_give_the_tokens_of_the_whole(name, small_pieces):
    tokenizer = AutoTokenizer.from_pretrained(name)
    for texts in ([text(0)], [text(1), text(2, 9)], [text(3, 9), text(4)], ["", " " * 5000 + "end"]):
        for side, limit in (("right", 10**9), ("right", 64), ("left", 65)):
            tokenizer.truncation_side = side
            whole = tokenizer(*texts, truncation=True, max_length=limit).encodings[0]
            found = LongEncoding(tokenizer, texts, limit, truncate=True)
            assert (found.ids.tolist(), found.type_ids.tolist()) == (whole.ids, whole.type_ids)
            assert (list(map(tuple, found.offsets)), found.sequence_ids) == (whole.offsets, whole.sequence_ids)


def test_tokenizing_stops_at_the_limit(kind, small_pieces, monkeypatch):
    model, tokenizer = load(kind)
    lengths, call = [], type(tokenizer).__call__
    monkeypatch.setattr(type(tokenizer), "__call__", lambda *a, **k: lengths.append(len(a[1])) or call(*a, **k))
    for module in (features, graphpool.modeling.chunking):
        monkeypatch.setattr(module, "MAX_DOCUMENT_TOKENS", 3000)
    featurizer, example = features.Featurizer(tokenizer, model.config), Example("book", "文" * 1_000_000)
    if kind == "hipool":
        with pytest.raises(GraphpoolError, match=r"book has at least .* tokens, and HiPool reads at most 3,000"):
            featurizer([example])
    else:
        assert len(featurizer([example])[0]["input_ids"]) == tiny.POSITIONS and featurizer.truncated == 1
    assert sum(lengths) < 10_000


def test_an_explanation_is_the_same_in_pieces(kind, monkeypatch, request):
    model, tokenizer = load(kind)
    expected = graphpool.explain(model, text(0, 200), tokenizer=tokenizer)
    request.getfixturevalue("small_pieces")
    assert graphpool.explain(model, text(0, 200), tokenizer=tokenizer) == expected
