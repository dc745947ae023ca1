"""Near-copies share a group, and different texts do not."""

import itertools
import random
import re
import string

import numpy as np
import pyarrow as pa
import pytest

from graphpool.data.copies import find_copies, words
from tests import tiny

DISCLAIMER = (
    "This message is meant only for the people it is addressed to. If it reached you by mistake, tell the sender and "
    "delete it. Nothing in it is an offer or advice, and the firm is not liable for any harm that it may cause."
)
OF_ONE_INTENT = [
    "what is my balance",
    "what is my balance in savings",
    "tell me what is my balance",
    "what is my savings balance",
    "how do i change my pin",
    "how do i change my pin abroad",
    "how do i change my passcode",
    "can i change my pin",
    "how much money do i have left",
    "how much money do i owe",
]
CHANGES = {
    "footer": lambda text: f"{text} Sent from my phone",
    "reply": lambda text: "Any news?\nOn 3 May, a customer wrote:\n" + re.sub("(?m)^", "> ", text),
    "forward": lambda text: f"Fwd: {text}\n\n{DISCLAIMER}",
    "numbers": lambda text: re.sub(r"\d+", "1,977.50", text),
    "cut end": lambda text: text[: len(text) * 4 // 5],
    "case and spacing": lambda text: "  ".join(text.upper().split()),
}


def families(texts, pairs=None):
    columns = {"text": texts} if pairs is None else {"text": texts, "text_pair": pairs}
    return find_copies(pa.table(columns)).tolist()


def invented_texts(count, length, letters=string.ascii_lowercase, gap=" "):
    generator = random.Random(length)
    vocabulary = ["".join(generator.choices(letters, k=3)) for _ in range(300)]
    texts = []
    for _ in range(count):
        chosen = generator.choices(vocabulary, k=length)
        chosen.insert(2, f" {generator.randrange(1000)} ")
        texts.append(gap.join(chosen))
    return texts


ORIGINALS = {
    "short": invented_texts(40, 8),
    "long": [re.sub(r"(.{60}\S*) ", "\\1\n", text) for text in invented_texts(40, 150)],
    "chinese": invented_texts(40, 40, letters=[chr(code) for code in range(0x4E00, 0x5000)], gap=""),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ORIGINALS)
def test_each_copy_joins_its_original_and_no_other(kind, change):
    texts = ORIGINALS[kind]
    assert families(texts + [CHANGES[change](text) for text in texts[:20]]) == [*range(40), *range(20)]


def test_two_edited_copies_are_joined_without_their_original():
    texts = ORIGINALS["long"]
    edited = [f"Hello {text[:300]} with an edit {text[300:]}" for text in texts]
    assert families([f"{text}\nRegards" for text in texts] + edited) == [*range(40), *range(40)]


def test_many_copies_of_a_text_are_not_taken_for_boilerplate():
    signatures = invented_texts(600, 4)
    texts = [f"{ORIGINALS['long'][index % 30]} {signature}" for index, signature in enumerate(signatures)]
    assert families(texts) == [*range(30)] * 20


@pytest.mark.parametrize("ending", ["", " Sent from my phone", f"\n{DISCLAIMER}"])
def test_different_messages_of_one_intent_stay_apart(ending):
    texts = [text + ending for text in OF_ONE_INTENT + ORIGINALS["short"]]
    assert families(texts) == list(range(len(texts)))


@pytest.mark.parametrize("hub", ["Thanks in advance", DISCLAIMER])
def test_a_text_that_stands_in_many_others_joins_none(hub):
    texts = [hub, *(f"{text}\n{hub}" for text in ORIGINALS["short"])]
    assert families(texts) == list(range(len(texts)))


def test_a_chain_of_overlapping_texts_is_broken_into_small_families():
    story = invented_texts(1, 1700)[0].split()
    found = families([" ".join(story[start : start + 40]) for start in range(0, 1600, 8)])
    assert np.bincount(found).max() <= 20
    assert sum(first == second for first, second in itertools.pairwise(found)) > 150


def test_pairs_are_copies_only_if_both_texts_are():
    first, second, third = ORIGINALS["long"][:3]
    assert families([first, first, third, first.upper()], [second, third, second, f"{second}\nBye"]) == [0, 1, 2, 0]


def test_texts_that_are_little_but_numbers_keep_them():
    assert families(["item 1", "item 2", "12 7 99 4", "12 7 99 5", "ITEM 1", ""]) == [0, 1, 2, 3, 0, 4]


@pytest.mark.parametrize("length", [(4, 10), (30, 300)])
def test_a_small_vocabulary_does_not_make_copies(length):
    assert max(families([row["text"] for row in tiny.labelled_rows(200, length)])) >= 198


def test_the_result_does_not_depend_on_the_size_of_batches(monkeypatch):
    texts = ORIGINALS["long"] + [f"Look {text[50:]} again" for text in ORIGINALS["long"]]
    monkeypatch.setattr(words, "_WORDS_IN_BLOCK", 100)
    in_pieces = pa.table({"text": pa.chunked_array([texts[:7], [], texts[7:]], pa.string())})
    assert find_copies(in_pieces).tolist() == [*range(40), *range(40)]
