"""Tokenizing each distinct word once gives the ids that the tokenizer gives for the whole text."""

import random
import string

import pytest
from tokenizers import AddedToken
from transformers import AutoTokenizer

from graphpool.assembly.prefix import with_prefix
from graphpool.data.texts import Example
from graphpool.encoding import features, known_words
from graphpool.encoding.known_words import KnownWords
from graphpool.encoding.stored_tokens import StoredTokens
from tests import tiny

# Control characters that Python takes for white space, marks that combine, and letters that change with their case.
ODD_CHARACTERS = "\t\r\n\0\x0b\x0c\x1c\x1f\x7f\x85\xa0\xad\u200b\u2028\u3000\ufffd\u0301\u0338ΣİßǅÉ≠\u037e¿—日本🎉"
PIECES = [*ODD_CHARACTERS, *string.punctuation, *[" "] * 20, "River", "unbelievably", "42", "x" * 120, "[SEP]", "[sep]"]
TEXTS = ["".join(random.Random(seed).choices(PIECES, k=seed % 40)) for seed in range(600)]
TOKENIZERS = {
    "uncased": lambda: AutoTokenizer.from_pretrained(tiny.REAL_ENCODER),
    "cased": lambda: AutoTokenizer.from_pretrained(tiny.REAL_ENCODER, do_lower_case=False),
    "prefixed": lambda: with_prefix(tiny.tokenizer(), "blue river"),
}


@pytest.fixture
def featurizer_of(monkeypatch):
    monkeypatch.setattr(features, "_FEWEST_CHARACTERS_BY_WORD", 0)
    config = tiny.model("hipool").config
    return lambda tokenizer: features.Featurizer(tokenizer, config)


@pytest.mark.parametrize("name", TOKENIZERS)
def test_the_ids_are_those_of_the_tokenizer(name, featurizer_of, monkeypatch):
    monkeypatch.setattr(known_words, "_MOST_WORDS", 500)
    monkeypatch.setattr(known_words, "_MOST_BYTES_PER_CHARACTER", 1.6)
    tokenizer = TOKENIZERS[name]()
    featurizer = featurizer_of(tokenizer)
    stored = StoredTokens(featurizer, [Example("a row", text) for text in TEXTS])
    expected = tokenizer(TEXTS, verbose=False)
    for key in ("input_ids", "token_type_ids"):
        assert [text[key].tolist() for text in stored] == expected[key]
    assert 0 < len(featurizer._known_words) < 600


@pytest.mark.parametrize("normalized", [True, False])
def test_an_added_token_may_reach_across_a_space(normalized, featurizer_of):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens([AddedToken("blue river", normalized=normalized)])
    texts = ["the blue river", "the BLUE river", "the river"]
    found = featurizer_of(tokenizer)([Example("a row", text) for text in texts])
    assert [text["input_ids"].tolist() for text in found] == tokenizer(texts).input_ids


def test_a_tokenizer_that_reads_spaces_is_left_to_itself():
    assert KnownWords.of(AutoTokenizer.from_pretrained("FacebookAI/roberta-base")) is None
