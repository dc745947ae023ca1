"""Reads a study's data, trains on it, and sets the runs side by side."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from benchmarks.measuring import describe_machine
from numpy.typing import NDArray

from graphpool.assembly.choices import choose_settings
from graphpool.assembly.runs import Fit
from graphpool.data.labelled_data import LabelledData
from graphpool.data.loading import read_training_data
from graphpool.evaluation.intervals import difference_intervals
from graphpool.evaluation.metrics import compute_metric
from graphpool.methods import fit, with_validation
from graphpool.readers.table import ReadOptions
from graphpool.runtime.storage import cache_folder
from graphpool.settings.request import Request

_MOST_GLUE_TEST_ROWS = 1500


class Run(NamedTuple):
    """A run holds one method's answers for the test texts, and the time that it took."""

    predictions: NDArray[Any]
    training_seconds: float | None = None
    prediction_seconds: float | None = None

    @classmethod
    def of(cls, result: Fit) -> "Run":
        return cls(result.evaluations["test"].predictions, result.training_seconds, result.prediction_seconds["test"])


def read(folder: Path) -> LabelledData:
    """Returns a dataset's train and test splits. For GLUE, the validation split stands in for the test split.

    A folder that is named as DATASET:TRAIN:TEST gives only so many first rows of each split.
    """
    name, *sizes = folder.name.split(":")
    data = read_training_data(folder.with_name(name), ReadOptions())
    is_glue = name.startswith("glue")
    train_rows: int | None = None
    test_rows: int | None = None
    if sizes:
        train_rows, test_rows = map(int, sizes)
    elif is_glue:
        test_rows = _MOST_GLUE_TEST_ROWS
    test = data.splits["validation" if is_glue else "test"]
    return replace(data, splits={"train": data.splits["train"].slice(0, train_rows), "test": test.slice(0, test_rows)})


def with_train_rows(data: LabelledData, rows: NDArray[Any]) -> LabelledData:
    """Returns the data with only these rows of its training split."""
    return replace(data, splits=data.splits | {"train": data.splits["train"].take(rows)})


def with_examples(data: LabelledData, each: int, draw: int) -> LabelledData:
    """Returns the data with so many random training rows of each class."""
    labels = data.references("train")
    generator = np.random.default_rng(draw)
    rows = [generator.choice(np.flatnonzero(labels == label), each, replace=False) for label in np.unique(labels)]
    return with_train_rows(data, np.concatenate(rows))


def trained(data: LabelledData, recipe: str | None = None, **values: Any) -> Fit:
    """Trains as `graphpool.train` would, and returns the fit without saving it."""
    settings = choose_settings(Request.of(recipe, **values), data)
    with tempfile.TemporaryDirectory() as folder:
        result = fit(with_validation(data, settings), settings, Path(folder), cache_folder(), resumable=False)
    assert result is not None
    return result


def texts(data: LabelledData, split: str) -> list[str]:
    """Returns the texts of one split."""
    return [example.text for example in data.examples(split)]


def score(data: LabelledData, predictions: NDArray[Any]) -> float:
    """Returns the main score of predictions for the test split."""
    return compute_metric(data.task.problem_type.main_metric, predictions, data.references("test"))


def side_by_side(data: LabelledData, runs: dict[str, Run]) -> dict[str, Any]:
    """Returns each run's score and times, and the 95% paired interval of the first run's lead over it."""
    metric = data.task.problem_type.main_metric
    intervals = difference_intervals(metric, data.references("test"), [[run.predictions] for run in runs.values()])
    models = {
        name: {
            "score": score(data, run.predictions),
            "interval": interval,
            "training_seconds": run.training_seconds,
            "prediction_seconds": run.prediction_seconds,
        }
        for (name, run), interval in zip(runs.items(), [None, *intervals], strict=True)
    }
    counts = {split: len(rows) for split, rows in data.splits.items()}
    return {"machine": describe_machine("cpu"), "metric": metric, "texts": counts, "models": models}
