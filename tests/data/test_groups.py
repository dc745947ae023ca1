"""Group and time columns are read as people have them, and what is held out respects them."""

import logging
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import graphpool
from graphpool import GraphpoolError, load_data
from graphpool.assembly.runs import run_identity
from graphpool.data.holdout import complete_splits, hold_out, report_shared_texts
from graphpool.data.loading import read_evaluation_data, read_training_data
from graphpool.data.summary import summarize
from graphpool.data.texts import stream_examples
from graphpool.migrations import data_for_run
from graphpool.readers.table import ReadOptions
from graphpool.settings.request import Request, resolve_settings
from tests import tiny


def rows_with(count=None, seed=0, **columns):
    count = count or len(next(iter(columns.values())))
    rows = tiny.labelled_rows(count, words=(8, 10), seed=seed)
    return [row | {name: cells[index] for name, cells in columns.items()} for index, row in enumerate(rows)]


def with_copies(rows):
    return rows + [row | {"text": f"{row['text']} Sent from my phone"} for row in rows]


def read(source, **options):
    return read_training_data(source, ReadOptions(**options))


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def column(data, split, name):
    return data.splits[split][name].to_pylist()


# Reading


def test_groups_may_be_numbers_or_text_and_an_empty_one_stands_alone(caplog):
    data = read(rows_with(who=[7, "7.0", "ann", " ann", None, "", "007", float("nan")]), group_column="who")
    assert data.groups("train").tolist() == [0, 0, 1, 1, 2, 3, 4, 5]
    assert summarize(data)["groups"] == 6
    assert warnings_in(caplog) == [
        "3 training row(s) have an empty group (column 'who'), so each of them is a group of its own."
    ]


def test_a_group_column_is_never_the_text_or_the_label_but_may_be_the_id():
    rows = [{"a": row["text"], "b": row["label"], "title": f"a long title {row['n']}"} for row in rows_with(n="1122")]
    assert read(rows, group_column="title", id_column="title").columns.text == ("a",)
    with pytest.raises(GraphpoolError, match="two roles"):
        read(rows, group_column="b", text_column="a", label_column="b")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([2023, "2021", 45321.5], [2023, 2021, 45321.5]),
        ([date(2024, 2, 1), "2024-03", "2023"], [seconds(2024, 2, 1), seconds(2024, 3, 1), seconds(2023, 1, 1)]),
        (
            [datetime(2024, 1, 1, 9, tzinfo=timezone(timedelta(hours=2))), "2024-01-01T08:00Z", "2024/1/2 6:00"],
            [seconds(2024, 1, 1, 7), seconds(2024, 1, 1, 8), seconds(2024, 1, 2, 6)],
        ),
        (["3 March 2024", "Tue, 5 Mar 2024 10:00:00 +0100"], [seconds(2024, 3, 3), seconds(2024, 3, 5, 9)]),
        (["01.02.2024", "25.02.2024"], [seconds(2024, 2, 1), seconds(2024, 2, 25)]),
        (["01/02/2024", "2/25/2024 3:00 PM"], [seconds(2024, 1, 2), seconds(2024, 2, 25, 15)]),
    ],
)
def test_times_are_read_in_many_notations(cells, expected):
    assert read(rows_with(when=cells), time_column="when").times("train").tolist() == expected


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_dates_keep_their_order_in_each_format(suffix, tmp_path):
    frame = pd.DataFrame(rows_with(when=pd.to_datetime(["2024-02-01", "2023-12-31", "2024-01-02"])))
    path = tmp_path / f"data{suffix}"
    writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    if suffix in writers:
        writers[suffix](path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    assert np.argsort(load_data(path, time_column="when")["train"]["time"][:]).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("01/02/2024", "'01/02/2024'.*day or the month first.*year-month-day"),
        ("soon", "'soon'.*neither a date nor a number"),
        ("3 March", "'3 March'.*no year"),
        (45321, "'45321'.*plain number"),
        (None, "lacks its time.*Fill it in"),
        (pd.NaT, "lacks its time"),
    ],
)
def test_an_unclear_time_is_refused_by_its_row(cell, said):
    with pytest.raises(GraphpoolError, match=f"1.*{said}"):
        read(pd.DataFrame(rows_with(when=["2024-01-01", cell, "2024-01-05"])), time_column="when")


@pytest.mark.parametrize("keyword", ["group_column", "time_column"])
def test_one_value_for_all_rows_is_refused(keyword):
    with pytest.raises(GraphpoolError, match=f"none can be held out.*{keyword}"):
        read(rows_with(x=[2024] * 6), **{keyword: "x"})


@pytest.mark.parametrize("keyword", ["group_column", "time_column"])
def test_only_training_rows_need_the_column(keyword, caplog):
    options = {keyword: "x"}
    data = read({"train": rows_with(x=range(8)), "test": rows_with(4, seed=1)}, **options)
    assert data.times("test") is None
    assert data.groups("test").tolist() == [0, 1, 2, 3]
    read_evaluation_data(rows_with(4), ReadOptions(**options), data.task)
    assert stream_examples(["a text"], ReadOptions(**options), None, None).total == 1
    assert [f"{keyword}= has no effect" in said for said in warnings_in(caplog)] == [True, True]


def test_groups_and_times_count_in_the_identity_and_are_not_saved(encoder, tmp_path):
    rows = rows_with(who=[f"customer-{index % 10}" for index in range(30)], when=range(987654300, 987654330))
    settings = resolve_settings(Request(), "vispool")
    choices = [{}, {"group_column": "who"}, {"time_column": "when"}]
    assert len({run_identity(read(rows, **options), settings)["data"] for options in choices}) == 3
    graphpool.train(rows, output=tmp_path, encoder=encoder, recipe="fast", chunk_length=12, **choices[1], **choices[2])
    for path in tmp_path.glob("*.*"):
        assert b"customer-" not in path.read_bytes()
        assert b"9876543" not in path.read_bytes()


# Groups


def test_copies_join_groups():
    rows = rows_with(who=[index // 2 for index in range(12)])
    rows[2]["text"] = rows[0]["text"].upper()
    assert read(rows, group_column="who").groups("train").tolist() == [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_a_text_that_everyone_sends_does_not_join_everyone(caplog):
    rows = rows_with(who=[index // 3 for index in range(30)])
    for row in rows[::3]:
        row["text"] = "Thank you"
    assert summarize(read(rows, group_column="who"))["groups"] == 10
    assert "those groups stay apart" in warnings_in(caplog)[0]


def test_texts_from_two_templates_still_train_with_a_warning(encoder, caplog):
    rows = [
        {"text": f"the {tiny.CUES[label]} river {index}", "label": label}
        for index in range(9)
        for label in ("bad", "good")
    ]
    predictor = graphpool.train(rows, encoder=encoder, epochs=1, max_steps=1)
    assert predictor.training["texts"] == {"train": 16, "validation": 2}
    assert "near-copies of only 2 different" in warnings_in(caplog)[0]


def test_groups_follow_their_rows_into_other_splits():
    data = read(with_copies(rows_with(10)))
    assert summarize(data)["near_copies"] == 10
    divided = data.with_held_out("test", np.arange(20) % 10 < 2)
    assert divided.groups("test").tolist() == [0, 1, 0, 1]
    assert divided.groups("train").tolist() == [*range(8), *range(8)]
    assert replace(data, splits={"train": data.splits["train"].slice(4, 10)}).groups("train").tolist() == [*range(10)]


def test_evaluation_texts_that_are_not_new_get_a_warning_for_each_cause(caplog):
    train = rows_with(who=range(20), when=range(20))
    test = rows_with(seed=1, who=[0, 1, 2, 50, None], when=[5, 19, 18, 17, 30])
    test[0]["text"] = train[0]["text"]
    test[1]["text"] = f"> {train[1]['text']}\nSee above"
    test[2]["text"] = train[2]["text"].title()
    report_shared_texts(read({"train": train, "test": test}, group_column="who", time_column="when"))
    starts = [
        "1 of the 5 test texts also occur",
        "2 of the 5 test texts are near-copies",
        "3 of the 5 test texts share their group",
        "4 of the 5 test texts are not later",
    ]
    assert [said[: len(start)] for said, start in zip(warnings_in(caplog), starts, strict=True)] == starts


# Holding out


def test_a_holdout_keeps_groups_whole_and_classes_in_proportion(caplog):
    generator = random.Random(0)
    rows = rows_with(who=[generator.randrange(100) for _ in range(300)])
    data = complete_splits(read(rows, group_column="who"), 0.1, seed=0, needs_test=True)
    customers = [set(column(data, split, "group")) for split in data.splits]
    assert sum(map(len, customers)) == len(set.union(*customers))
    assert Counter(column(data, "test", "label")) == pytest.approx({0: 30, 1: 30}, abs=2)
    assert Counter(column(data, "validation", "label")) == pytest.approx({0: 12, 1: 12}, abs=2)
    report_shared_texts(data)
    assert warnings_in(caplog) == []


def test_the_latest_rows_are_held_out_and_no_time_is_divided():
    times = random.Random(0).sample([day for day in range(25) for _ in range(4)], 100)
    data = complete_splits(read(rows_with(when=times), time_column="when"), 0.1, seed=0, needs_test=True)
    assert {split: set(data.times(split)) for split in data.splits} == {
        "train": set(range(18)),
        "validation": {18, 19},
        "test": set(range(20, 25)),
    }


def test_a_class_that_is_new_keeps_a_training_row():
    rows = rows_with(when=range(20))
    rows[18]["label"] = rows[19]["label"] = "plain"
    assert hold_out(read(rows, time_column="when"), "test", 0.1, 0).times("test").tolist() == [17, 19]


def test_a_holdout_that_would_take_a_whole_class_is_refused():
    with pytest.raises(GraphpoolError, match=r"2 group.*too few.*group_column"):
        hold_out(read(rows_with(who="abababab"), group_column="who"), "validation", 0.1, 0)


def drawn_as_released(rows, fraction, seed):
    generator = np.random.default_rng(seed)
    held = []
    for label in dict.fromkeys(row["label"] for row in rows):
        positions = [position for position, row in enumerate(rows) if row["label"] == label]
        held += generator.choice(positions, round(fraction * len(positions)), replace=False).tolist()
    return sorted(held)


def test_rows_without_groups_are_held_out_as_before():
    rows = tiny.labelled_rows(60, words=(8, 10), labels=("plain", "bad", "good"))
    assert column(hold_out(read(rows), "test", 0.2, 3), "test", "row") == drawn_as_released(rows, 0.2, 3)


def test_a_resumed_run_gets_the_holdout_that_it_began_with():
    rows = with_copies(rows_with(30))
    settings = resolve_settings(Request(), "vispool")

    def divided(resumed):
        return hold_out(data_for_run(read(rows), resumed), "validation", 0.2, 0)

    of_release = divided({"format_version": 2, "identity": {"data": "a digest"}})
    assert column(of_release, "validation", "row") == drawn_as_released(rows, 0.2, 0)
    of_today = divided(None)
    assert set(Counter(row % 30 for row in column(of_today, "validation", "row")).values()) == {2}
    for data in (of_release, of_today):
        identity = run_identity(data, settings)
        assert run_identity(divided({"format_version": 3, "identity": identity}), settings) == identity
