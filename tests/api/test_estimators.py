"""The estimators keep scikit-learn's conventions, and work inside its pipelines and searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from graphpool import GraphpoolError
from graphpool.estimators import TextClassifier, TextRegressor
from tests import tiny

ROWS = tiny.labelled_rows(60, labels=("bad", "good", "plain"))
TEXTS = [row["text"] for row in ROWS]
CLASSES = np.arange(60) % 3


@pytest.fixture
def options(encoder):
    return {"encoder": encoder}


@pytest.mark.parametrize("kind", [TextClassifier, TextRegressor])
def test_the_conventions_that_need_no_numeric_input(kind):
    estimator = kind(encoder="name", readout="max")
    for check in (
        "get_params_invariance",
        "set_params",
        "estimator_repr",
        "estimator_cloneable",
        "valid_tag_types",
        "mixin_order",
    ):
        getattr(estimator_checks, f"check_{check}")(kind.__name__, estimator)
    assert clone(estimator.set_params(seed=1)).get_params().items() >= {"readout": "max", "seed": 1}.items()
    assert (is_classifier(estimator), is_regressor(estimator)) == (kind is TextClassifier, kind is TextRegressor)
    with pytest.raises(NotFittedError):
        estimator.predict(TEXTS)


@pytest.mark.parametrize(
    "values", [[10, -1, 9], ["b", "B", "a, b"], [3.0, 1.0, 2.0], [True, False, False], ["10", "9", "09"]]
)
def test_classes_keep_their_values_and_types(values, options):
    y = np.array(values)[CLASSES]
    fitted = TextClassifier(**options).fit(TEXTS, pd.Series(y, index=range(60, 0, -1)))
    assert fitted.classes_.tolist() == sorted(set(values)) and fitted.predict(TEXTS).dtype.kind in (y.dtype.kind, "O")
    assert (fitted.classes_[fitted.predict_proba(TEXTS).argmax(axis=1)] == fitted.predict(TEXTS)).all()
    assert fitted.score(TEXTS, y) > 0.9 and metrics.get_scorer("neg_log_loss")(fitted, TEXTS, y) > -0.5


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_matrix])
def test_a_matrix_of_marks_is_multi_label(form, options):
    marks = np.column_stack([CLASSES == 0, np.zeros(60), CLASSES < 2]).astype(int)
    fitted = TextClassifier(**options).fit(TEXTS, form(marks))
    assert fitted.classes_.tolist() == [0, 1, 2] and fitted.predict_proba(TEXTS).shape == (60, 3)
    assert metrics.f1_score(marks, fitted.predict(TEXTS), average="micro") > 0.9


@pytest.mark.slow
def test_searching_a_pipeline_and_pickling_it(options):
    frame = pd.DataFrame({"title": "blue", "body": TEXTS, "label": "not the target"})
    classifier = TextClassifier(text_column=["title", "body"], **options)
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(), classifier),
        {"textclassifier__readout": ["mean", "max"]},
        cv=2,
        error_score="raise",
    ).fit(frame, CLASSES)
    assert search.best_score_ > 0.8
    assert search.best_estimator_[-1].predictor_.model.config.readout == search.best_params_["textclassifier__readout"]
    assert (pickle.loads(pickle.dumps(search)).predict_proba(frame) == search.predict_proba(frame)).all()


def test_whole_numbers_are_targets_to_the_regressor(options):
    assert cross_val_score(TextRegressor(**options), TEXTS, 1000 * CLASSES, cv=2, error_score="raise").min() > 0.6


def test_transform_feeds_another_estimator(options):
    pipeline = make_pipeline(TextClassifier(**options), LogisticRegression()).fit(TEXTS, CLASSES)
    assert (pipeline[0].transform(TEXTS) == pipeline[0].predictor_.embed(TEXTS)).all()
    assert pipeline[1].coef_.shape == (3, 16)


def test_bad_input(options):
    with pytest.raises(GraphpoolError, match="60 texts and y has 59"):
        TextClassifier(**options).fit(TEXTS, CLASSES[1:])
    with pytest.raises(GraphpoolError, match="TextRegressor takes no label_column"):
        TextRegressor(label_column="stars", **options).fit(TEXTS, CLASSES)
    with pytest.raises(ValueError, match="continuous"):
        TextClassifier(**options).fit(TEXTS, CLASSES / 7)


def test_groups_come_from_a_column_or_from_fit_and_other_columns_are_named(encoder, caplog):
    frame = pd.DataFrame({"text": TEXTS, "who": np.arange(60) // 6, "when": range(60), "Price": 2.5})
    base = TextClassifier(encoder=encoder, recipe="fast", chunk_length=12, time_column="when")
    by_column = clone(base).set_params(group_column="who").fit(frame, CLASSES)
    assert "leaves out these columns of X: 'Price'." in caplog.text
    caplog.clear()
    by_argument = clone(base).fit(frame[["text", "when"]], CLASSES, groups=frame["who"])
    assert "leaves out" not in caplog.text
    assert by_column.predictor_.training["identity"] == by_argument.predictor_.training["identity"]
    assert by_column.predict_proba(frame) == pytest.approx(by_argument.predict_proba(TEXTS))
    with pytest.raises(GraphpoolError, match="60 texts and groups has 2"):
        base.fit(frame, CLASSES, groups=[1, 2])
    with pytest.raises(GraphpoolError, match="Both groups and group_column"):
        by_column.fit(frame, CLASSES, groups=frame["who"])


@pytest.mark.parametrize("kind", [TextClassifier, TextRegressor])
def test_groups_that_are_routed_to_a_splitter_reach_fit_only_on_request(kind, monkeypatch):
    received = []
    monkeypatch.setattr(kind, "_fit", lambda *arguments, **keywords: received.append([*arguments, *keywords.values()]))
    with config_context(enable_metadata_routing=True):
        for estimator in (kind(), kind().set_fit_request(groups=True)):
            parameters = {"groups": np.arange(60) // 6}
            cross_val_score(estimator, TEXTS, CLASSES, cv=GroupKFold(2), params=parameters, scoring=lambda *_: 0)
    assert [groups is not None for *_, groups, _weights in received] == [False, False, True, True]


def test_transform_names_its_columns_and_gives_a_frame(options):
    frame = pd.DataFrame({"text": TEXTS}, index=range(100, 160))
    estimator = TextClassifier(recipe="fast", chunk_length=12, **options)
    with pytest.raises(NotFittedError):
        estimator.get_feature_names_out()
    pipeline = make_pipeline(estimator, LogisticRegression()).set_output(transform="pandas").fit(frame, CLASSES)
    vectors = estimator.predictor_.embed(frame)
    names = [f"textclassifier{column}" for column in range(vectors.shape[1])]
    pd.testing.assert_frame_equal(estimator.transform(frame), pd.DataFrame(vectors, frame.index, names))
    assert pipeline[-1].feature_names_in_.tolist() == names


def test_random_state_is_the_seed(options):
    def seed_of(random_state):
        fitted = TextRegressor(recipe="fast", chunk_length=12, random_state=random_state, **options).fit(
            TEXTS[:12], CLASSES[:12]
        )
        return fitted.predictor_.training["settings"]["seed"]

    assert seed_of(np.int64(7)) == 7
    assert seed_of(np.random.RandomState(3)) == np.random.RandomState(3).randint(2**31 - 1)
    with pytest.raises(GraphpoolError, match="Both random_state and seed"):
        TextClassifier(random_state=1, seed=2).fit(TEXTS, CLASSES)
