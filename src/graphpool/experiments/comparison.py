"""Measures whether the graph helps on some data, against what a user would try instead."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..assembly.runs import run_identity
from ..configuration.errors import GraphpoolError
from ..data.holdout import complete_splits, report_shared_texts
from ..data.labelled_data import LabelledData
from ..evaluation.intervals import difference_intervals
from ..evaluation.metrics import LOWER_IS_BETTER, compute_metric, selection_metric
from ..publishing.output_folder import COMPARISON_FILES, OutputFolder
from ..publishing.run_record import without_paths
from ..runtime.messages import at_level, option
from ..runtime.storage import write_record, write_text
from ..settings.run_settings import Settings
from .candidates import Candidate, RunRecord, best_candidates, choose_candidates, next_steps, run_candidate
from .comparison_table import format_comparison, plot_comparison

_RESULT_FILE, _TABLE_FILE, _PLOT_FILE = COMPARISON_FILES


class _Row(NamedTuple):
    """A row of the table has its fields in comparison.json, and the predictions behind its score."""

    fields: dict[str, Any]
    predictions: list[NDArray[Any]]  # of the test split, for each seed


def run_comparison(
    data: LabelledData,
    settings: Settings,
    output: OutputFolder,
    finished: dict[str, Any] | None,
    seeds: int,
    trials: int,
    fine_tuned: bool,
    best: bool,
) -> dict[str, Any]:
    """Trains and scores every candidate, and returns the content of comparison.json.

    Each candidate tries `trials` values on the first seed, and then runs all `seeds` with its best on validation.
    `finished` is the result that the folder already holds, if any.
    """
    data = complete_splits(data, settings.held_out_fraction, settings.data_seed, needs_test=True)
    data = data.only("train", "validation", "test")
    report_shared_texts(data)
    identity = run_identity(data, settings, seeds=seeds, trials=trials)
    if fine_tuned:
        identity["fine_tuned"] = True
    if best:
        identity["best"] = True
    if finished:
        output.check_same_run(without_paths(finished["identity"]), without_paths(identity))
        return finished

    metric = selection_metric(settings, data.task)
    if metric == "loss":
        # An SVM has no comparable loss.
        metric = data.task.problem_type.main_metric
    candidates = choose_candidates(settings, fine_tuned)
    if best:
        candidates += best_candidates(settings)
    seed_values = [settings.seed + offset for offset in range(seeds)]
    with output.working(identity, COMPARISON_FILES), at_level("graphpool.finetuning.callbacks", logging.WARNING):
        own_rows = []
        derived_rows = []
        for index, candidate in enumerate(candidates):
            own, *derived = _measure(candidate, index, data, metric, seed_values, trials, output)
            own_rows.append(own)
            derived_rows += derived
        # Derived rows come last, as programs find the others by their place.
        rows = own_rows + derived_rows
        _add_verdicts(rows, metric, data)
        result = {
            "metric": metric,
            "texts": {split: len(split_rows) for split, split_rows in data.splits.items()},
            "test_groups": len(np.unique(data.groups("test"))),
            "seeds": seed_values,
            "trials": trials,
            "models": tuple(row.fields for row in rows),
            "identity": without_paths(identity),
            "files": list(COMPARISON_FILES),
        }

        def write(folder: Path) -> None:
            write_text(folder / _TABLE_FILE, format_comparison(result))
            write_text(folder / _PLOT_FILE, plot_comparison(result))
            write_record(folder / _RESULT_FILE, result)

        output.publish(write)
    return result


def _measure(
    candidate: Candidate,
    index: int,
    data: LabelledData,
    metric: str,
    seeds: list[int],
    trials: int,
    output: OutputFolder,
) -> list[_Row]:
    """Tunes a candidate and returns its row. If the first is a blend, it has a second row, without its graph."""

    def run(steps: float, seed: int) -> RunRecord | None:
        folder = output.work / f"run-{index}-{steps:g}-{seed}".replace(".", "_")
        return run_candidate(candidate, steps, seed, data, metric, output, folder)

    sign = -1 if metric in LOWER_IS_BETTER else 1
    merits: dict[float, float] = {}  # by the number of steps; higher is better
    tried = {}
    for _ in range(trials if candidate.tuned(0) else 1):
        steps = next_steps(merits)
        trial = run(steps, seeds[0])
        merits[steps] = -math.inf if trial is None else sign * trial["validation"]
        tried[steps] = {**candidate.tuned(steps), "validation": None if trial is None else trial["validation"]}
    best_steps = max(merits, key=merits.__getitem__)

    runs = []
    for seed in seeds:
        record = run(best_steps, seed)
        if record is None:
            raise GraphpoolError(
                f"{candidate.name} diverged. Lower the learning rates, and pass {option('overwrite', True)}."
            )
        runs.append(record)
    shared_fields = {
        "tuned": candidate.tuned(best_steps),
        "tried": list(tried.values()),
        "training_seconds": float(np.mean([record["training_seconds"] for record in runs])),
        "prediction_seconds": float(np.mean([record["prediction_seconds"] for record in runs])),
    }

    def scored_row(name: str, predictions_by_seed: list[list[Any]]) -> _Row:
        predictions = [np.array(one_seed) for one_seed in predictions_by_seed]
        scores = np.nan_to_num([compute_metric(metric, one_seed, data.references("test")) for one_seed in predictions])
        fields = {"name": name, "score": float(scores.mean()), "scores": scores.tolist()}
        return _Row(fields | shared_fields, predictions)

    rows = [scored_row(candidate.name, [record["predictions"] for record in runs])]
    if index == 0 and "without_graph" in runs[0]:
        rows.append(scored_row("The blend without its graph", [record["without_graph"] for record in runs]))
    return rows


def _add_verdicts(rows: list[_Row], metric: str, data: LabelledData) -> None:
    """Adds to every row but the first its difference from the first, with an interval and what that means."""
    graph, *baselines = rows
    predictions = [row.predictions for row in rows]
    intervals = difference_intervals(metric, data.references("test"), predictions, data.groups("test"))
    for baseline, interval in zip(baselines, intervals, strict=True):
        baseline.fields["difference"] = graph.fields["score"] - baseline.fields["score"]
        baseline.fields["interval"] = interval
        baseline.fields["verdict"] = _verdict(interval, metric)


def _verdict(interval: tuple[float, float], metric: str) -> str:
    """Returns the winner, given an interval for the graph model's score minus a baseline's."""
    low, high = interval
    if low <= 0 <= high:
        return "tie"
    graph_is_better = high < 0 if metric in LOWER_IS_BETTER else low > 0
    return "graph" if graph_is_better else "baseline"
