"""A reading option is refused if its value is not valid, and gets one warning if it has no effect."""

import re

import datasets
import pytest

from graphpool import GraphpoolError, load_data
from tests.readers.documents import pdf, write
from tests.readers.test_forms import FORMS, parquet_bytes, workbook

ROWS = [("the lamp broke at once", "a"), ("the oven works very well", "b")]
COLUMNS = {"text": [text for text, _ in ROWS], "label": ["a", "b"]}
CSV = FORMS["clean.csv"](ROWS)
PARQUET = parquet_bytes(ROWS)
ALL = {"encoding": "utf-8", "header": True, "quotes": "double", "files_folder": ".", "skip_unreadable": True}
FOR_CSV = {"encoding", "header", "quotes"}


def warned_of(caplog):
    return sorted(re.findall(r"(\w+)= has no effect", caplog.text))


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("encoding", "junk"),
        ("encoding", "rot13"),
        ("encoding", 8),
        ("header", "no"),
        ("quotes", "junk"),
        ("subset", ["a", "b"]),
        ("files_folder", "no such folder"),
        ("files_folder", 5),
        ("plain_text", "line"),
        ("skip_unreadable", "no"),
    ],
)
def test_an_invalid_value_is_refused_by_name(keyword, value):
    with pytest.raises(GraphpoolError, match=f"{keyword}=") as refusal:
        load_data(COLUMNS, **{keyword: value})
    assert str(value) in str(refusal.value)


def test_data_in_memory_uses_none_of_them(caplog):
    options = ALL | {"header": False, "subset": "first", "plain_text": "lines"}
    assert load_data({"train": COLUMNS, "test": COLUMNS}, **options)["test"]["text"][:] == COLUMNS["text"]
    assert warned_of(caplog) == sorted(options)


def test_the_defaults_get_no_warning(caplog):
    load_data(COLUMNS, **dict.fromkeys(ALL) | {"skip_unreadable": False})
    assert warned_of(caplog) == []


@pytest.mark.parametrize(
    ("files", "used"),
    [
        ({"d.csv": CSV}, FOR_CSV),
        ({"d.jsonl": FORMS["lines.jsonl"](ROWS)}, {"encoding"}),
        ({"d.xlsx": workbook(ROWS)}, {"header"}),
        ({"d.parquet": PARQUET}, set()),
        ({"d/train.parquet": PARQUET, "d/dev.parquet": PARQUET, "d/test.csv": CSV}, FOR_CSV),
        ({"d/a/1.pdf": pdf("one"), "d/b/2.pdf": pdf("two")}, {"skip_unreadable"}),
        ({"d/a/1.pdf": pdf("one"), "d/b/2.txt": "two"}, {"skip_unreadable", "encoding"}),
        (
            {"d.parquet": parquet_bytes([("1.txt", "a"), ("2.txt", "b")]), "1.txt": "one", "2.txt": "two"},
            {"skip_unreadable", "encoding", "files_folder"},
        ),
    ],
    ids=["csv", "json", "workbook", "parquet", "mixed splits", "pdf", "mixed documents", "named files"],
)
def test_only_the_options_that_no_file_uses_get_a_warning(files, used, tmp_path, caplog):
    load_data(next(write(tmp_path, files).glob("d*")), **ALL)
    assert warned_of(caplog) == sorted(ALL.keys() - used)


@pytest.mark.parametrize(
    ("files", "options", "unused"),
    [
        ({"d.txt": "one\ntwo\n"}, {"plain_text": "lines", "encoding": "utf-8"}, []),
        ({"d.txt": "one\ntwo\n"}, {"plain_text": "lines", "header": False}, ["header"]),
        ({"d/1.txt": "one\ntwo\n", "d/2.txt": "six"}, {"plain_text": "lines"}, ["plain_text"]),
        ({"d/a/1.txt": "one", "d/b/2.txt": "two"}, {"subset": "a"}, ["subset"]),
        ({"d/de/train.csv": CSV, "d/en/train.csv": CSV}, {"subset": "de"}, []),
        ({"d.xlsx": workbook(ROWS)}, {"subset": "Sheet"}, []),
    ],
)
def test_plain_text_and_subset(files, options, unused, tmp_path, caplog):
    load_data(next(write(tmp_path, files).glob("d*")), **options)
    assert warned_of(caplog) == unused


def test_a_hub_dataset_uses_only_its_subset(monkeypatch, caplog):
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: datasets.Dataset.from_dict(COLUMNS))
    load_data("owner/reviews", subset="first", encoding="utf-8")
    assert warned_of(caplog) == ["encoding"]
