import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphpool import GraphpoolError, HiPoolConfig
from graphpool.modeling.chunking import MAX_DOCUMENT_TOKENS, cut_chunks
from graphpool.modeling.length_groups import group_by_length
from tests import tiny
from tests.modeling import reference


def unpadded(values, mask):
    return [row[real].tolist() for row, real in zip(values, mask, strict=True)]


@given(
    texts=st.lists(st.lists(st.integers(2, 9), max_size=40), min_size=1, max_size=4),
    ends=st.sampled_from([([2], [3]), ([], [3]), ([2, 4], [3, 3]), ([], [])]),
    enclosed=st.booleans(),
    room=st.integers(1, 9),
    overlap_share=st.floats(0, 0.99),
    most=st.sampled_from([None, 1, 3]),
    left=st.booleans(),
)
def test_chunks_equal_the_loop(texts, ends, enclosed, room, overlap_share, most, left):
    prefix, suffix = ends
    texts = [prefix + text + suffix if enclosed else text for text in texts]
    length, overlap = room + len(prefix) + len(suffix), int(overlap_share * room)
    config = HiPoolConfig(
        chunk_length=length, chunk_overlap=overlap, chunk_prefix_ids=prefix, chunk_suffix_ids=suffix, max_chunks=most
    )
    ids = torch.tensor([[0] * (50 - len(text)) + text if left else text + [0] * (50 - len(text)) for text in texts])

    chunks = cut_chunks(ids, ids != 0, None, config)
    expected = [reference.chunks(text, length, overlap, prefix, suffix)[:most] for text in texts]
    assert chunks.counts.tolist() == [len(pieces) for pieces in expected]
    assert unpadded(chunks.input_ids, chunks.attention_mask) == [piece for pieces in expected for piece in pieces]


@pytest.mark.parametrize(("tokens", "count"), [(0, 1), (298, 1), (299, 2), (446, 2), (447, 3), (1_000_000, 6756)])
def test_default_chunks_advance_by_148(tokens, count):
    ids = torch.tensor([[2, *[7] * tokens, 3]])
    config = HiPoolConfig(chunk_prefix_ids=[2], chunk_suffix_ids=[3])
    assert cut_chunks(ids, ids > 0, None, config).counts.tolist() == [count]


@pytest.mark.parametrize(
    ("ids", "types", "expected"),
    [
        ([2, 5, 6, 7, 3, 8, 9, 10, 3], [0] * 5 + [1] * 4, [[0] * 5, [0, 0, 1, 1, 1], [1, 1, 1]]),
        ([2, 5, 3, 3], [0, 0, 0, 1], [[0, 0, 0, 1]]),
    ],
)
def test_a_pair_keeps_its_token_types(ids, types, expected):
    config = HiPoolConfig(chunk_length=5, chunk_overlap=0, chunk_prefix_ids=[2], chunk_suffix_ids=[3])
    ids = torch.tensor([ids])
    chunks = cut_chunks(ids, ids > 0, torch.tensor([types]), config)
    assert unpadded(chunks.token_type_ids, chunks.attention_mask) == expected


def test_a_document_over_the_limit_is_refused_unless_max_chunks_bounds_it():
    ids = torch.full((1, MAX_DOCUMENT_TOKENS + 1), 7)
    with pytest.raises(GraphpoolError, match="at most 2,000,000"):
        tiny.model("hipool")(ids)
    assert tiny.model("hipool", max_chunks=3).model(ids).chunk_mask.sum() == 3


@given(lengths=st.lists(st.integers(1, 300), max_size=60), budget=st.integers(1, 2000))
def test_groups_hold_each_sequence_once_within_budget_and_with_little_padding(lengths, budget):
    groups = group_by_length(lengths, budget)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        positions = len(group) * max(lengths[index] for index in group)
        assert positions <= budget or len(group) == 1
        assert positions <= 1.07 * sum(lengths[index] for index in group)
