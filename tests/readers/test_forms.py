"""Every form of a table gives what the clean file gives."""

import csv
import gzip
import io
import json

import datasets
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from graphpool import load_data
from tests.loopback_hub import OWNER
from tests.processes import run_python

ROWS = [
    ('Café prices, "they" said; were\tfair', "None"),
    ("null", "007"),
    ("NA", "None"),
    ("two\nlines and a € sign", "007"),
]


def read(source, split="train", **options):
    rows = load_data(source, **options)[split]
    return [(row["text"], rows.features["label"].int2str(row["label"])) for row in rows]


def delimited(
    rows, delimiter=",", end="\n", header=("text", "label"), above=(), blanks=False, quoting=csv.QUOTE_MINIMAL
):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    writer.writerows([*above, header])
    for row in rows:
        writer.writerows([row, [], ["", " "]] if blanks else [row])
    return stream.getvalue().replace("\n", end)


def records(rows):
    return [{"text": text, "label": label} for text, label in rows]


def workbook(rows, above=(), sheets=("Sheet",)):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active.title = sheets[0]
    for sheet in [book.active, *map(book.create_sheet, sheets[1:])]:
        for row in [*above, ("text", "label"), *rows]:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
        rows = rows[::-1]
    book.save(stream)
    return stream.getvalue()


def parquet_bytes(rows):
    stream = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(records(rows)), stream)
    return stream.getvalue()


FORMS = {
    "clean.csv": lambda rows: delimited(rows).encode(),
    "windows.CSV": lambda rows: delimited(rows, ";", "\r\n").encode("windows-1252"),
    "mac.csv": lambda rows: delimited(rows, end="\r").encode(),
    "bom.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "unicode.txt": lambda rows: delimited(rows, "\t", "\r\n").encode("utf-16"),
    "big-endian.txt": lambda rows: ("\ufeff" + delimited(rows, ";")).encode("utf-16-be"),
    "tabs.Tsv": lambda rows: delimited(rows, "\t").encode(),
    "declared.csv": lambda rows: ("sep=;\n" + delimited(rows, ";")).encode("utf-8-sig"),
    "titled.csv": lambda rows: delimited(rows, above=[["Review export, March"], []]).encode(),
    "padded-title.csv": lambda rows: delimited(rows, ";", above=[["Text", ""], ["Exported", "today"]]).encode(),
    "blanks.csv": lambda rows: delimited(rows, blanks=True).encode(),
    "shouting.csv ": lambda rows: delimited(rows, header=(" TEXT", "Label ")).encode(),
    "trailing.csv": lambda rows: delimited([(*row, "") for row in rows], header=("text", "label", "")).encode(),
    "indexed.csv": lambda rows: delimited(
        [(i, *row) for i, row in enumerate(rows)], header=("", "text", "label")
    ).encode(),
    "packed.csv.GZ": lambda rows: gzip.compress(delimited(rows).encode()),
    "lines.jsonl": lambda rows: "\r\n\r\n".join(map(json.dumps, records(rows))).encode("utf-8-sig"),
    "lines.json": lambda rows: "\n".join(json.dumps(row, ensure_ascii=False) for row in records(rows)).encode(),
    "array.JSON": lambda rows: json.dumps(records(rows), indent=2, ensure_ascii=False).encode("utf-16"),
    "no-extension": lambda rows: gzip.compress(json.dumps(records(rows)).encode()),
    "table.parquet": parquet_bytes,
    "table.parquet.gz": lambda rows: gzip.compress(parquet_bytes(rows)),
    "book.XLSX": lambda rows: workbook(rows, above=[["A title"], []]),
}


@pytest.mark.parametrize("name", FORMS)
def test_texts_and_labels_are_kept_as_typed(name, tmp_path):
    (tmp_path / name).write_bytes(FORMS[name](ROWS))
    assert read(tmp_path / name) == ROWS


TEXTS = st.text(alphabet="ab ,;\t\n\"'|=#{[\\é€0", min_size=1, max_size=25).filter(str.strip)
LABELS = st.sampled_from([("yes", "no"), ("NA", "null"), ("007", "7"), ("5", "12"), ("a b", "é")])


@settings(max_examples=25)
@given(texts=st.lists(TEXTS, min_size=2, max_size=7), labels=LABELS)
@pytest.mark.parametrize("name", FORMS)
def test_any_table_comes_back(name, tmp_path, texts, labels):
    if name.endswith(("Tsv", "unicode.txt")):
        # With both, a quoted cell can look like several rows, which is refused as ambiguous.
        texts = [text.replace("\t", " ") if "\n" in text else text for text in texts]
    rows = [(text, labels[index % 2]) for index, text in enumerate(texts)]
    (tmp_path / name).write_bytes(FORMS[name](rows))
    assert read(tmp_path / name) == rows


@pytest.mark.parametrize("name", ["clean.csv", "tabs.Tsv", "lines.jsonl", "array.JSON", "table.parquet"])
def test_a_cell_may_be_as_long_as_a_book(name, tmp_path):
    rows = [('A "line" of the book.\n' * 100_000, "long"), ("short", "short")]
    (tmp_path / name).write_bytes(FORMS[name](rows))
    assert read(tmp_path / name) == rows


@pytest.mark.parametrize("form", ["[{}, {}]", "{}\n{}"])
def test_json_may_hold_nan_and_raw_tabs(form, tmp_path):
    first = json.dumps({"text": "one", "label": "a", "weight": float("nan")})
    (tmp_path / "data.json").write_text(form.format(first, '{"text": "raw\ttab", "label": "b"}'))
    assert read(tmp_path / "data.json") == [("one", "a"), ("raw\ttab", "b")]


def test_bare_quotes_in_a_tsv_are_text(tmp_path):
    texts = ['"Go," he said', 'a 5" disk', '"never closed']
    rows = list(zip(texts, "aba", strict=True))
    (tmp_path / "data.tsv").write_text("sentence\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows))
    assert read(tmp_path / "data.tsv") == rows


def test_a_space_after_each_comma(tmp_path):
    (tmp_path / "data.csv").write_text('label, text\na, "one, two"\nb, three\n')
    assert read(tmp_path / "data.csv") == [("one, two", "a"), ("three", "b")]


@pytest.mark.parametrize("header", ["text", "My export\n\nText", "Beitrag"])
def test_one_column_only(header, tmp_path):
    (tmp_path / "data.csv").write_text(f'{header}\nWell, yes; and no\n"two\nlines"\n\nplain\nlast\n')
    assert load_data(tmp_path / "data.csv")["train"].to_dict() == {
        "text": ["Well, yes; and no", "two\nlines", "plain", "last"]
    }


def test_a_workbooks_numbers_and_sheets(tmp_path, caplog):
    (tmp_path / "book.xlsx").write_bytes(workbook([(2024, 1), ("b", 2.0)], sheets=("First", "Second")))
    assert read(tmp_path / "book.xlsx") == [("2024", "1"), ("b", "2")]
    assert "reading sheet 'First' only" in caplog.text
    assert read(tmp_path / "book.xlsx", subset="second") == [("b", "2"), ("2024", "1")]


def write_label_folders(folder, rows):
    for index, (text, label) in enumerate(rows):
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{index}.TXT").write_bytes(
            text.replace("\n", "\r\n").encode(["utf-16", "cp1252"][index % 2])
        )
        (folder / label / ".DS_Store").write_bytes(b"\0\0")


def test_a_folder_for_each_label(tmp_path):
    rows = [*ROWS, ("a label may be called test", "test")]
    write_label_folders(tmp_path, rows)
    (tmp_path / "README.txt").write_text("about")
    assert sorted(read(tmp_path)) == sorted(rows)
    assert load_data(tmp_path)["train"]["id"][0] == "007/1.TXT"


@pytest.mark.parametrize("validation", ["dev.csv", "Val.CSV", "validation_matched.csv", "valid/part.csv"])
def test_split_folders(validation, tmp_path):
    write_label_folders(tmp_path / "Train", ROWS)
    (tmp_path / validation).parent.mkdir(exist_ok=True)
    (tmp_path / validation).write_bytes(FORMS["clean.csv"](ROWS[:2]))
    for shard in (0, 1):
        (tmp_path / f"test-0000{shard}-of-00002.parquet").write_bytes(parquet_bytes(ROWS[2 * shard : 2 * shard + 2]))
    assert list(load_data(tmp_path)) == ["train", "validation", "test"]
    assert (sorted(read(tmp_path)), read(tmp_path, "validation"), read(tmp_path, "test")) == (
        sorted(ROWS),
        ROWS[:2],
        ROWS,
    )


def glue_like():
    features = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["None", "007"])}
    )
    texts = [text for text, _ in ROWS]
    labels = {"train": [0, 1, 0, 1], "test": [-1] * 4}
    return datasets.DatasetDict(
        {split: datasets.Dataset.from_dict({"text": texts, "label": labels[split]}, features) for split in labels}
    )


def test_saved_datasets_keep_their_class_names_and_order(tmp_path):
    glue_like().save_to_disk(tmp_path / "both")
    glue_like()["train"].save_to_disk(tmp_path / "one")
    glue_like()["train"].to_parquet(tmp_path / "one.parquet")
    for name in ("both", "one", "one.parquet"):
        assert read(tmp_path / name) == ROWS
        assert load_data(tmp_path / name)["train"].features["label"].names == ["None", "007"]
    assert load_data(tmp_path / "both")["test"].column_names == ["text"]


READ_FROM_HUB = f"""
import datasets, graphpool
# Keeps the client from asking the dataset viewer, which is another host.
datasets.config.USE_PARQUET_EXPORT = False
for name, subset in [("tasks", "second"), ("tasks:second", None), ("tasks", None), ("absent", None)]:
    try:
        data = graphpool.load_data("{OWNER}/" + name, subset=subset)
        print(list(data), data["train"].features["label"].names, len(data["train"]))
    except graphpool.GraphpoolError as error:
        print(error)
"""


@pytest.mark.slow
def test_a_hub_dataset_with_subsets(hub, tmp_path):
    files, configs = {}, []
    for subset in ("first", "second"):
        for split, rows in glue_like().items():
            rows.to_parquet(tmp_path / "part")
            files[f"{subset}-{split}.parquet"] = (tmp_path / "part").read_bytes()
        paths = [{"split": split, "path": f"{subset}-{split}.parquet"} for split in ("train", "test")]
        configs.append({"config_name": subset, "data_files": paths})
    hub.repositories[f"{OWNER}/tasks"] = files | {"README.md": f"---\nconfigs: {json.dumps(configs)}\n---\n".encode()}

    by_flag, by_colon, no_subset, absent = run_python(
        READ_FROM_HUB, cwd=tmp_path, env=hub.environment
    ).stdout.splitlines()
    assert by_flag == by_colon == "['train', 'test'] ['None', '007'] 4"
    assert "subset=: 'first', 'second'" in no_subset
    assert "neither a file or folder here nor a dataset" in absent
