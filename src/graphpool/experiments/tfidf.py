"""The baseline without an encoder: TF-IDF of words and word pairs, and a linear SVM."""

import time
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, LinearSVR

from ..data.labelled_data import LabelledData
from ..evaluation.thresholds import tune_thresholds
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, REGRESSION

# Single characters and signs count too, so that no text is without features.
WORDS_AND_SIGNS = r"\w+|[^\w\s]"


def fit_tfidf(data: LabelledData, settings: Settings, c: float) -> tuple[dict[str, NDArray[Any]], float, float]:
    """Predictions for validation and test, the seconds of training, and those of predicting test."""
    started = time.perf_counter()
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=WORDS_AND_SIGNS)
    vectorizer.fit(text for example in data.examples("train") for text in (example.text, example.pair) if text)

    def features(split: str) -> Any:
        examples = list(data.examples(split))
        first = vectorizer.transform(example.text for example in examples)
        if not data.task.pairs:
            return first
        # A linear model cannot compare two texts, so it is given their differences, overlap and cosine.
        second = vectorizer.transform(example.pair for example in examples)
        overlap = first.multiply(second)
        return sparse.hstack(
            [first, second, abs(first - second), overlap, sparse.csr_matrix(overlap.sum(axis=1))], "csr"
        )

    targets = data.references("train")
    if data.task.problem_type is REGRESSION:
        model = TransformedTargetRegressor(LinearSVR(C=c, random_state=settings.seed), transformer=StandardScaler())
    else:
        weights = "balanced" if settings.class_weights == "balanced" else None
        model = LinearSVC(C=c, class_weight=weights, random_state=settings.seed)
    if data.task.problem_type is MULTI_LABEL:
        model, targets = OneVsRestClassifier(model), targets[:, : len(data.task.labels)]
    # Slow convergence at a large C and a label without examples both just lower the validation score.
    with warnings.catch_warnings(action="ignore"):
        model.fit(features("train"), targets)

    def outputs(split: str) -> NDArray[Any]:
        if data.task.problem_type is not MULTI_LABEL:
            return model.predict(features(split))
        rows = features(split)
        # A label that is constant in training has no SVM, and its stand-in gives 0 or 1 in place of a margin.
        columns = [
            special.expit(one.decision_function(rows)) if isinstance(one, LinearSVC) else one.predict(rows)
            for one in model.estimators_
        ]
        return np.column_stack(columns)

    predictions = {"validation": outputs("validation")}
    trained = time.perf_counter()
    predictions["test"] = outputs("test")
    prediction_seconds = time.perf_counter() - trained
    if data.task.problem_type is MULTI_LABEL:
        tuned = settings.tune_thresholds and tune_thresholds(predictions["validation"], data.references("validation"))
        predictions = {split: (scores >= np.array(tuned or 0.5)).astype(int) for split, scores in predictions.items()}
    return predictions, trained - started, prediction_seconds
