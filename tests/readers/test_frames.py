"""A dict in memory holds columns or splits, and is never taken for the other."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest

from graphpool import GraphpoolError, load_data
from tests.readers.test_forms import read

TEXTS = ["the lamp broke at once", "the oven works very well"]
COLUMNS = {"text": TEXTS, "label": ["bad", "good"]}
ROWS = list(zip(*COLUMNS.values(), strict=True))


@pytest.mark.parametrize("name", ["train", "test", "validation"])
@pytest.mark.parametrize("cells", [["yes", "no"], [True, False]])
@pytest.mark.parametrize("column", [list, tuple, np.array, pd.Series, pl.Series])
def test_a_column_may_be_called_like_a_split(name, cells, column):
    data = {key: column(values) for key, values in (COLUMNS | {name: cells}).items()}
    assert list(load_data(data)) == ["train"]
    assert read(data) == ROWS


def test_such_a_column_may_be_the_text_or_the_label():
    assert read({"train": TEXTS, "label": ["bad", "good"]}) == ROWS
    assert read({"Beitrag": TEXTS, "train": ["bad", "good"]}) == ROWS
    assert read({"train": TEXTS, "test": ["bad", "good"]}, text_column="train") == ROWS


def test_columns_of_unequal_length_are_refused_and_not_taken_for_splits():
    with pytest.raises(GraphpoolError, match="'text' has 2, 'train' has 1"):
        load_data({"text": TEXTS, "train": ["yes"]})


@pytest.mark.parametrize(
    "split", [dict, pd.DataFrame, pl.DataFrame, datasets.Dataset.from_dict, lambda one: pl.DataFrame(one).to_dicts()]
)
def test_a_dict_of_tables_holds_splits(split):
    data = {"train": split(COLUMNS), "extra": split(COLUMNS)}
    assert read(data) == read(data, "extra") == ROWS


def test_frames_are_splits_whatever_their_names():
    assert read({"dev": pd.DataFrame(COLUMNS)}, "validation") == ROWS


@pytest.mark.parametrize("others", [{"test": TEXTS[::-1]}, {"unsupervised": TEXTS[:1]}])
def test_a_dict_of_lists_of_texts_holds_splits(others):
    data = {"train": TEXTS} | others
    assert {name: rows["text"][:] for name, rows in load_data(data).items()} == data
