"""The formats of results, read back with other libraries or compared with their literal bytes."""

import gzip
import io

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from graphpool import GraphpoolError
from graphpool.writers.output_format import TextFormat
from graphpool.writers.records import OUTPUT_FORMATS, choose_format, write_records

RECORDS = [
    {"id": 1, "labels": ["=a", "é"], "scores": {"=a": 0.75, "é": 0.5}},
    {"id": "x", "labels": [], "scores": {"=a": 0.25, "é": 0.125}},
]
JSON_LINES = (
    '{"id": 1, "labels": ["=a", "\\u00e9"], "scores": {"=a": 0.75, "\\u00e9": 0.5}}\n'
    '{"id": "x", "labels": [], "scores": {"=a": 0.25, "\\u00e9": 0.125}}\n'
)
CSV = '"id","labels","score:=a","score:é"\n1,"\'=a|é",0.75,0.5\n"x","",0.25,0.125\n'


def write(path):
    write_records(iter(RECORDS), path, choose_format(path, None, overwrite=False))
    return path


@pytest.mark.parametrize(("name", "text", "start"), [("jsonl", JSON_LINES, b""), ("csv", CSV, b"\xef\xbb\xbf")])
def test_a_text_format_goes_to_a_stream_a_file_and_a_compressed_file(name, text, start, tmp_path):
    stream = io.StringIO()
    write_records(RECORDS, stream, name)
    assert stream.getvalue() == text
    assert write(tmp_path / f"a.{name}").read_bytes() == start + text.encode()
    assert gzip.decompress(write(tmp_path / f"a.{name}.gz").read_bytes()) == start + text.encode()


def test_parquet_keeps_lists_and_writes_a_mixed_column_as_text(tmp_path, caplog):
    table = parquet.read_table(write(tmp_path / "a.parquet"))
    assert table.schema.types == [pa.string(), pa.list_(pa.string()), pa.float64(), pa.float64()]
    assert table.column("id").to_pylist() == ["1", "x"]
    assert table.column("labels").to_pylist() == [["=a", "é"], []]
    assert "'id' has several" in caplog.text


def test_a_workbook_holds_no_formula(tmp_path):
    sheet = openpyxl.load_workbook(write(tmp_path / "a.xlsx"))["results"]
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [(1, "n"), ("=a|é", "s"), (0.75, "n"), (0.5, "n")]


@pytest.mark.parametrize(
    ("output", "requested", "message"),
    [
        (None, "xml", "no format 'xml'. Choose from jsonl, csv, xlsx, parquet"),
        (None, "xlsx", "xlsx needs a file. Pass output='results.xlsx'"),
        ("a.tsv", None, "Results cannot be .tsv"),
        ("a.xlsx.gz", None, "xlsx cannot be compressed with gzip"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused(output, requested, message):
    with pytest.raises(GraphpoolError, match=message):
        choose_format(output, requested, overwrite=False)


def test_a_new_format_is_one_class_and_one_entry(tmp_path, monkeypatch):
    class FirstColumn(TextFormat):
        name = "first"
        extensions = (".first",)

        def write_stream(self, table, stream):
            stream.writelines(f"{row[0]}\n" for row in table.rows())

    monkeypatch.setitem(OUTPUT_FORMATS, FirstColumn.name, FirstColumn())
    assert write(tmp_path / "a.first").read_text() == "id\n1\nx\n"
