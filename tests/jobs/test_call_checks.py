"""An option that a predictor's method does not use is an error if it is wrong, and gets one warning if it is valid."""

import io
import logging

import pytest

import graphpool
from graphpool import GraphpoolError, Predictor
from tests.processes import ROOT

MODELS = ROOT / "tests" / "released" / "f76bac2"
TEXTS = ["superb river", "awful stone"]
METHODS = ["predict", "logits", "predict_proba", "embed", "explain", "evaluate"]


@pytest.fixture(scope="module")
def predictor():
    return Predictor.from_pretrained(MODELS / "hipool-blend")


@pytest.fixture
def rows(predictor):
    return [{"text": text, "label": label, "shelf": 1} for text, label in zip(TEXTS, predictor.labels, strict=False)]


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("label_column", "nope"),
        ("problem_type", "junk"),
        ("keep_columns", "nope"),
        ("id_column", "nope"),
        ("quotes", "junk"),
        ("plain_text", "junk"),
        ("encoding", "junk"),
    ],
)
def test_a_wrong_value_is_an_error_that_names_the_option(method, keyword, value, predictor, rows):
    for source in [rows] if method == "evaluate" else [rows, TEXTS, TEXTS[0]]:
        with pytest.raises(GraphpoolError) as error:
            getattr(predictor, method)(source, **{keyword: value})
        assert value in str(error.value) and f"{keyword}=" in str(error.value)


@pytest.mark.parametrize(
    ("method", "typo", "meant"),
    [
        *((method, "text_colum", "text_column") for method in METHODS),
        ("predict", "topk", "top_k"),
        ("evaluate", "error", "errors"),
        ("embed", "ouptut", "output"),
        ("explain", "span", "spans"),
        ("from_pretrained", "devise", "device"),
        ("export", "overwite", "overwrite"),
    ],
)
def test_a_misspelt_keyword_is_an_error_with_a_suggestion(method, typo, meant, predictor):
    with pytest.raises(GraphpoolError, match=f"{method} has no option '{typo}'. Did you mean '{meant}'"):
        getattr(predictor, method)("anything", **{typo: 1})


def test_the_explain_function_suggests_too():
    with pytest.raises(GraphpoolError, match="Did you mean 'label'"):
        graphpool.explain(MODELS / "plain", "blue", lable=0)


@pytest.mark.parametrize(
    ("method", "keyword", "value"),
    [
        *((method, "keep_columns", "shelf") for method in METHODS[1:]),
        *((method, "overwrite", True) for method in ("predict", "embed", "explain", "evaluate")),
        *((method, "header", False) for method in METHODS),
        ("predict", "format", "csv"),
        ("embed", "format", "jsonl"),
        ("predict", "label_column", "label"),
        ("predict", "problem_type", "single-label"),
        ("predict", "quotes", "none"),
        ("predict", "plain_text", "lines"),
        ("predict", "subset", "first"),
        ("evaluate", "pairs", TEXTS),
    ],
)
def test_a_valid_value_gets_one_warning_and_changes_nothing(method, keyword, value, predictor, rows, caplog):
    expected = getattr(predictor, method)(rows)
    caplog.clear()
    assert repr(getattr(predictor, method)(rows, **{keyword: value})) == repr(expected)
    (warning,) = warnings_in(caplog)
    assert warning.startswith(f"{keyword}= has no effect")


def test_options_that_are_used_get_no_warning(predictor, rows, tmp_path, caplog):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    predictor.predict(tmp_path / "texts.txt", plain_text="lines", output=tmp_path / "out", format="csv", overwrite=True)
    predictor.predict(rows, keep_columns="shelf")
    predictor.embed(rows, keep_columns="shelf", output=io.StringIO(), format="csv")
    predictor.explain(rows, keep_columns="shelf", output=io.StringIO(), html=tmp_path / "why.html", overwrite=True)
    predictor.evaluate(rows, errors=tmp_path / "errors.csv", overwrite=True)
    assert warnings_in(caplog) == []


def test_a_model_without_layers_has_no_use_for_a_back_end(caplog):
    with pytest.raises(GraphpoolError, match="no back end 'junk'"):
        Predictor.from_pretrained(MODELS / "fast", backend="junk")
    Predictor.from_pretrained(MODELS / "fast", backend="int8", device="cpu")
    (warning,) = warnings_in(caplog)
    assert warning.startswith("backend= has no effect")
