import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphpool import Explanation, Span
from graphpool.explanations.evidence import Picture
from tests.explanations.test_explain import assert_spans_cover


def explanation(text, scores):
    words = zip(re.finditer(r"\w+|\S", text), scores, strict=False)
    spans = [Span(*word.span(), score) for word, score in words]
    return Explanation(text, None, {}, "a", spans, Picture(), spans_are_words=True)


@pytest.mark.parametrize(
    ("text", "scores", "expected"),
    [
        ("my card was billed twice today", [0.1, 2, 0.2, 3, 1.5, -2], [("billed twice", 4.5), ("card", 2)]),
        ("late, broken", [2, 1.5, 3], [("broken", 3), ("late", 2)]),
        ("it didn't arrive", [0, 1, -0.5, 1, 2], [("didn't arrive", 3.5)]),
        ("a b c d e f", [1, 2, 3, 3, 2, 1.5], [("b c d e", 10), ("f", 1.5)]),
    ],
)
def test_strong_neighbours_are_quoted_as_one_phrase(text, scores, expected):
    assert [(one["text"], one["score"]) for one in explanation(text, scores).quotations(2)] == expected


@given(st.text("ab '-,中", max_size=12), st.lists(st.integers(-3, 3), min_size=12, max_size=12))
def test_the_phrases_hold_every_word_and_every_score_once(text, scores):
    explained = explanation(text, scores)
    assert_spans_cover(text, explained.phrases())
    assert sum(span.score for span in explained.phrases()) == sum(span.score for span in explained.spans)
