"""Offers graphpool's models as scikit-learn estimators, for use in pipelines, searches and cross-validation."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .api import Data, RunKeywords, train
from .configuration.errors import GraphpoolError
from .data.columns import given_columns
from .keywords import PathName
from .predictor import Predictor
from .readers.frames import read_object
from .readers.table import Row, Table, as_names, listing
from .runtime.messages import at_level
from .settings.keywords import ModelName, Recipe
from .task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, ProblemType, Task

__all__ = ["TextClassifier", "TextRegressor"]

Result = TypeVar("Result")

logger = logging.getLogger(__name__)

# The columns that y, the groups and the weights become, beside the columns of X.
_TARGET_COLUMN = "__target__"
_GROUP_COLUMN = "__group__"
_WEIGHT_COLUMN = "__weight__"


class _TextEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Holds what the classifier and the regressor share: their parameters, training, and `transform`."""

    predictor_: Predictor
    # An estimator that an earlier release pickled has no value of its own.
    random_state: int | np.random.RandomState | None = None
    # Where scikit-learn routes groups to a splitter, they reach `fit` only after `set_fit_request(groups=True)`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __init__(
        self,
        model: ModelName | None = None,
        encoder: PathName | None = None,
        recipe: Recipe | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
        **options: Unpack[RunKeywords],
    ) -> None:
        self.model = model
        self.encoder = encoder
        self.recipe = recipe
        self.verbose = verbose
        self.random_state = random_state
        self._options: dict[str, Any] = dict(options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Returns the estimator's parameters, including each keyword of `graphpool.train` that it was given.

        Args:
            deep: As in scikit-learn. It changes nothing here, as no parameter is an estimator.

        Returns:
            The value of each parameter, by name.

        Example:
            TextClassifier(seed=1).get_params()["seed"]
        """
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        """Sets parameters, which may be keywords of `graphpool.train` that the estimator did not have before.

        Args:
            **params: The new values, by name. `fit` checks them.

        Returns:
            The estimator itself.

        Example:
            classifier.set_params(model="hipool", chunk_length=256)
        """
        named = {name: value for name, value in params.items() if name in self._get_param_names()}
        others = {name: value for name, value in params.items() if name not in named}
        self._options = self._options | others
        return super().set_params(**named)

    def transform(self, X: Data) -> NDArray[np.float32]:
        """Turns each text into a vector, as `Predictor.embed` does.

        Args:
            X: A sequence of texts or of pairs, or a frame.

        Returns:
            The vectors [texts, width].

        Example:
            vectors = classifier.fit(texts, labels).transform(texts)
        """
        return self._run(Predictor.embed, X)

    @property
    def _n_features_out(self) -> int:
        """The width of the vectors, for scikit-learn's `get_feature_names_out`."""
        return self.predictor_.model.config.get_text_config().hidden_size

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.target_tags.required = True
        return tags

    def _fit(
        self,
        X: Data,
        targets: list[Any],
        problem_type: ProblemType,
        class_names: list[str],
        groups: ArrayLike | None,
        sample_weight: ArrayLike | None,
    ) -> Self:
        """Trains on one target for each text: a class number, a list of those, or a number to predict."""
        options = self.get_params()
        del options["verbose"], options["random_state"]
        if self.random_state is not None:
            if options.get("seed") is not None:
                raise GraphpoolError("Both random_state and seed are set, and they do the same. Leave one out.")
            options["seed"] = _as_seed(self.random_state)
        for name in ("label_column", "problem_type"):
            if name in options:
                raise GraphpoolError(f"{type(self).__name__} takes no {name}, as y decides that. Leave it out.")
        table = _read(X)
        labelled = _with_targets(table, targets, class_names)
        if groups is not None:
            if options.get("group_column") is not None:
                raise GraphpoolError("Both groups and group_column say which rows belong together. Leave one out.")
            labelled = _with_column(labelled, _GROUP_COLUMN, "groups", _as_cells(groups))
            options["group_column"] = _GROUP_COLUMN
        if sample_weight is not None:
            if options.get("weight_column") is not None:
                raise GraphpoolError("Both sample_weight and weight_column weigh the rows. Leave one out.")
            weights = column_or_1d(sample_weight, dtype=np.float64, warn=True).tolist()
            labelled = _with_column(labelled, _WEIGHT_COLUMN, "sample_weight", weights)
            options["weight_column"] = _WEIGHT_COLUMN
        with self._messages():
            self.predictor_ = train(
                cast(Data, labelled), label_column=_TARGET_COLUMN, problem_type=problem_type.value, **options
            )
        self._warn_of_unused_columns(table)
        return self

    def _warn_of_unused_columns(self, table: Table) -> None:
        """Names the columns of X that have no role, as scikit-learn's own estimators learn from every column."""
        trained = self.predictor_.model.config.data_columns
        used = {*as_names(trained["text"]), *as_names(trained["pair"])}
        for keyword in ("id_column", "group_column", "time_column", "weight_column"):
            used.update(given_columns(table, self._options.get(keyword), keyword))
        unused = [header for key, header in table.columns.items() if key not in used]
        if unused:
            logger.warning(
                f"{type(self).__name__} reads only text, so it leaves out these columns of X: "
                f"{listing(unused, most=len(unused))}. Join more columns of text with text_column, or stack it with "
                "an estimator for the others. To silence this, pass only the columns that it reads."
            )

    def _run(self, method: Callable[[Predictor, Any], Result], X: Data) -> Result:
        """Calls a method of the trained predictor on the texts."""
        check_is_fitted(self)
        with self._messages():
            return method(self.predictor_, _read(X))

    def _messages(self) -> AbstractContextManager[None]:
        """Returns a context in which only warnings are shown, unless the estimator is verbose."""
        if self.verbose:
            return nullcontext()
        return at_level("graphpool", logging.WARNING)


class TextClassifier(ClassifierMixin, _TextEstimator):
    """Classifies texts, with one class or with any number of labels for each.

    Args:
        model: "hipool", "vispool" or "plain". By default, the length of the texts decides.
        encoder: The Hub id or folder of a pretrained encoder.
        recipe: A packaged recipe's name, a TOML or JSON file, or a dict of settings.
        verbose: Show all messages, and not only warnings.
        random_state: The `seed` of `graphpool.train`, or a NumPy RandomState to draw one from at each fit.
        **options: Any other keyword of `graphpool.train`. Each is a parameter, which a search may vary.
            `group_column`, `time_column` and `weight_column` name columns of a frame X, which are not read as text.

    Returns:
        An estimator that is not fitted yet.

    Attributes:
        classes_: The sorted values of y, or for multi-label the numbers of its columns.
        predictor_: The trained `Predictor`.

    Example:
        scores = cross_val_score(TextClassifier(recipe="fast"), texts, labels)
    """

    def fit(
        self,
        X: Data,
        y: ArrayLike | sparse.spmatrix,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Trains a new model.

        Args:
            X: A sequence of texts or of pairs, or a frame.
            y: The class of each text [texts], or for multi-label a matrix of 0 and 1 [texts, labels].
            groups: The group of each text [texts], such as its author, in place of `group_column`.
            sample_weight: How much each text counts [texts], in place of `weight_column`.

        Returns:
            The estimator itself.

        Example:
            classifier = TextClassifier().fit(texts, labels)
        """
        labels = np.asarray(cast(sparse.spmatrix, y).toarray() if sparse.issparse(y) else y)
        check_classification_targets(labels)
        if type_of_target(labels) == "multilabel-indicator":
            problem_type = MULTI_LABEL
            self.classes_ = np.arange(labels.shape[1])
            self._mark_type = labels.dtype
            targets = [np.flatnonzero(marks == 1).tolist() for marks in labels]
        else:
            problem_type = SINGLE_LABEL
            self.classes_, class_numbers = np.unique(column_or_1d(labels, warn=True), return_inverse=True)
            targets = class_numbers.tolist()
        class_names = [str(value) for value in self.classes_]
        return self._fit(X, targets, problem_type, class_names, groups, sample_weight)

    def predict_proba(self, X: Data) -> NDArray[np.float64]:
        """Computes the probability of each class for each text.

        Args:
            X: A sequence of texts or of pairs, or a frame.

        Returns:
            The probabilities [texts, classes], in the order of `classes_`.

        Example:
            dict(zip(classifier.classes_, classifier.predict_proba(["It broke at once."])[0]))
        """
        return self._run(Predictor.predict_proba, X)

    def predict(self, X: Data) -> NDArray[Any]:
        """Predicts the class or the labels of each text.

        Args:
            X: A sequence of texts or of pairs, or a frame.

        Returns:
            An array like the y that was fitted: classes [texts], or a matrix of 0 and 1 [texts, labels].

        Example:
            classifier.predict(["It broke at once.", "I would buy it again."])
        """
        records = self._run(Predictor.predict, X)
        labels = self.predictor_.labels
        if Task.of(self.predictor_.model.config).problem_type.has_exclusive_labels:
            return self.classes_[[labels.index(record["label"]) for record in records]]
        marks = [[label in record["labels"] for label in labels] for record in records]
        return np.array(marks, dtype=self._mark_type).reshape(len(records), len(labels))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TextRegressor(RegressorMixin, _TextEstimator):
    """Predicts one number for each text.

    Args:
        model: "hipool", "vispool" or "plain". By default, the length of the texts decides.
        encoder: The Hub id or folder of a pretrained encoder.
        recipe: A packaged recipe's name, a TOML or JSON file, or a dict of settings.
        verbose: Show all messages, and not only warnings.
        random_state: The `seed` of `graphpool.train`, or a NumPy RandomState to draw one from at each fit.
        **options: Any other keyword of `graphpool.train`. Each is a parameter, which a search may vary.
            `group_column`, `time_column` and `weight_column` name columns of a frame X, which are not read as text.

    Returns:
        An estimator that is not fitted yet.

    Attributes:
        predictor_: The trained `Predictor`.

    Example:
        scores = cross_val_score(TextRegressor(), reviews, stars)
    """

    def fit(
        self, X: Data, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Trains a new model.

        Args:
            X: A sequence of texts or of pairs, or a frame.
            y: The number to predict for each text [texts].
            groups: The group of each text [texts], such as its author, in place of `group_column`.
            sample_weight: How much each text counts [texts], in place of `weight_column`.

        Returns:
            The estimator itself.

        Example:
            regressor = TextRegressor().fit(reviews, stars)
        """
        targets = column_or_1d(y, dtype=np.float64, warn=True).tolist()
        return self._fit(X, targets, REGRESSION, class_names=[], groups=groups, sample_weight=sample_weight)

    def predict(self, X: Data) -> NDArray[np.float64]:
        """Predicts the number for each text.

        Args:
            X: A sequence of texts or of pairs, or a frame.

        Returns:
            The numbers [texts], in the units of the y that was fitted.

        Example:
            regressor.predict(["It broke at once.", "I would buy it again."])
        """
        records = self._run(Predictor.predict, X)
        return np.array([record["score"] for record in records])


def _as_seed(random_state: int | np.random.RandomState) -> int:
    """Returns a whole number as it is, and draws one from a generator."""
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(generator.randint(np.iinfo(np.int32).max))


def _read(X: Data) -> Table:
    if isinstance(X, str):
        raise GraphpoolError("X must hold several texts. For one text, put it in a list.")
    return read_object(X, "X")


def _with_targets(table: Table, targets: list[Any], class_names: list[str]) -> Table:
    """Returns the table with the targets as one more column."""
    # Classes go in as numbers with names, so that none of the caller's values is tidied or taken for a missing label.
    names_by_column = {_TARGET_COLUMN: class_names} if class_names else {}
    return replace(_with_column(table, _TARGET_COLUMN, "y", targets), class_names=names_by_column, editable=False)


def _with_column(table: Table, key: str, argument: str, cells: list[Any]) -> Table:
    """Returns the table with one more column, which holds the values of an argument of `fit`."""
    count = sum(1 for _ in table.rows())
    if count != len(cells):
        values = "targets" if key == _TARGET_COLUMN else "values"
        raise GraphpoolError(f"X has {count:,} texts and {argument} has {len(cells):,} {values}. Give one for each.")

    def rows() -> Iterator[Row]:
        for row, cell in zip(table.rows(), cells, strict=True):
            yield row._replace(cells=row.cells | {key: cell})

    return replace(table, columns=table.columns | {key: argument}, rows=rows)


def _as_cells(groups: ArrayLike) -> list[Any]:
    """Returns groups [texts] as the cells of a frame's column would be read."""
    values = column_or_1d(np.asarray(groups, dtype=object), warn=True)
    return [row.cells["group"] for row in read_object({"group": values}).rows()]
