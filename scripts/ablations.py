"""Vary one setting at a time, as scripts/ablations.toml lists, and save each score as it arrives.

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


@contextmanager
def control_graph(kind: str | None) -> Iterator[None]:
    """Give VISPool a graph that ignores the vectors. These are controls, so the model has no option for them."""

    def build(tokens: Tensor, mask: Tensor, *_: Any) -> Tensor:
        own = torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
        return (own if kind == "identity" else ~own) & mask[:, :, None] & mask[:, None, :]

    with mock.patch.object(vispool_head, "visibility_graph", build if kind else vispool_head.visibility_graph):
        yield


@at_level("graphpool", logging.ERROR)
def measure(dataset: Path, settings: Settings, graph: str | None, vectors: Path) -> dict[str, Any]:
    data = complete_splits(
        read_training_data(dataset, ReadOptions()), settings.held_out_fraction, settings.data_seed, needs_test=True
    )
    with tempfile.TemporaryDirectory() as folder, control_graph(graph):
        result = fit(data, settings, Path(folder), vectors)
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
    study, path = studies[arguments.study], arguments.output / f"{arguments.study}.json"
    names = [name for name in study["variants"] if fnmatch(name, arguments.only)]
    if not names:
        parser.error(f"no variant matches {arguments.only!r}; choose from {', '.join(study['variants'])}")

    results = read_json(path) or {}
    wanted, runs = [], []
    for name, dataset, seed in product(names, study["datasets"], range(42, 42 + arguments.seeds)):
        values = studies[study.get("settings_of", arguments.study)]["settings"] | study["variants"][name]
        graph = values.pop("control_graph", None)
        settings = settings_from(values)
        described = settings.as_recipe() | ({"control_graph": graph} if graph else {})
        if results.get(name, {}).get("settings") != described:
            results[name] = {"settings": described, "scores": {}}
        if str(seed) not in results[name]["scores"].get(dataset, {}):
            wanted.append((name, dataset, str(seed)))
            runs.append(delayed(measure)(arguments.data / dataset, settings.changed(seed=seed), graph, arguments.cache))

    finished = Parallel(arguments.jobs, return_as="generator")(runs)
    for (name, dataset, key), scores in zip(wanted, finished, strict=True):
        results[name]["scores"].setdefault(dataset, {})[key] = scores
        write_json(path, {name: variant for name, variant in results.items() if variant["scores"]})
        print(f"{dataset}, {name}, seed {key}: validation {scores['validation']}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except GraphpoolError as error:
        sys.exit(f"Error: {error}")
