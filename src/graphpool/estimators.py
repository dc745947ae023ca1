"""graphpool as scikit-learn estimators."""

import logging
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .api import train
from .configuration.errors import GraphpoolError
from .predictor import Predictor
from .readers.frames import read_object
from .readers.table import Row, Table
from .runtime.messages import at_level
from .task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, ProblemType, Task

__all__ = ["TextClassifier", "TextRegressor"]


_TARGET = "__target__"


class _TextEstimator(TransformerMixin, BaseEstimator):
    """X is a sequence of texts or of pairs, or a frame. Any other keyword of `graphpool.train` is a parameter too."""

    def __init__(
        self,
        model: str | None = None,
        encoder: str | None = None,
        recipe: str | None = None,
        verbose: bool = False,
        **options: Any,
    ) -> None:
        self.model, self.encoder, self.recipe, self.verbose = model, encoder, recipe, verbose
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        named = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self._options = self._options | params
        return super().set_params(**named)

    def transform(self, X: Any) -> NDArray[np.float32]:
        """One vector for each text, as `Predictor.embed` gives it."""
        return self._call(Predictor.embed, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.target_tags.required = True
        return tags

    def _fit(self, X: Any, targets: list[Any], problem_type: ProblemType, names: list[str] | None = None) -> Self:
        table = _read(X)
        if (count := sum(1 for _ in table.rows())) != len(targets):
            raise GraphpoolError(f"X has {count:,} texts and y has {len(targets):,} targets. Give one for each.")

        def rows() -> Iterator[Row]:
            for row, target in zip(table.rows(), targets, strict=True):
                yield row._replace(cells=row.cells | {_TARGET: target})

        # As class numbers with names, so that none of the caller's values is tidied or taken for a missing label.
        labelled = replace(table, columns=table.columns | {_TARGET: "y"}, rows=rows, editable=False)
        labelled.class_names = {_TARGET: names} if names else {}
        options = {name: value for name, value in self.get_params().items() if name != "verbose"}
        with self._speaking():
            self.predictor_ = train(labelled, label_column=_TARGET, problem_type=problem_type.value, **options)
        return self

    def _call(self, method: Callable[..., Any], X: Any) -> Any:
        check_is_fitted(self)
        with self._speaking():
            return method(self.predictor_, _read(X))

    def _speaking(self) -> Any:
        return nullcontext() if self.verbose else at_level("graphpool", logging.WARNING)


def _read(X: Any) -> Table:
    if isinstance(X, str):
        raise GraphpoolError("X must hold several texts. For one text, put it in a list.")
    return read_object(X, "X")


class TextClassifier(ClassifierMixin, _TextEstimator):
    """A classifier of texts. y holds one class a text, or is a 0/1 matrix [texts, labels] for multi-label.

    Attributes:
        classes_: The sorted values of y, or for multi-label the numbers of its columns.
        predictor_: The trained `Predictor`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = y.toarray() if sparse.issparse(y) else np.asarray(y)
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            self.classes_, self._mark_type = np.arange(y.shape[1]), y.dtype
            targets, problem_type = [np.flatnonzero(marks == 1).tolist() for marks in y], MULTI_LABEL
        else:
            self.classes_, numbers = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            targets, problem_type = numbers.tolist(), SINGLE_LABEL
        return self._fit(X, targets, problem_type, [str(value) for value in self.classes_])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Probabilities [texts, classes], in the order of `classes_`."""
        return self._call(Predictor.predict_proba, X)

    def predict(self, X: Any) -> NDArray[Any]:
        records, labels = self._call(Predictor.predict, X), self.predictor_.labels
        if Task.of(self.predictor_.model.config).problem_type is SINGLE_LABEL:
            return self.classes_[[labels.index(record["label"]) for record in records]]
        marks = [[label in record["labels"] for label in labels] for record in records]
        return np.array(marks, dtype=self._mark_type).reshape(len(records), len(labels))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TextRegressor(RegressorMixin, _TextEstimator):
    """A regressor of texts, with one number a text. `predictor_` is the trained `Predictor`."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, column_or_1d(y, dtype=np.float64, warn=True).tolist(), REGRESSION)

    def predict(self, X: Any) -> NDArray[np.float64]:
        return np.array([record["score"] for record in self._call(Predictor.predict, X)])
