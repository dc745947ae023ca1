"""Every form of data in Python gives what the file gives."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest

import graphpool
from graphpool import GraphpoolError, load_data
from tests import tiny

ROWS = tiny.labelled_rows(6)
SEVERAL = [row | {"label": ["a", "b"][: index % 3]} for index, row in enumerate(ROWS)]
FORMS = {
    "dicts": list,
    "generator": iter,
    "columns": lambda rows: {key: [row[key] for row in rows] for key in rows[0]},
    "pandas": pd.DataFrame,
    "repeated index": lambda rows: pd.DataFrame(rows, index=[7, 7, 3, 2, 1, 7]),
    "two-level index": lambda rows: pd.DataFrame(
        rows, index=pd.MultiIndex.from_product([[1, 2], [1, 2, 3]], names=["text", "n"])
    ),
    "arrays in cells": lambda rows: pl.DataFrame(rows).to_pandas(),
    "arrow types": lambda rows: pl.DataFrame(rows).to_pandas(use_pyarrow_extension_array=True),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "dataset": datasets.Dataset.from_list,
    "shuffled dataset": lambda rows: (
        datasets.Dataset.from_list(rows[::-1]).select(range(5, -1, -1)).with_format("torch")
    ),
    "dataset dict": lambda rows: datasets.DatasetDict(train=datasets.Dataset.from_list(rows)),
    "splits": lambda rows: {"train": pd.DataFrame(rows)},
    "loaded": lambda rows: load_data(rows),
}


def same(first, second):
    return first.to_dict() == second.to_dict() and first.features == second.features


@pytest.mark.parametrize("rows", [ROWS, SEVERAL, [row | {"label": i / 4} for i, row in enumerate(ROWS)]])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_file_does(form, rows, tmp_path):
    assert same(load_data(FORMS[form](rows))["train"], load_data(tiny.write_jsonl(tmp_path / "d.jsonl", rows))["train"])


def test_categories_are_read_by_value():
    frames = [
        pd.DataFrame(ROWS).astype({"label": pd.CategoricalDtype(["unused", "good", "bad"]), "text": "category"}),
        pl.DataFrame(ROWS).cast({"label": pl.Enum(["unused", "good", "bad"]), "text": pl.Categorical}),
    ]
    assert all(same(load_data(frame)["train"], load_data(ROWS)["train"]) for frame in frames)


def test_numbered_columns_can_be_named():
    frame = pd.DataFrame([(row["label"], row["text"]) for row in ROWS])
    assert same(load_data(frame, text_column=1, label_column=0)["train"], load_data(ROWS)["train"])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_missing_value_is_named_and_never_becomes_a_word(missing, caplog):
    frame = pd.DataFrame(ROWS, dtype=object)
    frame.loc[2, "label"] = missing
    assert list(load_data(frame)["unlabelled"]["text"]) == [ROWS[2]["text"]] and "position 2" in caplog.text
    frame.loc[4, "text"] = missing
    with pytest.raises(GraphpoolError, match="position 4 lacks its text"):
        load_data(frame)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (5, "Pass a path, a pandas or Polars frame"),
        ([], "no rows"),
        (["a", 5], "position 1 is 5"),
        ([{"text": "a"}, "b"], "all dicts"),
        ({"text": "one row", "label": "a"}, "put the dict in a list"),
        ({"text": ["a"], "label": []}, "'text' has 1, 'label' has 0"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "two columns named"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(GraphpoolError, match=message) as raised:
        graphpool.train(data)
    assert "--" not in str(raised.value)
