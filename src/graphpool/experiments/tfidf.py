"""Fits the baseline that has no encoder: a linear SVM on the TF-IDF of words and word pairs."""

import time
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, LinearSVR

from ..data.labelled_data import LabelledData
from ..evaluation.thresholds import tune_thresholds
from ..settings.run_settings import Settings
from ..task import ProblemType

# Single characters and signs count too, so that no text is without features.
WORDS_AND_SIGNS = r"\w+|[^\w\s]"


def fit_tfidf(data: LabelledData, settings: Settings, c: float) -> tuple[dict[str, NDArray[Any]], float, float]:
    """Returns the predictions for validation and test, the seconds of training, and those of predicting test."""
    has_thresholds = data.task.problem_type.has_thresholds
    started = time.perf_counter()
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=WORDS_AND_SIGNS)
    vectorizer.fit(text for example in data.examples("train") for text in (example.text, example.pair) if text)
    targets = data.references("train")
    if has_thresholds:
        # The last columns stand for labels that only other splits have.
        targets = targets[:, : len(data.task.labels)]
    row_weights = data.row_weights()
    weighing = {} if row_weights is None else {"sample_weight": row_weights.numpy()}
    # Slow convergence at a large C and a label without examples both just lower the validation score.
    # Only metadata routing takes weights to the SVM of each label.
    with warnings.catch_warnings(action="ignore"), config_context(enable_metadata_routing=True):
        svm = _build_svm(data.task.problem_type, settings, c)
        svm.fit(_features(vectorizer, data, "train"), targets, **weighing)

    def outputs_for(split: str) -> NDArray[Any]:
        features = _features(vectorizer, data, split)
        return _label_scores(svm, features) if has_thresholds else svm.predict(features)

    outputs = {"validation": outputs_for("validation")}
    trained = time.perf_counter()
    outputs["test"] = outputs_for("test")
    prediction_seconds = time.perf_counter() - trained
    if has_thresholds:
        thresholds = [0.5]
        if settings.tune_thresholds:
            thresholds = tune_thresholds(outputs["validation"], data.references("validation"))
        outputs = {split: (scores >= np.array(thresholds)).astype(int) for split, scores in outputs.items()}
    return outputs, trained - started, prediction_seconds


def _build_svm(problem_type: ProblemType, settings: Settings, c: float) -> BaseEstimator:
    if not problem_type.has_labels:
        regressor = LinearSVR(C=c, random_state=settings.seed).set_fit_request(sample_weight=True)
        return TransformedTargetRegressor(regressor, transformer=StandardScaler())
    class_weight = "balanced" if settings.class_weights == "balanced" else None
    classifier = LinearSVC(C=c, class_weight=class_weight, random_state=settings.seed).set_fit_request(
        sample_weight=True
    )
    return OneVsRestClassifier(classifier) if problem_type.has_thresholds else classifier


def _features(vectorizer: TfidfVectorizer, data: LabelledData, split: str) -> sparse.csr_matrix:
    """Returns the features [texts, features] of a split."""
    examples = list(data.examples(split))
    first = vectorizer.transform(example.text for example in examples)
    if not data.task.pairs:
        return first
    # A linear model cannot compare two texts, so it is given their differences, overlap and cosine.
    second = vectorizer.transform(example.pair for example in examples)
    overlap = first.multiply(second)
    cosine = sparse.csr_matrix(overlap.sum(axis=1))
    return sparse.hstack([first, second, abs(first - second), overlap, cosine], "csr")


def _label_scores(svms: OneVsRestClassifier, features: sparse.csr_matrix) -> NDArray[Any]:
    """Returns a score [texts, labels] between 0 and 1 from each label's own SVM, for features [texts, features]."""
    columns = []
    for svm in svms.estimators_:
        if isinstance(svm, LinearSVC):
            columns.append(special.expit(svm.decision_function(features)))
        else:
            # A label that is constant in training has no SVM, and its stand-in gives 0 or 1 in place of a margin.
            columns.append(svm.predict(features))
    return np.column_stack(columns)
