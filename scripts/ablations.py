"""Varies one setting at a time, as scripts/ablations.toml lists, and saves each score as it arrives.

    python scripts/ablations.py DATA STUDY [--only PATTERN] [--seeds 3] [--jobs 1] [--cache DIR] [--output DIR]

DATA holds a folder for each of the study's datasets. A run whose settings and seed are in the results is skipped.
"""

import argparse
import logging
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from joblib import Parallel, delayed
from torch import Tensor

from graphpool import GraphpoolError
from graphpool.data.holdout import complete_splits
from graphpool.data.loading import read_training_data
from graphpool.methods import fit
from graphpool.modeling import vispool_head
from graphpool.readers.table import ReadOptions
from graphpool.runtime.messages import at_level
from graphpool.runtime.storage import cache_folder, read_json, write_json
from graphpool.settings.request import settings_from
from graphpool.settings.run_settings import Settings

STUDIES = Path(__file__).with_suffix(".toml")
_FIRST_SEED = 42


@contextmanager
def control_graph(kind: str | None) -> Iterator[None]:
    """Gives VISPool the "identity" or the "complete" graph in place of its own, unless `kind` is None.

    These graphs ignore the vectors. They are only controls for an experiment, so the model has no option for them.
    """
    if not kind:
        yield
        return

    def build(tokens: Tensor, mask: Tensor, *_: Any) -> Tensor:
        """Returns the edges [batch, n, n] between the real tokens of mask [batch, n]."""
        self_loops = torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
        edges = self_loops if kind == "identity" else ~self_loops
        return edges & mask[:, :, None] & mask[:, None, :]

    with mock.patch.object(vispool_head, "visibility_graph", build):
        yield


@at_level("graphpool", logging.ERROR)
def measure(dataset: Path, settings: Settings, graph: str | None, cache: Path) -> dict[str, Any]:
    """Trains one model, and returns its main score on the validation and test splits."""
    data = read_training_data(dataset, ReadOptions())
    data = complete_splits(data, settings.held_out_fraction, settings.data_seed, needs_test=True)
    with tempfile.TemporaryDirectory() as folder, control_graph(graph):
        result = fit(data, settings, Path(folder), cache)
    assert result is not None
    metric = data.task.problem_type.main_metric
    return {split: result.evaluations[split].scores()[metric] for split in ("validation", "test")}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("study")
    parser.add_argument("--only", default="*", help="a pattern of variant names")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; small models gain more from it than threads")
    parser.add_argument("--studies", type=Path, default=STUDIES)
    parser.add_argument("--cache", type=Path, default=cache_folder())
    parser.add_argument("--output", type=Path, default=Path("results/ablations"))
    arguments = parser.parse_args(argv)
    studies = tomllib.loads(arguments.studies.read_text(encoding="utf-8"))
    if arguments.study not in studies:
        parser.error(f"there is no study {arguments.study!r}; choose from {', '.join(studies)}")
    study = studies[arguments.study]
    path = arguments.output / f"{arguments.study}.json"
    names = [name for name in study["variants"] if fnmatch(name, arguments.only)]
    if not names:
        parser.error(f"no variant matches {arguments.only!r}; choose from {', '.join(study['variants'])}")

    results = read_json(path) or {}
    shared_values = studies[study.get("settings_of", arguments.study)]["settings"]
    seeds = range(_FIRST_SEED, _FIRST_SEED + arguments.seeds)
    wanted = []
    runs = []
    for name, dataset, seed in product(names, study["datasets"], seeds):
        values = shared_values | study["variants"][name]
        graph = values.pop("control_graph", None)
        settings = settings_from(values)
        described = settings.as_recipe()
        if graph:
            described["control_graph"] = graph
        # Scores that were measured with other settings no longer count.
        if results.get(name, {}).get("settings") != described:
            results[name] = {"settings": described, "scores": {}}
        if str(seed) not in results[name]["scores"].get(dataset, {}):
            wanted.append((name, dataset, str(seed)))
            runs.append(delayed(measure)(arguments.data / dataset, settings.changed(seed=seed), graph, arguments.cache))

    finished = Parallel(arguments.jobs, return_as="generator")(runs)
    for (name, dataset, seed_key), scores in zip(wanted, finished, strict=True):
        results[name]["scores"].setdefault(dataset, {})[seed_key] = scores
        write_json(path, {name: variant for name, variant in results.items() if variant["scores"]})
        print(f"{dataset}, {name}, seed {seed_key}: validation {scores['validation']}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except GraphpoolError as error:
        sys.exit(f"Error: {error}")
