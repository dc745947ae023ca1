"""Bad input is refused with the file, the row and the fix."""

import gzip

import pytest

from graphpool import GraphpoolError, load_data
from graphpool.readers import raw_file
from graphpool.readers.table import MAX_CELL_CHARACTERS
from tests.readers.test_forms import FORMS, ROWS

GOOD = "text,label\none,a\ntwo,b\n"
LINE = '{"text": "one", "label": "a"}'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", GOOD + "three, and more,a\n", r"d\.csv, row 4 has 3 cell.*quotes"),
        ("d.csv", GOOD + "cut sho", r"d\.csv, row 4 has 1 cell"),
        ("d.csv", GOOD + '"open,a\nfour,b\n', r"d\.csv, row 4 has a quote that is not closed"),
        ("d.csv", GOOD + " ,a\n,b\n", r"d\.csv, row 4 lacks its text.*1 more rows, such as .*row 5.*Fill it in"),
        ("d.csv", GOOD + "three,A\n", r"d\.csv, row 4 has the label 'A'.*row 2 has 'a'.*case or spaces"),
        ("d.csv", GOOD + "three,b \n", r"row 4 has the label 'b '.*case or spaces"),
        ("d.tsv", 'text\tlabel\n"stray\ta\nlost?\tb\nstray"\ta\n', "row 2 opens a quote.*one row or several"),
        ("d.csv", GOOD + GOOD, "row 4 repeats the header"),
        ("d.csv", "text,label\none,a\ntwo,a\n", "only the label 'a'.*at least two classes"),
        ("d.csv", "text,label\n", "no rows below its header"),
        ("d.csv", "\n\n", "is empty"),
        ("d.csv", "text,Text,label\n1,2,3\n", "two columns named"),
        ("d.csv", "a fine film,good\nan awful film,bad\nso so,good\n", "seems to have no header"),
        ("d.csv", "text,label\n" + "t,0.5\nt,1.5\n" * 5 + "t,NA\n", r"row 12: the target 'NA' is not a plain number"),
        ("d.csv", "text;label\nt;1,250\nt;950\n", "thousands separators"),
        ("d.csv", "text,x,y,z\nt t t,1,0,1\nt t t,0,,1\nt t t,1,1,0\n", "row 3 has '' in the label column 'y'"),
        ("d.csv", GOOD.encode("utf-16-le"), "encoding='utf-16-le'"),
        ("d.csv", GOOD.encode("utf-8-sig") + b"\x81,a\n", r"d\.csv, line 4: not valid.*encoding="),
        ("d.jsonl", f'{LINE}\n\n{{"text": "two"', r"d\.jsonl, row 3 is not valid JSON"),
        ("d.jsonl", f"{LINE}\n5\n", "row 2 is 5, not an object"),
        ("d.jsonl", f'{LINE}\n{{"label": "b"}}\n', "row 2 lacks its text"),
        ("d.jsonl", f'{LINE}\n{{"text": ["x"], "label": "b"}}\n', "row 2: the column 'text' holds"),
        ("d.jsonl", f'{LINE}\n{{"text": "x", "label": {{"b": 1}}}}\n', "row 2: .* is not a label"),
        ("d.jsonl", f'{LINE}\n{{"text": "\\ud83d", "label": "b"}}\n', "row 2: .*half of a Unicode pair"),
        ("d.jsonl", f'{LINE}\n{{"text": "x", "label": "\\ud83d"}}\n', "row 2: .*half of a Unicode pair"),
        ("d.json", f'[{LINE}, {{"text": "\\ud83d", "label": "b"}}]', "row 2: .*half of a Unicode pair"),
        ("d.json", f"[{LINE}, {LINE}", "row 2 is followed by neither"),
        ("d.json", f'[{LINE}, {{"text": oops}}]', "row 2 is not valid JSON"),
        ("d.json", f"[{LINE}] [{LINE}]", "goes on after the array"),
        ("d.json", "[" * 100_000, "not valid JSON"),
        ("d.csv.gz", gzip.compress(GOOD.encode())[:-6], "damaged gzip"),
        ("d.parquet", FORMS["table.parquet"](ROWS)[:-20], "damaged Parquet"),
        ("d.xlsx", FORMS["book.XLSX"](ROWS)[:-200], "not a readable .xlsx"),
        ("d.xls", b"\xd0\xcf\x11\xe0" + bytes(99), "is encrypted or damaged. Save it as .xlsx"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_bad_files(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(GraphpoolError, match=message):
        load_data(tmp_path / name)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "holds no data"),
        (["a.csv", "b.csv"], "several tables"),
        (["train.csv", "dev.csv", "val.csv"], "more than one validation split"),
    ],
)
def test_bad_folders(files, message, tmp_path):
    for name in files:
        (tmp_path / name).write_text(GOOD, encoding="utf-8")
    with pytest.raises(GraphpoolError, match=message):
        load_data(tmp_path)


@pytest.mark.parametrize("name", ["absent.csv", "data/absent.csv", "absent", "./a/b"])
def test_a_missing_path_is_not_taken_for_a_hub_id(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GraphpoolError, match="There is no file or folder"):
        load_data(name)


@pytest.mark.parametrize("name", ["clean.csv", "lines.json", "table.parquet"])
@pytest.mark.slow
def test_a_cell_over_the_limit(name, tmp_path):
    (tmp_path / name).write_bytes(FORMS[name]([("x", "a"), ("x" * (MAX_CELL_CHARACTERS + 1), "b")]))
    with pytest.raises(GraphpoolError, match=r"row \d holds more than 32,000,000 characters"):
        load_data(tmp_path / name)


@pytest.mark.parametrize("name", ["packed.csv.GZ", "table.parquet", "book.XLSX"])
def test_input_that_unpacks_over_the_limit(name, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_file, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    (tmp_path / name).write_bytes(FORMS[name]([("x" * 30_000, "ab"[index % 2]) for index in range(50)]))
    with pytest.raises(GraphpoolError, match="unpacks to more than 1 MiB"):
        load_data(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", ",".join(["a"] * 20_000) + "\n" + ",".join(["b"] * 20_000), "over 16,384 columns"),
        ("d.jsonl", "".join(f'{{"key {n}": 1}}\n' for n in range(20_000)), "over 16,384 columns"),
        ("d.csv", "text,label\n" + "".join(f"a text,class{n}\n" for n in range(50_001)), "50,001 labels.*50,000"),
    ],
    ids=["columns", "keys", "labels"],
)
def test_other_limits(name, content, message, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(GraphpoolError, match=message):
        load_data(tmp_path / name)
