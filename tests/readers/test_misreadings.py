"""Tables that invite a wrong reading get the right one, or a message whose suggestion works as typed."""

import json
import re
import shlex

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest

from graphpool import GraphpoolError, load_data
from tests.processes import cli, cli_error
from tests.readers.documents import write
from tests.readers.test_forms import delimited, parquet_bytes, read

TEXTS = [f"The {thing} did not do what it should" for thing in ("lamp", "oven", "desk", "bike", "door", "sink")]
ROWS = list(zip(TEXTS, "ababab", strict=True))
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
SETS = [["x"], ["y"], ["x", "y"], ["z"], ["y", "z"], ["x"]]
CSV = delimited(ROWS)


def lines(make, rows=ROWS):
    return "\n".join(json.dumps(make(*row)) for row in rows)


def with_labels(spell, header="label"):
    return delimited(zip(TEXTS, map(spell, SETS), strict=True), header=("text", header))


def label_sets(source, **options):
    rows = load_data(source, **options)["train"]
    return [rows.features["label"].feature.int2str(labels) for labels in rows["label"]]


def task(text, label):
    result = {"from_name": "mood", "value": {"choices": [label]}}
    return {"created_at": "2024-05-01T10:00:00Z", "data": {"text": text}, "annotations": [{"result": [result]}]}


PLAIN = {
    "nested": {
        "d.jsonl": lines(lambda t, y: {"at": "Mon 3 Jun 2024, 10:00", "post": {"body": t}, "meta": {"label": y}})
    },
    "other columns": {
        "d.csv": delimited(
            [("3 March 2021 at 9:15", f"https://example.org/a/{n}", *row) for n, row in enumerate(ROWS)],
            header=("wann", "wo", "was", "label"),
        )
    },
    "wrapped": {"d.json": json.dumps({"count": 6, "results": FRAME.to_dict("records")}, indent=1)},
    **{f"pandas {how}": {"d.json": FRAME.to_json(orient=how)} for how in ("columns", "index", "split", "table")},
    "label studio": {"d.json": json.dumps([task(*row) for row in ROWS])},
    "fasttext": {"d.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS)},
    "row names": {"d.tsv": '"text"\t"label"\n' + "".join(f'"{n}"\t"{t}"\t"{y}"\n' for n, (t, y) in enumerate(ROWS))},
    "unused twice": {"d.csv": delimited([(*row, 1, 2) for row in ROWS], header=("text", "label", "note", "note"))},
    "spark": {"d/_SUCCESS": "", "d/part-00000-c0.csv": delimited(ROWS[:2]), "d/part-00001-c0.csv": delimited(ROWS[2:])},
    "clone": {"d/README.md": "About", "d/en/train-00000-of-00001.parquet": parquet_bytes(ROWS)},
    "named splits": {"d/shop_train.csv": CSV, "d/shop_test.csv": delimited(ROWS[:2])},
}


@pytest.mark.parametrize("name", PLAIN)
def test_where_one_reading_is_plain_it_is_taken(name, tmp_path):
    assert read(next(write(tmp_path, PLAIN[name]).iterdir())) == ROWS


def test_a_language_without_spaces_is_prose_too():
    body = ["這盞燈沒有照它應該的方式運作", "烤箱用了兩天就壞掉了真的很失望"]
    frame = {"日期": ["2024年3月1日 10:00", "2024年3月2日 11:30"], "內容": body, "類別": ["a", "b"], "id": [1, 2]}
    assert [text for text, _ in read(frame, label_column="類別")] == body


@pytest.mark.parametrize(
    "spell",
    [
        lambda names: str(list(np.array(names))),
        lambda names: str(np.array(names)),
        lambda names: f"[{', '.join(names)}]",
        lambda names: "{" + ",".join(names) + "}",
        lambda names: str(tuple(names)),
        lambda names: json.dumps({"choices": names}) if len(names) > 1 else names[0],
    ],
)
def test_lists_as_programs_print_them(spell, tmp_path):
    assert label_sets(write(tmp_path, {"d.csv": with_labels(spell)}) / "d.csv") == SETS


def test_a_record_of_marks_and_merged_cells(tmp_path):
    marks = lines(
        lambda t, names: {"text": t, "cats": {n: float(n in names) for n in "xyz"}}, zip(TEXTS, SETS, strict=True)
    )
    assert label_sets(write(tmp_path, {"d.jsonl": marks}) / "d.jsonl") == SETS
    book = openpyxl.Workbook()
    for row in [("text", "label"), (TEXTS[0], "a"), (TEXTS[1],), (TEXTS[2], "b")]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "d.xlsx")
    assert [label for _, label in read(tmp_path / "d.xlsx")] == ["a", "a", "b"]
    book.active["B4"] = '=LOWER("B")'
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(GraphpoolError, match=r"row 4.*formulas that have no saved values"):
        load_data(tmp_path / "d.xlsx")


def test_the_classes_of_shards_are_matched_by_name(tmp_path):
    for shard, names in enumerate((["a", "b"], ["b", "a"])):
        rows = datasets.Dataset.from_dict({"text": TEXTS, "label": list(map(names.index, FRAME["label"]))})
        rows = rows.cast_column("label", datasets.ClassLabel(names=names))
        rows.to_parquet(tmp_path / f"train-0000{shard}-of-00002.parquet")
    assert read(tmp_path) == ROWS * 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"d/train-00000-of-00003.csv": CSV, "d/train-00002-of-00003.csv": CSV}, "lacks 1 of 3.*train-00001-of-00003"),
        ({f"d/train-0000{n}-of-0000{of}.csv": CSV for n, of in ((0, 1), (0, 2), (1, 2))}, "more than one export"),
        ({"d/part-00000-x.csv": CSV, "d/part-00000-y.csv": CSV}, "part 0 more than once"),
        ({"d.csv": "text,label,,\none,a,,\ntwo,b, and,more\nsix,a,on,\n"}, r"unnamed columns in 2 row\(s\).*row 3"),
        ({"d.csv": "text,label\none,0.5\ntwo,1.5\nsix,n/a\n"}, "row 4: the target 'n/a' is not a plain number"),
        ({"d.csv": "text,label\none,[a\ntwo,b\n"}, "looks like part of a list"),
    ],
)
def test_refusals(files, message, tmp_path):
    with pytest.raises(GraphpoolError, match=message):
        load_data(next(write(tmp_path, files).iterdir()))


@pytest.mark.parametrize(
    ("name", "content", "rows", "warning"),
    [
        ("d.csv", CSV + '"Wide,a\nFine,b\nIt is 20",a\n', 7, "row 8: whole rows seem to lie inside one cell"),
        ("d.csv", "text,label\none,yes\ntwo,yes.\n", 2, "row 3: 'yes.' and 'yes' are read as two labels"),
        ("d.csv", "text,label\none,0\ntwo,1\nsix,NA\n", 3, "'NA' among numbers looks like a missing label"),
        ("d.csv", "text,label\n" + "2024-01-02,a\n2024-01-03,b\n" * 2, 4, "holds dates, not writing"),
        (
            "d.jsonl",
            lines(lambda t, y: {"text": t, "label": y, "answer": "reject" if "oven" in t else "accept"}),
            5,
            "leaving out 1 row(s) whose answer is not accept",
        ),
    ],
)
def test_warnings(name, content, rows, warning, tmp_path, caplog):
    assert len(read(write(tmp_path, {name: content}) / name)) == rows
    assert warning in caplog.text


def test_other_spellings_of_one_letter_or_digit():
    texts = {"text": TEXTS[:3]}
    assert [label for _, label in read(texts | {"label": ["\u00e9", "e\u0301", "b"]})] == ["\u00e9", "\u00e9", "b"]
    assert load_data(texts | {"label": ["0.5", "\uff11\uff0e\uff15", "\u22122"]})["train"]["label"][:] == [0.5, 1.5, -2]


def test_columns_by_position(tmp_path):
    write(tmp_path, {"d.csv": "".join(f"{label},{n},{text}\n" for n, (text, label) in enumerate(ROWS))})
    assert read(tmp_path / "d.csv", text_column=3, label_column="1") == ROWS


def test_a_table_whose_first_text_is_a_book_is_not_taken_for_prose(tmp_path):
    rows = [("word " * 1_000_000 + "end", "a"), *ROWS]
    write(tmp_path, {"d.txt": "".join(f"{text}\t{label}\n" for text, label in rows)})
    assert read(tmp_path / "d.txt", text_column=1, label_column=2) == rows
    assert list(load_data(tmp_path / "d.txt", text_column=1)["train"]["text"]) == [text for text, _ in rows]


COUNTS, MULTI = {"a": 3, "b": 3}, {"x": 3, "y": 3, "z": 2}
SUGGESTING = {
    "no header": ({"d.csv": CSV.partition("\n")[2]}, COUNTS),
    "no header, tabs": ({"d.txt": "".join(f"{label}\t{text}\n" for text, label in ROWS)}, COUNTS),
    "joined by a sign": ({"d.csv": with_labels(" + ".join)}, MULTI),
    "joined by spaces": ({"d.csv": with_labels(" ".join)}, MULTI),
    "a comma in a name": (
        {"d.csv": delimited(zip(TEXTS, ["Pots", "Pots, pans, or lids"] * 3, strict=True))},
        {"Pots": 3, "Pots, pans, or lids": 3},
    ),
    "a label a column": (
        {
            "d.csv": delimited(
                [(t, *[*s, ""][:2]) for t, s in zip(TEXTS, SETS, strict=True)], header=("text", "tag 1", "tag 2")
            )
        },
        MULTI,
    ),
    "two texts": (
        {"d.csv": delimited([(t, t, y) for t, y in ROWS], header=("it's short", "long $one", "label"))},
        COUNTS,
    ),
    "label twice": ({"d.csv": delimited([(*row, row[1]) for row in ROWS], header=("text", "label", "label"))}, COUNTS),
    "single quotes": ({"d.csv": CSV.replace(TEXTS[0], "'one, two'").replace(TEXTS[1], '"Best" oven')}, COUNTS),
    "backslashes": ({"d.csv": CSV.replace(TEXTS[0], r'"one, \"two\" six"')}, COUNTS),
    "two lists": ({"d.json": json.dumps({"new": FRAME.to_dict("records"), "old": FRAME.to_dict("records")})}, COUNTS),
    "subsets": ({"d/de/train.csv": CSV, "d/en/train.csv": CSV}, COUNTS),
    "files elsewhere": (
        {"d.csv": delimited([(f"{n}.txt", y) for n, (_, y) in enumerate(ROWS)], header=("file", "label"))}
        | {f"my scans/{n}.txt": text for n, text in enumerate(TEXTS)},
        COUNTS,
    ),
    "unreadable": ({f"d/{y}/{n}.txt": t for n, (t, y) in enumerate(ROWS)} | {"d/a/x.pdf": "%PDF-"}, COUNTS),
}
SUGGESTION = re.compile(r"--(?:no-header|header|skip-unreadable)|--[a-z-]+ (?:(?:'[^']*'|\"'\")+|[\w/-]+(?:,\w+)*)")


@pytest.mark.parametrize("name", SUGGESTING)
def test_a_suggestion_works_as_typed(name, tmp_path, encoder):
    files, counts = SUGGESTING[name]
    command = ["train", next(write(tmp_path, files).glob("d*")), "--dry-run", "--encoder", encoder, "--model=vispool"]
    # The sentence that explains pairs names a flag without a value.
    message = cli_error(*command).partition(" Commas between")[0]
    found = []
    for suggestion in SUGGESTION.findall(message):
        if suggestion not in ("--header", "--label-column 'tag 2'"):
            found.append(json.loads(cli(*command, *shlex.split(suggestion)).stdout))
    assert any(one["labels"] == counts and one["rows"] == {"train": 6} for one in found), (message, found)


def test_a_choice_in_a_taxonomy_is_its_path(tmp_path):
    tasks = [task(*row) for row in ROWS]
    for one, path in zip(tasks, [["billing"], ["delivery", "late"]] * 3, strict=True):
        one["annotations"][0]["result"][0]["value"] = {"taxonomy": [path]}
    rows = read(write(tmp_path, {"d.json": json.dumps(tasks)}) / "d.json")
    assert rows == list(zip(TEXTS, ["billing", "delivery / late"] * 3, strict=True))


def test_splits_that_are_lists_of_rows_are_not_columns(tmp_path):
    path = write(tmp_path, {"d.json": json.dumps({"train": ROWS[:4], "test": ROWS[4:]})}) / "d.json"
    with pytest.raises(GraphpoolError, match="subset='train'"):
        load_data(path)
    assert read(path, subset="train") + read(path, subset="test") == ROWS


def test_texts_and_labels_in_two_files_are_not_two_documents(tmp_path):
    write(tmp_path / "parallel", {"x_train.txt": "\n".join(TEXTS), "y_train.txt": "\n".join("ababab")})
    with pytest.raises(GraphpoolError, match=r"texts in x_train\.txt and their labels in y_train\.txt.*one table"):
        load_data(tmp_path / "parallel")
    write(tmp_path / "documents", {"x.txt": "\n".join(TEXTS[:3]), "y.txt": "\n".join(TEXTS[3:])})
    assert len(load_data(tmp_path / "documents")["train"]) == 2
