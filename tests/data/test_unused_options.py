"""An option that a call has no use for is an error if it is wrong, and gets one warning if it is valid."""

import logging

import pytest

from graphpool import GraphpoolError, Predictor, load_data
from graphpool.data.loading import read_evaluation_data
from graphpool.data.texts import stream_examples
from graphpool.readers.table import ReadOptions
from graphpool.task import SINGLE_LABEL, Task
from tests import tiny

ROWS = [{"text": "a fine day", "Mood": "good"}, {"text": "a grey day", "Mood": "bad"}]
TEXTS = [row["text"] for row in ROWS]
TASK = Task(SINGLE_LABEL, ("bad", "good"), pairs=False)


def texts_of(source, **options):
    return [example.text for example in stream_examples(source, ReadOptions(**options), None, None).examples]


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.parametrize(
    ("keyword", "value"), [("label_column", "nope"), ("label_column", "mood,nope"), ("problem_type", "junk")]
)
def test_a_wrong_value_is_an_error_that_names_the_option(keyword, value):
    with pytest.raises(GraphpoolError, match=f"{value}.*{keyword}="):
        texts_of(ROWS, trained_on={"labels": ["mood"]}, **{keyword: value})


@pytest.mark.parametrize(
    ("source", "trained", "keyword", "value"),
    [
        (ROWS, [], "label_column", "mood"),
        (TEXTS, ["mood"], "label_column", "Mood"),
        (TEXTS, ["mood"], "label_column", 2),
        (TEXTS, ["rude", "spam"], "label_column", "rude,spam"),
        (TEXTS, ["cats.rude", "cats.spam"], "label_column", "cats"),
        (TEXTS, [], "problem_type", "multi-label"),
    ],
)
def test_a_valid_value_gets_one_warning(source, trained, keyword, value, caplog):
    assert texts_of(source, trained_on={"labels": trained}, **{keyword: value}) == TEXTS
    (warning,) = warnings_in(caplog)
    assert warning.startswith(f"{keyword}= has no effect")


def test_a_label_column_that_marks_the_header_gets_no_warning(tmp_path, caplog):
    path = tmp_path / "answers.csv"
    path.write_text("What did you think of it,Mood\na fine day,good\na grey day,bad\n")
    with pytest.raises(GraphpoolError, match="seems to have no header"):
        texts_of(path)
    assert texts_of(path, label_column="mood") == TEXTS
    assert warnings_in(caplog) == []


def test_evaluating_does_not_use_keep_columns(caplog):
    with pytest.raises(GraphpoolError, match=r"no column 'nope'.*keep_columns="):
        read_evaluation_data(ROWS, ReadOptions(), TASK, keep_columns="nope")
    read_evaluation_data(ROWS, ReadOptions(), TASK, keep_columns="mood")
    (warning,) = warnings_in(caplog)
    assert warning.startswith("keep_columns= has no effect")


def test_data_without_labels_has_no_problem_type(caplog):
    with pytest.raises(GraphpoolError, match=r"junk.*problem_type="):
        load_data(TEXTS, problem_type="junk")
    assert list(load_data(TEXTS, problem_type="regression")["train"]["text"]) == TEXTS
    (warning,) = warnings_in(caplog)
    assert warning.startswith("problem_type= has no effect")


@pytest.fixture
def predictor():
    model = tiny.model("vispool", num_labels=2, id2label={0: "bad", 1: "good"})
    model.config.data_columns = {"text": "text", "pair": None, "labels": ["mood"]}
    return Predictor(model, tiny.tokenizer(), backend="torch")


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("predict", {"label_column": "nope"}),
        ("predict", {"problem_type": "junk"}),
        ("embed", {"label_column": "nope"}),
        ("explain", {"problem_type": "junk"}),
        ("evaluate", {"keep_columns": "nope"}),
    ],
)
def test_a_predictor_refuses_a_wrong_value_of_an_unused_option(method, options, predictor):
    (keyword,) = options
    with pytest.raises(GraphpoolError, match=keyword):
        getattr(predictor, method)(ROWS, **options)


def test_a_predictor_warns_only_of_the_options_that_it_does_not_use(predictor, caplog):
    predictor.predict(ROWS, text_column="text", keep_columns="mood")
    scores = predictor.evaluate(ROWS, text_column="text", label_column="mood", problem_type="single-label")
    assert warnings_in(caplog) == []
    assert predictor.evaluate(ROWS, keep_columns="mood") == scores
    (warning,) = warnings_in(caplog)
    assert "keep_columns" in warning and "no effect" in warning
