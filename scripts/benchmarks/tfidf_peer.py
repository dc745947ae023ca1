"""A tuned TF-IDF and linear SVM in scikit-learn alone, as its users would write it.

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

_C, _FOLDS = (0.1, 1, 10), 3


def fit_peer(texts: list[str], targets: NDArray[Any], **reading: str) -> tuple[Callable[[list[str]], Any], float]:
    """What predicts for new texts, and its cross-validated score.

    targets are classes or floats [texts], or marks [texts, labels].
    """
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, **reading)
    x = vectorizer.fit_transform(texts)
    # Slow convergence at a large C and a label without examples both just lower a fold's score.
    with warnings.catch_warnings(action="ignore"):
        if targets.ndim == 1:
            svm = LinearSVR(random_state=0) if targets.dtype.kind == "f" else LinearSVC(random_state=0)
            search = GridSearchCV(svm, {"C": _C}, cv=_FOLDS).fit(x, targets)
            return lambda new: search.predict(vectorizer.transform(new)), search.best_score_
        trials = []
        for c in _C:
            margins = cross_val_predict(_Margins(LinearSVC(C=c, random_state=0)), x, targets, cv=_FOLDS)
            trials += [(f1_score(targets, margins > cut, average="micro"), c, cut) for cut in np.linspace(-1, 0.2, 13)]
        score, c, cut = max(trials)
        model = _Margins(LinearSVC(C=c, random_state=0)).fit(x, targets)
    return lambda new: (model.predict(vectorizer.transform(new)) > cut).astype(int), score


class _Margins(OneVsRestClassifier):
    def predict(self, x: Any) -> NDArray[Any]:
        """[texts, labels]. A label that training never saw has no SVM."""
        never = np.full(x.shape[0], -np.inf)
        return np.column_stack(
            [one.decision_function(x) if isinstance(one, LinearSVC) else never for one in self.estimators_]
        )


if __name__ == "__main__":
    train, new = (list(map(json.loads, Path(name).read_text("utf-8").splitlines())) for name in sys.argv[1:3])
    predict, _ = fit_peer([row["text"] for row in train], np.array([row["label"] for row in train]))
    Path(sys.argv[3]).write_text("\n".join(predict([row["text"] for row in new])), encoding="utf-8")
