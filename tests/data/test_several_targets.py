"""Several label columns are one set of labels only where they can be that."""

import pytest

from graphpool import GraphpoolError, load_data


def labels_of(columns, **options):
    cells = zip(*columns.values(), strict=True)
    rows = [{"text": f"text {index}", **dict(zip(columns, row, strict=True))} for index, row in enumerate(cells)]
    return load_data(rows, label_column=list(columns), **options)["train"].features["label"].feature.names


@pytest.mark.parametrize(
    "columns",
    [
        {"recommended": [1, 0, 1, 0], "rating": [5, 1, 4, 2]},
        {"quality": [5, 1, 4, 2], "price": [5, 2, 3, 1]},
        {"score1": [2.5, 1.5, 4.0, 3.1], "score2": [7.5, 2.0, 3.0, 1.0]},
        {"team": ["sales", "tech", "tech", "sales"], "urgency": ["low", "high", "low", None]},
        {"food": ["good", "bad", "good", "bad"], "service": ["good", "good", "bad", "bad"]},
    ],
)
def test_separate_targets_are_refused_with_both_ways_out(columns):
    with pytest.raises(GraphpoolError, match=r"separate targets.*one model for each.*cache.*problem_type"):
        labels_of(columns)


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({"late": [1, 0, 1], "broken": ["no", "yes", "yes"]}, ["broken", "late"]),
        ({"tag1": ["a", "b", "c"], "tag2": ["b", "b", "a"]}, ["a", "b", "c"]),
        ({"tag1": ["a", "b", "a"], "tag2": ["c", None, "d"]}, ["a", "b", "c", "d"]),
        ({"main": ["a", "b", "c"], "other": ["b", None, "a"]}, ["a", "b", "c"]),
        ({"code1": [10, 20, 30], "code2": [20, 30, 10]}, ["10", "20", "30"]),
    ],
)
def test_marks_and_tags_are_multi_label(columns, labels):
    assert sorted(labels_of(columns)) == labels


def test_a_stated_problem_type_merges_them():
    columns = {"team": ["sales", "tech"], "urgency": ["low", "high"]}
    assert labels_of(columns, problem_type="multi-label") == ["high", "low", "sales", "tech"]
