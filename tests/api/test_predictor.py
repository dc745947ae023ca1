import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import graphpool
from graphpool import GraphpoolError, Predictor
from tests import tiny
from tests.modeling import reference
from tests.processes import cli, json_lines

TEXTS = ["the awful stone", "", "superb " + tiny.filler(40)]


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor.from_pretrained(trained)


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        iter,
        np.array,
        pl.Series,
        lambda texts: pd.Series(texts, index=[9, 1, 1]),
        lambda t: pd.DataFrame({"post": t}),
    ],
)
def test_any_sequence_gives_one_record_a_text(predictor, form):
    assert predictor.predict(form(TEXTS)) == predictor.predict(TEXTS)


def test_probabilities_follow_the_labels(predictor):
    records = predictor.predict(TEXTS)
    assert predictor.labels == ["bad", "good"] and [records[0]["label"], records[2]["label"]] == predictor.labels
    expected = [[record["scores"][label] for label in predictor.labels] for record in records]
    np.testing.assert_allclose(predictor.predict_proba(TEXTS), expected, atol=1e-6)
    assert predictor.predict([]) == [] and predictor.predict_proba([]).shape == (0, 2) and len(predictor.embed([])) == 0


def test_a_string_is_a_text_unless_it_plainly_names_a_file(predictor, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    tiny.write_jsonl(tmp_path / "data" / "train.jsonl", [{"text": text} for text in TEXTS])
    for text in ("data", ".", "/", "-", "and/or", "~nobody", "a\0b/c", "long/" * 2000):
        assert predictor.predict(text) == predictor.predict([text])
    for source in ("data/train.jsonl", "./data", Path("data")):
        assert predictor.predict(source) == [one | {"row": one["row"] + 1} for one in predictor.predict(TEXTS)]
    assert len(predictor.predict(["data/train.jsonl"])) == 1 and "no file" not in caplog.text
    assert len(predictor.predict("absent.csv")) == 1 and "There is no file 'absent.csv'" in caplog.text


def test_pairs_come_as_tuples_or_as_a_second_list(encoder):
    rows = [row | {"text_pair": "blue"} for row in tiny.labelled_rows(10)]
    predictor = graphpool.train(rows, encoder=encoder, epochs=1)
    expected = predictor.predict(rows[:1])
    assert (
        predictor.predict([(rows[0]["text"], "blue")]) == predictor.predict(rows[0]["text"], pairs="blue") == expected
    )
    with pytest.raises(GraphpoolError, match="reads pairs"):
        predictor.predict("blue")


@pytest.mark.parametrize("model", ["hipool", "vispool", "plain"])
def test_an_embedding_is_the_mean_of_the_last_layer_over_the_whole_text(model, encoder, tmp_path):
    limited = {"chunk_length": 12, "chunk_overlap": 4, "max_chunks": 2} if model == "hipool" else {}
    predictor = graphpool.train(
        tiny.labelled_rows(10), model=model, encoder=encoder, epochs=1, output=tmp_path / "m", **limited
    )
    bare = predictor.model.base_model if model == "plain" else predictor.model.model.encoder
    texts, expected = [*TEXTS, tiny.filler(200)], []
    for text in texts:
        chunks = reference.chunks(
            predictor.tokenizer(text).input_ids, length=12 if limited else tiny.POSITIONS, overlap=0
        )
        expected.append(torch.cat([bare(torch.tensor([chunk])).last_hidden_state[0] for chunk in chunks]).mean(dim=0))
    torch.testing.assert_close(torch.from_numpy(predictor.embed(texts)), torch.stack(expected))

    data = tiny.write_jsonl(tmp_path / "data.jsonl", [{"id": index, "text": text} for index, text in enumerate(texts)])
    written = json_lines(cli("embed", tmp_path / "m", data).stdout)
    assert written == [
        {"id": index, "embedding": vector, "row": index + 1}
        for index, vector in enumerate(predictor.embed(texts).tolist())
    ]
    assert cli("embed", tmp_path / "m", data, "--format=csv").stdout.startswith('"id","embedding:0","embedding:1"')


def test_a_predictor_that_has_been_used_pickles(kind, encoder):
    predictor = graphpool.train(tiny.labelled_rows(10), model=kind, encoder=encoder, **tiny.SETTINGS[kind])
    expected = predictor.predict(TEXTS)
    copy = pickle.loads(pickle.dumps(predictor))
    assert copy.predict(TEXTS) == expected and copy.training == predictor.training


def test_saving_gives_the_folder_that_train_gives(predictor, trained, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        predictor.save_pretrained(tmp_path)
    files = json.loads((trained / "training.json").read_text())["files"]
    assert all(
        (tmp_path / name).read_bytes() == (trained / name).read_bytes() for name in ("README.md", "model.safetensors")
    )
    assert {path.name for path in tmp_path.glob("[!.]*")} == {*files, "notes.txt"}
    assert Predictor.from_pretrained(tmp_path).predict(TEXTS) == predictor.predict(TEXTS)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(GraphpoolError, match=r"README\.md"):
        predictor.save_pretrained(tmp_path)


def test_bad_keywords_are_explained(predictor, trained):
    with pytest.raises(GraphpoolError, match="Did you mean 'text_column'"):
        predictor.predict(TEXTS, text_colum="a")
    with pytest.raises(GraphpoolError, match="Cannot use the device 'gpu'"):
        Predictor.from_pretrained(trained, device="gpu")


def test_tables_keep_text_as_text(predictor):
    html = predictor.predict([{"id": "<b>x</b>", "text": "blue"}] * 60)._repr_html_()
    assert html.count("<td>&lt;b&gt;x&lt;/b&gt;</td>") == 50 and "60 rows" in html
