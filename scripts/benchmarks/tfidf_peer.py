"""Tunes a linear SVM on TF-IDF with scikit-learn alone, as its users would, and predicts with it.

python scripts/benchmarks/tfidf_peer.py TRAIN.jsonl NEW.jsonl RESULTS.txt
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC, LinearSVR

_C_VALUES = (0.1, 1, 10)
_FOLDS = 3
# For multi-label data, a label applies when its margin is above one threshold, chosen from these.
_THRESHOLDS = np.linspace(-1, 0.2, 13)


def fit_peer(texts: list[str], targets: NDArray[Any], **reading: str) -> tuple[Callable[[list[str]], Any], float]:
    """Returns a function that predicts for new texts, and its cross-validated score.

    The targets are classes or floats [texts], or 0/1 marks [texts, labels]. `reading` goes to the vectorizer.
    """
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, **reading)
    x = vectorizer.fit_transform(texts)
    fit = _fit_one_target if targets.ndim == 1 else _fit_multi_label
    # Slow convergence at a large C and a label without examples both just lower a fold's score.
    with warnings.catch_warnings(action="ignore"):
        predict, score = fit(x, targets)
    return lambda new: predict(vectorizer.transform(new)), score


def _fit_one_target(x: Any, targets: NDArray[Any]) -> tuple[Callable[[Any], Any], float]:
    svm = LinearSVR(random_state=0) if targets.dtype.kind == "f" else LinearSVC(random_state=0)
    search = GridSearchCV(svm, {"C": _C_VALUES}, cv=_FOLDS).fit(x, targets)
    return search.predict, search.best_score_


def _fit_multi_label(x: Any, targets: NDArray[Any]) -> tuple[Callable[[Any], Any], float]:
    trials = []
    for c in _C_VALUES:
        margins = cross_val_predict(_Margins(LinearSVC(C=c, random_state=0)), x, targets, cv=_FOLDS)
        for threshold in _THRESHOLDS:
            trials.append((f1_score(targets, margins > threshold, average="micro"), c, threshold))
    score, best_c, best_threshold = max(trials)
    model = _Margins(LinearSVC(C=best_c, random_state=0)).fit(x, targets)
    return lambda new: (model.predict(new) > best_threshold).astype(int), score


class _Margins(OneVsRestClassifier):
    """This classifier has one SVM for each label, and predicts their margins in place of decisions."""

    def predict(self, x: Any) -> NDArray[Any]:
        """Returns the margins [texts, labels]. A label that training never saw has no SVM, and never applies."""
        never = np.full(x.shape[0], -np.inf)
        return np.column_stack(
            [svm.decision_function(x) if isinstance(svm, LinearSVC) else never for svm in self.estimators_]
        )


def _read_lines(path: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def main() -> None:
    train_file, new_file, results_file = sys.argv[1:]
    train = _read_lines(train_file)
    new = _read_lines(new_file)
    predict, _ = fit_peer([row["text"] for row in train], np.array([row["label"] for row in train]))
    labels = predict([row["text"] for row in new])
    Path(results_file).write_text("\n".join(labels), encoding="utf-8")


if __name__ == "__main__":
    main()
