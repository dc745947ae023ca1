"""Reading rows without a label, further texts, and the labels that a caller lists."""

import datasets
import pandas as pd
import pytest

import graphpool
from graphpool import GraphpoolError
from graphpool.data.labels.given import read_descriptions, words_of
from graphpool.data.loading import read_training_data
from graphpool.readers.table import ReadOptions

LABELLED = [{"text": "The parcel is late", "label": "delivery"}, {"text": "I paid twice", "label": "billing"}]


def read(source, labels=None, unlabelled=None, **options):
    return read_training_data(source, ReadOptions(**options), labels, unlabelled)


def unlabelled_texts(data):
    return data.unlabelled["text"].to_pylist()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("card_not_working", "card not working"),
        ("comp.sys.mac", "comp sys mac"),
        ("lostOrStolenCard", "lost Or Stolen Card"),
        ("HTTPError", "HTTP Error"),
        ("top-up", "top-up"),
        ("cat", "cat"),
        ("Group", "Group"),
        ("猫", "猫"),
        ("жалоба", "жалоба"),
        *((name, None) for name in ("0", "-1", "LABEL_1", "B", "P1", "class 3", "cat2", "TypeB", "True", "no", "?")),
    ],
)
def test_the_words_of_a_name(name, words):
    assert words_of(name) == words


def test_every_way_to_list_labels(tmp_path):
    described = {"billing": "about a charge, or an invoice", "7": ""}
    path = tmp_path / "labels.csv"
    path.write_text('Label;Description\nbilling;"about a charge, or an invoice"\n7;\n', encoding="utf-8-sig")
    for table in (path, str(path), pd.read_csv(path, sep=";"), {"billing": described["billing"], 7: None}):
        assert read_descriptions(table) == described
    for names in ("billing, 7,", ["billing", 7], pd.Series(["billing", "7"])):
        assert read_descriptions(names) == {"billing": "", "7": ""}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "names no label"),
        ("a,b,a", "'a' twice"),
        (["a", " "], "not a name"),
        ({"a": 0, "b": 1}, "Describe it in words"),
        ("missing.csv", "no file"),
        (pd.DataFrame({"billing": ["delivery"], "About charges": ["About parcels"]}), "a header row"),
        (["Billing", "refund"], "differ only in case"),
    ],
)
def test_bad_lists_of_labels(labels, message):
    with pytest.raises(GraphpoolError, match=message):
        read(LABELLED, labels)


def test_a_misspelt_key_is_counted_in_a_warning(caplog):
    data = read([*LABELLED, {"text": "Where is it", "lable": "delivery"}, {"text": "Hello", "label": " "}])
    assert unlabelled_texts(data) == ["Where is it", "Hello"] and len(data.splits["train"]) == 2
    assert "2 of 4 rows have no label in the column 'label'" in caplog.text and "position 2" in caplog.text


def test_an_empty_label_in_a_test_split_is_still_an_error():
    with pytest.raises(GraphpoolError, match="lacks its label"):
        read({"train": LABELLED, "test": [*LABELLED, {"text": "Hello", "label": None}]})


def test_an_empty_cell_of_multi_label_data_is_a_text_without_labels():
    data = read([*LABELLED, {"text": "Hello", "label": None}], problem_type="multi-label")
    assert data.unlabelled is None and data.references("train").tolist() == [[0, 1], [1, 0], [0, 0]]
    with pytest.raises(GraphpoolError, match="Only a single-label model"):
        read(LABELLED, ["refund"], problem_type="multi-label")


def test_load_data_sets_unlabelled_rows_apart_and_train_takes_them_back():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["b", "a"]))
    loaded = graphpool.load_data(datasets.Dataset.from_dict({"text": [*"xyz"], "label": [0, -1, 1]}, features))
    assert loaded["train"][:] == {"text": ["x", "z"], "label": [0, 1]} and loaded["unlabelled"][:] == {"text": ["y"]}
    data = read(loaded, labels=["c"])
    assert unlabelled_texts(data) == ["y"] and data.task.labels == ("b", "a", "c")


@pytest.mark.parametrize(
    ("other", "labelled"),
    [
        ({"customer": ["Acme", "Initech", "Acme"]}, 0),
        ({"customer": ["Acme", "Initech", "Acme"], "team": [None, None, "billing"]}, 1),
        ({"category": ["phone", "mail", "phone"], "priority": [1, 2, 3]}, 0),
        ({"label": [None] * 3}, 0),
    ],
)
def test_listed_labels_show_which_column_has_them(other, labelled, caplog):
    data = read(pd.DataFrame({"text": ["One text", "Another text", "A third"], **other}), "billing,refund")
    assert data.task.labels == ("billing", "refund") and data.task.problem_type.short_name == "single-label"
    assert (len(data.splits["train"]), len(data.unlabelled)) == (labelled, 3 - labelled)
    assert ("'category' does not hold the names" in caplog.text) == ("category" in other)


def test_a_label_that_is_not_listed_may_be_a_typo(caplog):
    read([*LABELLED, {"text": "Hello", "label": "biling"}], ["billing", "delivery"])
    assert "The data also has 'biling'" in caplog.text


def test_further_texts_come_from_the_training_columns_and_never_from_a_test_split(caplog):
    rows = [{"title": "Re", "body": row["text"], "label": row["label"]} for row in LABELLED]
    further = {name: [{"body": name, "title": "Fw", "note": "Not this"}, {"note": "x"}] for name in ("train", "test")}
    assert unlabelled_texts(read(rows, unlabelled=further, text_column="title,body")) == ["Fw\n\ntrain"]
    assert "Leaving out 1 unlabelled row(s) that have no text" in caplog.text
    assert unlabelled_texts(read(rows, unlabelled=["Plain"], text_column="title,body")) == ["Plain"]
    with pytest.raises(GraphpoolError, match="no file"):
        read(LABELLED, unlabelled="txets.csv")


def test_further_texts_may_be_the_lines_of_a_file(tmp_path, caplog):
    (tmp_path / "texts.txt").write_text("One text\nAnother\n")
    data = read(LABELLED, unlabelled=tmp_path / "texts.txt", plain_text="lines")
    assert unlabelled_texts(data) == ["One text", "Another"] and "no effect" not in caplog.text


def test_a_group_column_needs_no_labelled_row(encoder):
    rows = [{"text": row["text"], "customer": number} for number, row in enumerate(LABELLED)]
    summary = graphpool.train(rows, labels="bills,parcels", group_column="customer", encoder=encoder, dry_run=True)
    assert summary["rows"] == {"train": 0, "unlabelled": 2}
