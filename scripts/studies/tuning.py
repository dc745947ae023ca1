"""Measures what tuning the encoder gains: in the recipe `best`, in its peers, and through the graphs.

A step names its data as DATASET, as DATASET@SPLIT for a published few-example split, or as DATASET@N@DRAW for a random
draw of N examples a class.
"""

import os
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measuring import describe_machine

import graphpool
from graphpool.assembly.runs import Fit
from graphpool.data.labelled_data import LabelledData
from graphpool.data.loading import read_training_data
from graphpool.encoder_tuning.verdict import Verdict
from graphpool.encoding.backends import predicting_backend
from graphpool.evaluation.breakdowns import calibration
from graphpool.jobs.logits import LogitsJob
from graphpool.jobs.promises import USUAL_NOVELTY
from graphpool.readers.table import ReadOptions
from graphpool.runtime.storage import cache_folder
from graphpool.settings.recipe_files import load_recipe

from . import peers
from .runs import Run, read, score, side_by_side, trained, with_examples

_TEXTS_FOR_NOVELTY = 200
_MORE_EPOCHS = (4, 16)
_ENCODER_FOR_CLAIM = "sentence-transformers/all-MiniLM-L6-v2"
_SEEDS_OF_CLAIM = (42, 43, 44)


def read_step(folder: Path) -> LabelledData:
    """Returns the data that a step names."""
    name, *choice = folder.name.split("@")
    data = read(folder.with_name(name))
    if len(choice) == 2:
        return with_examples(data, each=int(choice[0]), draw=int(choice[1]))
    if choice:
        few = read_training_data(folder.with_name(choice[0]), ReadOptions())
        assert few.task.labels == data.task.labels
        data.splits["train"] = few.splits["train"]
    return data


def best(folder: Path) -> dict[str, Any]:
    """Scores `best` beside the default, and checks that its probabilities and its novelty hold on the test texts."""
    data = read_step(folder)
    return _describe_both(data, trained(data, "best"), trained(data, "blend"))


def timed(folder: Path) -> dict[str, Any]:
    """Does the same, and adds the seconds to train and to predict. Each recipe starts from an empty cache."""
    data = read_step(folder)
    results = {}
    for name, recipe in (("best", "best"), ("default", "blend")):
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, GRAPHPOOL_CACHE=cache):
            results[name] = trained(data, recipe)
    found = _describe_both(data, *results.values())
    for name, result in results.items():
        found["models"][name]["training_seconds"] = result.training_seconds
        found["models"][name]["prediction_seconds"] = result.prediction_seconds["test"]
    return found


def _describe_both(data: LabelledData, tuned: Fit, default: Fit) -> dict[str, Any]:
    results = {"best": tuned, "default": default}
    found = side_by_side(data, {name: Run(result.evaluations["test"].predictions) for name, result in results.items()})
    for name, result in results.items():
        found["models"][name]["reported"] = result.held_out["full"].main_score()
        if data.task.problem_type.has_labels:
            found["models"][name]["calibration_error"] = calibration(result.evaluations["test"])[1]

    runner = partial(predicting_backend(tuned.model, None).wrap, tuned.model, cache_folder())
    job = LogitsJob(tuned.model, runner, tuned.tokenizer, fast=False, novelty=tuned.novelty)
    novelty = job.compute(job.tokenize(list(islice(data.examples("test"), _TEXTS_FOR_NOVELTY)))).novelty
    assert novelty is not None
    return found | {"tuning": tuned.tuning, "novel_share": float((novelty > USUAL_NOVELTY).float().mean())}


def heads(folder: Path) -> dict[str, Any]:
    """Tunes through the graph and through the plain mean. Both are scored on the training rows that they held out."""
    data = read_step(folder).only("train")
    # Nothing is scored on the final encoder, so its round is spared.
    with mock.patch.object(Verdict, "keeps_tuned", False):
        verdicts = {head: trained(data, "best", tuning_head=head).tuning or {} for head in ("graph", "mean")}
    results = {head: verdict["tuned"] for head, verdict in verdicts.items()}
    return results | {"frozen": verdicts["graph"]["frozen"], "texts": verdicts["graph"]["texts"]}


def uncapped(folder: Path, epochs: int = 1) -> dict[str, Any]:
    """Scores SetFit with its own defaults, which are one epoch over all pairs of texts, on the default's encoder."""
    data = read_step(folder)
    run = peers.setfit(data, load_recipe("best")["encoder"], epochs)
    return {"machine": describe_machine("cpu"), "score": score(data, run.predictions), "seconds": run.training_seconds}


def longer(folder: Path) -> dict[str, Any]:
    """Scores SetFit after more epochs than its default, by their number."""
    return {str(epochs): uncapped(folder, epochs) for epochs in _MORE_EPOCHS}


def claim(folder: Path) -> dict[str, Any]:
    """Fine-tunes HiPool, the mean of chunks and truncation, each at the better of two rates and with three seeds.

    The folder is named as DATASET@EPOCHS. A step takes about an hour, so the comparison keeps its runs in the cache
    folder, and a stopped one goes on from there.
    """
    name, epochs = folder.name.split("@")
    data = read(folder.with_name(name))
    rows = {
        split: [{"text": row["text"], "label": data.label_names[row["label"]]} for row in data.rows(split)]
        for split in data.splits
    }
    output = cache_folder() / "studies" / folder.name.replace(":", "-")
    comparison = graphpool.compare(rows, output=output, resume=True, recipe="hipool", trials=2, **_fine_tuning(epochs))
    return {"machine": describe_machine("cpu")} | dict(comparison)


def control(folder: Path) -> dict[str, Any]:
    """Fine-tunes the mean of chunks at a given rate, with the rows, settings and seeds of `claim`.

    Where the two models chose different rates there, this shows how much of their difference is the rate's.
    The folder is named as DATASET@EPOCHS@RATE.
    """
    name, epochs, rate = folder.name.split("@")
    data = read(folder.with_name(name))
    settings = _fine_tuning(epochs) | {"hierarchy": "none", "learning_rate": float(rate)}
    scores: dict[str, list[float | None]] = {"validation": [], "test": []}
    for seed in _SEEDS_OF_CLAIM:
        result = trained(data, "hipool", seed=seed, **settings)
        for split, of_split in scores.items():
            of_split.append(result.evaluations[split].main_score())
    return scores


def _fine_tuning(epochs: str) -> dict[str, Any]:
    """Returns the settings that every fine-tuned model of `claim` has."""
    return {
        "freeze_encoder": False,
        "encoder": _ENCODER_FOR_CLAIM,
        "epochs": int(epochs),
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 2,
        # The other settings only save a CPU time.
        "text_config": {"attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0},
        "attn_implementation": "eager",
        "bf16": peers.IN_BF16,
        "token_budget": 16_384,
    }
