"""Each text is encoded once, and what comes back is what was encoded."""

import os

import numpy as np
import psutil
import pytest
import torch

import graphpool
from graphpool.encoding.frozen_pass import FrozenPass
from graphpool.encoding.vector_store import Entry, VectorStore
from tests import tiny
from tests.modeling import reference

ROWS = tiny.labelled_rows(30, words=(5, 30))


@pytest.fixture
def fit(encoder):
    return lambda rows, kind="hipool", **options: graphpool.train(
        rows, model=kind, encoder=encoder, **tiny.SETTINGS[kind] | options
    ).model.state_dict()


def test_ten_new_rows_encode_ten_rows(fit, kind, encoded):
    fit(ROWS[10:], kind)
    encoded.clear()
    fit(ROWS + ROWS[:3], kind)
    assert len(encoded) == 10


@pytest.mark.slow
def test_what_changes_the_vectors_encodes_again_and_nothing_else(fit, encoded, tmp_path):
    changes = [({}, 8), ({"hierarchy": "gat", "seed": 1}, 0), ({"max_chunks": 1}, 0), ({"epochs": 1}, 0)]
    changes += [
        ({"chunk_pooling": "cls"}, 8),
        ({"chunk_overlap": 2}, 8),
        ({"prefix": "blue"}, 8),
        ({"cache": tmp_path}, 8),
    ]
    for change, new in [*changes, ({"epochs": 1, "bf16": True}, 8), ({"text_config": {"hidden_act": "relu"}}, 8)]:
        encoded.clear()
        # A label that is a word would be encoded too.
        fit([row | {"label": row["label"][0]} for row in ROWS[:8]], **change)
        assert len(encoded) == new, change


@pytest.mark.parametrize("suffix", [".vectors", ".index"])
@pytest.mark.parametrize(
    "damage",
    [lambda old: old[:100] + bytes(40) + old[140:], lambda old: old[:-7], lambda old: b""],
    ids=["zeroed", "cut", "empty"],
)
def test_a_damaged_entry_is_encoded_again(suffix, damage, cache, encoded):
    model, texts = (
        tiny.model("hipool"),
        [{"input_ids": torch.tensor(tiny.token_ids(length))} for length in range(5, 45, 4)],
    )
    expected = [one.nodes.clone() for one in FrozenPass(model, cache)(texts, "texts")[0]]
    (path,) = cache.rglob(f"*{suffix}")
    is_total = not path.write_bytes(damage(path.read_bytes()))
    for counts in ([10] if is_total else [1, 2], [0]):
        encoded.clear()
        torch.testing.assert_close([one.nodes for one in FrozenPass(model, cache)(texts, "texts")[0]], expected)
        assert len(encoded) in counts


def test_a_stopped_run_keeps_what_it_encoded(fit, encoded, monkeypatch):
    put = VectorStore.put

    def stopping(*arguments):
        if len(stored) == 12:
            raise KeyboardInterrupt
        stored.append(put(*arguments))

    stored = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(VectorStore, "put", stopping)
        fit(ROWS)
    encoded.clear()
    fit(ROWS)
    assert len(encoded) == len(ROWS) + len(["bad", "good"]) - 12


@pytest.mark.parametrize("limits", [(None, 2), (2, None), (2, 3)])
def test_stored_vectors_equal_fresh_ones_whatever_limit_filled_the_store(limits, cache):
    texts = [{"input_ids": torch.tensor(tiny.token_ids(length))} for length in (0, 3, 13, 50)]
    for limit in limits:
        torch.manual_seed(0)
        model = tiny.model("hipool", max_chunks=limit)
        for text, one in zip(texts, FrozenPass(model, cache)(texts, "texts")[0], strict=True):
            torch.testing.assert_close(
                one.nodes[:, -1], model.model.encode_chunks(text["input_ids"][None])[0][0].half()
            )
            assert (
                one.sizes.tolist()
                == [len(chunk) for chunk in reference.chunks(text["input_ids"].tolist(), 12, 6)][:limit]
            )


@pytest.mark.slow
def test_turned_off_or_unwritable_it_gives_the_same_model(fit, cache, tmp_path, monkeypatch, caplog):
    expected = fit(ROWS[:8], cache=tmp_path / "usual")
    (tmp_path / "file").touch()
    torch.testing.assert_close(
        fit(ROWS[:8], cache=tmp_path / "file", output=tmp_path / "model"), expected, rtol=0, atol=0
    )
    assert "stay in memory" in caplog.text
    monkeypatch.setenv("GRAPHPOOL_CACHE_GB", "0")
    torch.testing.assert_close(fit(ROWS[:8]), expected, rtol=0, atol=0)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_past_its_size_it_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setenv("GRAPHPOOL_CACHE_GB", "2.5e-6")
    key, values = bytes(16), np.arange(500, dtype=np.float16)
    for age, name in enumerate("abc"):
        VectorStore(cache, name).put(key, Entry(values, 1.0))
        os.utime(next((cache / "vectors" / name).glob("*.vectors")), (age, age))
    assert (VectorStore(cache, "a").get(key).values == values).all()
    VectorStore(cache, "d").trim()
    assert [bool(VectorStore(cache, name).get(key)) for name in "abc"] == [True, False, True]


def numbered(number):
    return number.to_bytes(16, "little"), Entry(np.full(50, number, np.float16), 1.0)


@pytest.mark.parametrize("other_encoder", ["a", "b"])
def test_a_run_keeps_its_vectors_while_another_trims_the_cache(other_encoder, cache, monkeypatch):
    # Each segment holds two entries, and the cache ten.
    monkeypatch.setenv("GRAPHPOOL_CACHE_GB", "1e-6")
    VectorStore(cache, "a").put(*numbered(0))
    run = VectorStore(cache, "a")
    earlier = run.get(numbered(0)[0]).location
    for number in range(1, 40):
        run.put(*numbered(number))
        with monkeypatch.context() as patch:
            patch.setenv("GRAPHPOOL_CACHE_GB", "1e-9")
            VectorStore(cache, other_encoder).trim()
        if number % 7 == 0:
            run.refresh()
    assert run.read(earlier).tolist() == [0] * 50
    assert all(run.get(numbered(number)[0]).values.tolist() == [number] * 50 for number in range(1, 40))
    if os.name == "posix":
        assert not list(cache.glob("vectors/*/*"))


def test_the_vectors_of_many_earlier_runs_hold_no_file_open(cache):
    for number in range(300):
        earlier = VectorStore(cache, f"run-{number}")
        earlier.put(*numbered(number))
    del earlier
    (cache / "vectors" / "all").mkdir()
    for path in list(cache.glob("vectors/run-*/*")):
        path.rename(cache / "vectors" / "all" / path.name)
    store = VectorStore(cache, "all")
    entries = [store.get(numbered(number)[0]) for number in range(300)]
    assert [entry.values[0] for entry in entries] == list(range(300))
    if os.name == "posix":
        assert not [file for file in psutil.Process().open_files() if cache.name in file.path]
