"""Finding the columns and the problem type, and reading every form of label."""

import csv

import datasets
import pytest

from graphpool import GraphpoolError, load_data
from graphpool.data.loading import read_evaluation_data
from graphpool.readers.table import ReadOptions
from graphpool.task import SINGLE_LABEL, Task
from tests import tiny


def table(path, header, *columns, delimiter=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *zip(*columns, strict=True)])
    return path


def texts(count):
    return [f"this is text {index}" for index in range(count)]


def labels_of(rows):
    """Returns each row's label as a name, a list of names or a number."""
    feature = rows.features["label"]
    if isinstance(feature, datasets.ClassLabel):
        return [feature.names[number] for number in rows["label"]]
    if isinstance(feature, datasets.List):
        return [[feature.feature.names[number] for number in numbers] for numbers in rows["label"]]
    return list(rows["label"])


def from_csv(tmp_path, cells, column="label", **options):
    path = table(tmp_path / "data.csv", ["text", column], texts(len(cells)), cells)
    return labels_of(load_data(path, **options)["train"])


def from_json(tmp_path, cells, **options):
    rows = [{"text": text, "label": cell} for text, cell in zip(texts(len(cells)), cells, strict=True)]
    return labels_of(load_data(tiny.write_jsonl(tmp_path / "data.jsonl", rows), **options)["train"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([5, 10, 7], ["5", "10", "7"]),
        ([-1, 1, 0], ["-1", "1", "0"]),
        ([1.0, 2.0, 1], ["1", "2", "1"]),
        (["0.000e+00", "1.200e+01", "3.000E+00"], ["0", "12", "3"]),
        (["0,00", "1,00", "3,00"], ["0", "1", "3"]),
        (["1.500e+00", "1.000e+00", "2.500e-01"], [1.5, 1.0, 0.25]),
        ([True, False], ["True", "False"]),
        (["TRUE", "false"], ["True", "False"]),
        (["a ", "b "], ["a", "b"]),
        (["Arts, music", "Sport", "[unclear]"], ["Arts, music", "Sport", "[unclear]"]),
        (["nan", "inf"], ["nan", "inf"]),
        ([0.5, 2, -1.0], [0.5, 2.0, -1.0]),
        (["0,5", "3,75", "4", "1,2"], [0.5, 3.75, 4.0, 1.2]),
        (["1,3", "3,1", "3,3"], [1.3, 3.1, 3.3]),
        ([["b", "a"], [], ["a"]], [["a", "b"], [], ["a"]]),
        ([[10, 2], [2], None], [["2", "10"], ["2"], []]),
        ([[0, 1, 1], [1, 0, 0], [0, 0, 0]], [["1", "2"], ["0"], []]),
        (["a|b, c", "", "a"], [["a", "b, c"], [], ["a"]]),
        (["a; b", "", "b"], [["a", "b"], [], ["b"]]),
        (["6,3,P1", "6", ""], [["3", "6", "P1"], ["6"], []]),
        (["['a' 'b']", "[]", '["it\'s"]'], [["a", "b"], [], ["it's"]]),
    ],
)
@pytest.mark.parametrize("read", [from_csv, from_json])
def test_label_forms(read, cells, expected, tmp_path):
    assert read(tmp_path, cells) == expected


def test_whole_numbers_are_ordered_by_value(tmp_path):
    path = table(tmp_path / "data.csv", ["text", "label"], texts(3), [10, 2, 9])
    assert load_data(path)["train"].features["label"].names == ["2", "9", "10"]


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("1", "")])
def test_one_column_for_each_label(yes, no, tmp_path):
    columns = [range(3), texts(3), [yes, yes, no], [yes, no, no]]
    path = table(tmp_path / "data.csv", ["id", "comment_text", "Toxic", "Rude"], *columns)
    assert labels_of(load_data(path)["train"]) == [["Rude", "Toxic"], ["Toxic"], []]
    assert labels_of(load_data(path, label_column="toxic, rude")["train"]) == [["Rude", "Toxic"], ["Toxic"], []]


@pytest.mark.parametrize(
    ("cells", "readings"),
    [
        (
            ["1,2", "2,3", "1", "3"],
            {"regression": [1.2, 2.3, 1, 3], "multi-label": [["1", "2"], ["2", "3"], ["1"], ["3"]]},
        ),
        (["up, a lot", "up, a bit"], {"single-label": ["up, a lot", "up, a bit"]}),
        (list(range(30)), {"regression": list(range(30))}),
    ],
)
def test_an_unclear_problem_type_is_asked_for(cells, readings, tmp_path):
    with pytest.raises(GraphpoolError, match="problem_type="):
        from_csv(tmp_path, cells)
    for problem_type, expected in readings.items():
        assert from_csv(tmp_path, cells, problem_type=problem_type) == expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (["premise", "hypothesis", "label", "idx"], {"text": 0, "text_pair": 1, "id": 3}),
        (["sentence", "question", "gold_label", "source"], {"text": 1, "text_pair": 0}),
        (["Title", "Text", "Category", "Doc ID"], {"text": 1, "id": 3}),
    ],
)
def test_columns_are_found_by_name(header, expected, tmp_path):
    columns = [["first long text", "b c d"], ["second long text", "e f g"], ["x", "y"], ["007", "008"]]
    rows = load_data(table(tmp_path / "data.csv", header, *columns))["train"]
    assert rows.to_dict() == {name: columns[index] for name, index in expected.items()} | {"label": [0, 1]}


def test_columns_are_found_by_content(tmp_path):
    path = table(tmp_path / "data.csv", ["Art", "Beitrag"], ["review", "message"], texts(2), delimiter=";")
    assert load_data(path)["train"].to_dict() == {"text": texts(2), "label": [1, 0]}


def test_ambiguous_columns_list_the_candidates_and_the_option(tmp_path):
    path = table(tmp_path / "data.csv", ["Subject", "Story", "Team", "Mood"], texts(2), texts(3)[1:], "ab", "dc")
    with pytest.raises(GraphpoolError, match=r"text_column='Subject' or text_column='Story'"):
        load_data(path)
    with pytest.raises(GraphpoolError, match=r"label_column='Team' or label_column='Mood'"):
        load_data(path, text_column="story", pair_column="subject")
    with pytest.raises(GraphpoolError, match="no column 'body'"):
        load_data(path, text_column="body")
    rows = load_data(path, text_column="story", pair_column="subject", label_column="MOOD")["train"]
    assert rows[0] == {"text": texts(2)[1], "text_pair": texts(2)[0], "label": 1}


@pytest.mark.parametrize(("train", "hidden"), [([0, 1], -1), ([0.5, 1.5], -1.0), (["a", "b"], None)])
def test_an_unlabelled_test_split_is_not_a_class(train, hidden, tmp_path, caplog):
    table(tmp_path / "train.csv", ["text", "label"], texts(2), train)
    table(tmp_path / "test.csv", ["text", "label"], texts(2), [hidden, hidden])
    data = load_data(tmp_path)
    assert data["test"].to_dict() == {"text": texts(2)}
    assert "-1" not in getattr(data["train"].features["label"], "names", [])
    assert "test.csv has no labels" in caplog.text


def test_a_label_unseen_in_training_is_named_and_numbered_last(tmp_path, caplog):
    table(tmp_path / "train.csv", ["text", "label"], texts(2), ["m", "z"])
    table(tmp_path / "dev.csv", ["text", "label"], texts(2), ["z", "a"])
    assert load_data(tmp_path)["validation"].features["label"].names == ["m", "z", "a"]
    assert f"'a' in 1 row(s), first {tmp_path / 'dev.csv'}, row 3" in caplog.text


@pytest.mark.parametrize(("yes", "no"), [("1.00", "0.00"), ("1,0", "0,0"), ("1.000e+00", "0.000e+00")])
def test_marks_may_be_numbers_in_any_notation(yes, no, tmp_path):
    path = table(tmp_path / "data.csv", ["text", "rude", "spam"], texts(3), [yes, no, yes], [no, no, yes])
    assert labels_of(load_data(path)["train"]) == [["rude"], [], ["rude", "spam"]]


@pytest.mark.parametrize("unseen", [["2.0", "10"], ["1,00", "3"], ["2.000e+00", "1.000e+01"]])
def test_numbers_among_word_labels_are_unseen_labels_in_order_of_value(unseen, tmp_path, caplog):
    table(tmp_path / "train.csv", ["text", "label"], texts(2), ["bad", "good"])
    test = table(tmp_path / "test.csv", ["text", "label"], texts(3), ["good", *reversed(unseen)])
    evaluated = read_evaluation_data(test, ReadOptions(), Task(SINGLE_LABEL, ("bad", "good"), pairs=False))
    assert evaluated.label_names == ["bad", "good", *unseen]
    assert evaluated.references("test").tolist() == [1, 3, 2]
    assert "2 label(s) never occur in the training data" in caplog.text
    assert load_data(tmp_path)["test"].features["label"].names == ["bad", "good", *unseen]
