"""Does the graph help on this data?"""

import logging
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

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
from .candidates import Candidate, choose_candidates, next_steps, run_candidate
from .comparison_table import format_comparison, plot_comparison

_RESULT_FILE, _TABLE_FILE, _PLOT_FILE = COMPARISON_FILES


def run_comparison(
    data: LabelledData,
    settings: Settings,
    output: OutputFolder,
    finished: dict[str, Any] | None,
    seeds: int,
    trials: int,
    fine_tuned: bool,
) -> dict[str, Any]:
    """Give every candidate `trials` values on the first seed, then all `seeds` with its best on validation."""
    data = complete_splits(data, settings.validation_fraction, settings.data_seed, needs_test=True)
    data = data.only("train", "validation", "test")
    report_shared_texts(data)
    identity = run_identity(data, settings, seeds=seeds, trials=trials) | ({"fine_tuned": True} if fine_tuned else {})
    if finished:
        output.check_same_run(without_paths(finished["identity"]), without_paths(identity))
        return finished

    metric = selection_metric(settings, data.task)
    # An SVM has no comparable loss.
    metric = data.task.problem_type.main_metric if metric == "loss" else metric
    candidates = choose_candidates(settings, fine_tuned)
    seed_values = [settings.seed + offset for offset in range(seeds)]
    with output.working(identity, COMPARISON_FILES), at_level("graphpool.finetuning.callbacks", logging.WARNING):
        measured = [
            _measure(one, index, data, metric, seed_values, trials, output) for index, one in enumerate(candidates)
        ]
        # Derived rows come last, as programs find the others by their place.
        rows, predictions = zip(*(one[0] for one in measured), *measured[0][1:], strict=True)
        intervals = difference_intervals(metric, data.references("test"), predictions)
        for row, interval in zip(rows[1:], intervals, strict=True):
            row |= {"difference": rows[0]["score"] - row["score"], "interval": interval}
            row["verdict"] = _verdict(interval, metric)
        result = {
            "metric": metric,
            "texts": {split: len(split_rows) for split, split_rows in data.splits.items()},
            "seeds": seed_values,
            "trials": trials,
            "models": rows,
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
) -> list[tuple[dict[str, Any], list[Any]]]:
    """A candidate's row of the table with its test predictions for each seed, and a blend's without its graph."""

    def run(steps: float, seed: int) -> Any:
        folder = output.work / f"run-{index}-{steps:g}-{seed}".replace(".", "_")
        return run_candidate(candidate, steps, seed, data, metric, output, folder)

    sign = -1 if metric in LOWER_IS_BETTER else 1
    tried: dict[float, float] = {}
    for _ in range(trials if candidate.tuned(0) else 1):
        steps = next_steps(tried)
        result = run(steps, seeds[0])
        tried[steps] = sign * result["validation"] if result else -math.inf
    best = max(tried, key=tried.__getitem__)
    runs = list(map(partial(run, best), seeds))
    if not all(runs):
        raise GraphpoolError(
            f"{candidate.name} diverged. Lower the learning rates, and pass {option('overwrite', True)}."
        )
    shared = {
        "tuned": candidate.tuned(best),
        "tried": [
            {**candidate.tuned(steps), "validation": None if score == -math.inf else sign * score}
            for steps, score in tried.items()
        ],
        **{key: float(np.mean([result[key] for result in runs])) for key in ("training_seconds", "prediction_seconds")},
    }

    def scored(name: str, key: str) -> tuple[dict[str, Any], list[Any]]:
        predictions = [np.array(result[key]) for result in runs]
        scores = np.nan_to_num([compute_metric(metric, one, data.references("test")) for one in predictions])
        return {"name": name, "score": float(scores.mean()), "scores": scores.tolist(), **shared}, predictions

    names = {"predictions": candidate.name, "without_graph": "The blend without its graph"}
    return [scored(name, key) for key, name in names.items() if key in runs[0]]


def _verdict(interval: tuple[float, float], metric: str) -> str:
    low, high = interval
    if low <= 0 <= high:
        return "tie"
    return "graph" if (low > 0) != (metric in LOWER_IS_BETTER) else "baseline"
