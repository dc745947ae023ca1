"""A table is parsed once, in bounded memory, however many checks go through its rows."""

import csv
import json
import shutil
import tracemalloc
from collections import Counter
from types import SimpleNamespace

import openpyxl
import pytest
from openpyxl.worksheet._reader import WorkSheetParser

from graphpool import GraphpoolError, load_data
from graphpool.data.texts import stream_examples
from graphpool.readers import raw_file, row_store
from graphpool.readers.sources import open_source
from graphpool.readers.table import ReadOptions
from tests.readers.documents import write
from tests.readers.test_forms import FORMS, delimited, read, records

ROWS = [(f"this is text <{number}>", "ab"[number % 2]) for number in range(300)]
# The dialect and the header of a grid are worked out from its first 40 rows.
LATER_TEXTS = [text for text, _ in ROWS[40:]]
FILES = FORMS | {
    "nested.jsonl": lambda rows: "\n".join(json.dumps({"data": one}) for one in records(rows)).encode(),
    "wrapped.json": lambda rows: json.dumps({"rows": records(rows)}).encode(),
}
NAMES = ["clean.csv", "tabs.Tsv", "lines.jsonl", "array.JSON", "nested.jsonl", "wrapped.json", "book.XLSX"]


@pytest.fixture
def times_parsed(monkeypatch):
    """Returns how often the parsers of csv, json and openpyxl have produced each of the later texts, as a set."""
    parsed = []
    read_csv, decode_json, parse_cell = csv.reader, json.JSONDecoder.raw_decode, WorkSheetParser.parse_cell

    def noted(value):
        parsed.append(repr(value))
        return value

    monkeypatch.setattr(csv, "reader", lambda *given, **named: map(noted, read_csv(*given, **named)))
    monkeypatch.setattr(json.JSONDecoder, "raw_decode", lambda *given, **named: noted(decode_json(*given, **named)))
    monkeypatch.setattr(WorkSheetParser, "parse_cell", lambda *given: noted(parse_cell(*given)))
    # Small blocks, so that these tables take many.
    monkeypatch.setattr(row_store, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(row_store, "_MOST_BYTES_IN_MEMORY", 2000)
    return lambda: set(map("".join(parsed).count, LATER_TEXTS))


def texts_to_predict(source):
    return [example.text for example in stream_examples(source, ReadOptions(), None, False).examples]


@pytest.mark.parametrize("name", NAMES)
def test_load_data_parses_each_row_once(name, times_parsed, tmp_path):
    assert read(write(tmp_path, {name: FILES[name](ROWS)}) / name) == ROWS
    assert times_parsed() == {1}


@pytest.mark.parametrize("name", NAMES)
def test_predicting_parses_each_row_once(name, times_parsed, tmp_path):
    assert texts_to_predict(write(tmp_path, {name: FILES[name](ROWS)}) / name) == [text for text, _ in ROWS]
    assert times_parsed() == {1}


def test_a_sheet_that_is_found_beside_its_documents_is_parsed_once(times_parsed, tmp_path):
    sheet = delimited([(f"{label}.txt", label, text) for text, label in ROWS], header=("file", "label", "note"))
    write(tmp_path, {"sheet.csv": sheet, "a.txt": "one", "b.txt": "two"})
    assert Counter(read(tmp_path)) == {("one", "a"): 150, ("two", "b"): 150}
    assert times_parsed() == {1}


@pytest.mark.parametrize("name", ["clean.csv", "lines.jsonl"])
def test_a_table_is_parsed_again_where_the_disk_has_no_room(name, times_parsed, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert read(write(tmp_path, {name: FILES[name](ROWS)}) / name) == ROWS
    assert max(times_parsed()) > 1


def test_passes_may_overtake_each_other_and_all_meet_a_bad_row(times_parsed, tmp_path):
    write(tmp_path, {"d.csv": delimited(ROWS) + "cut short"})
    table = open_source(tmp_path / "d.csv", ReadOptions(), allow_prose=False)["train"]
    passes = [table.rows(), table.rows()]
    for start in range(0, 300, 50):
        passes.reverse()
        for rows in passes:
            assert [tuple(next(rows).cells.values()) for _ in range(50)] == ROWS[start : start + 50]
    for rows in passes:
        with pytest.raises(GraphpoolError, match="row 302 has 1 cell"):
            next(rows)


def test_deeply_nested_json_is_kept(tmp_path):
    line = '{"text": "one", "extra": ' + "[" * 700 + "]" * 700 + "}\n"
    table = open_source(write(tmp_path, {"d.jsonl": line * 2}) / "d.jsonl", ReadOptions(), allow_prose=False)["train"]
    assert [row.cells["text"] for row in table.rows()] == ["one", "one"]


@pytest.mark.parametrize("name", ["clean.csv", "lines.jsonl", "array.JSON"])
def test_the_rows_are_not_held_in_memory(name, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_file, "_LARGEST_HELD", 0)
    write(tmp_path, {name: FILES[name]([("word " * 2000, "a")] * 3000)})  # 30 MB
    tracemalloc.start()
    try:
        count = sum(1 for _ in stream_examples(tmp_path / name, ReadOptions(), None, False).examples)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 3000
    assert peak_bytes < 12_000_000


def test_a_spreadsheet_error_is_reported_once(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in [("text", "label", "note"), ("one", "a", "#DIV/0!"), ("two", "b")]:
        book.active.append(row)
    book.save(tmp_path / "d.xlsx")
    assert len(load_data(tmp_path / "d.xlsx")["train"]) == 2
    assert caplog.text.count("row 2 holds the spreadsheet error #DIV/0!") == 1
