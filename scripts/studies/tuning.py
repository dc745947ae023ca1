"""Measures what tuning the encoder gains: in the recipe `best`, in its peers, and through the graphs.

A step names its data as DATASET, as DATASET@SPLIT for a published few-example split, or as DATASET@N@DRAW for a random
draw of N examples a class.
"""

from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.measuring import describe_machine

import graphpool
from graphpool.data.labelled_data import LabelledData
from graphpool.data.loading import read_training_data
from graphpool.evaluation.breakdowns import calibration
from graphpool.readers.table import ReadOptions
from graphpool.runtime.storage import cache_folder
from graphpool.settings.recipe_files import load_recipe

from . import peers
from .runs import Run, read, score, side_by_side, texts, trained, with_examples

_TEXTS_FOR_NOVELTY = 200
_USUAL_NOVELTY = 0.95
_ENCODER_FOR_CLAIM = "sentence-transformers/all-MiniLM-L6-v2"


def read_step(folder: Path, scored_split: str = "test") -> LabelledData:
    """Returns the data that a step names, with the rows of `scored_split` as its test split."""
    name, *choice = folder.name.split("@")
    data = read(folder.with_name(name), scored_split)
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
    tuned = trained(data, "best")
    default = trained(data, "blend")
    results = {"best": tuned, "default": default}
    found = side_by_side(data, {name: Run(result.evaluations["test"].predictions) for name, result in results.items()})
    for name, result in results.items():
        found["models"][name]["reported"] = result.held_out["full"].main_score()
        if data.task.problem_type.has_labels:
            found["models"][name]["calibration_error"] = calibration(result.evaluations["test"])[1]

    predictor = graphpool.Predictor(tuned.model, tuned.tokenizer, novelty=tuned.novelty)
    records = predictor.predict(texts(data, "test")[:_TEXTS_FOR_NOVELTY], max_novelty=_USUAL_NOVELTY)
    return found | {"tuning": tuned.tuning, "novel_share": float(np.mean([record["review"] for record in records]))}


def heads(folder: Path) -> dict[str, Any]:
    """Tunes through the graph and through the plain mean, and scores both on the validation split."""
    data = read_step(folder, "validation")
    results = {head: trained(data, "best", tuning_head=head) for head in ("graph", "mean")}
    found = side_by_side(data, {head: Run(result.evaluations["test"].predictions) for head, result in results.items()})
    return found | {"tuning": {head: result.tuning for head, result in results.items()}}


def uncapped(folder: Path) -> dict[str, Any]:
    """Scores SetFit with its own defaults, which are one epoch over all pairs of texts, on the default's encoder."""
    data = read_step(folder)
    run = peers.setfit(data, load_recipe("best")["encoder"], is_capped=False)
    return {"machine": describe_machine("cpu"), "score": score(data, run.predictions)}


def converged(folder: Path) -> dict[str, Any]:
    """Scores the default beside its encoder under a plain head, which is fine-tuned until it stops improving."""
    data = read_step(folder)
    run = peers.fine_tuned(data, load_recipe("blend")["encoder"], num_train_epochs=30, patience=3)
    return side_by_side(data, {"default": Run.of(trained(data)), "fine-tuned": run})


def claim(folder: Path) -> dict[str, Any]:
    """Fine-tunes HiPool, the mean of chunks and truncation, each at its best rate and with three seeds.

    That takes hours, so the comparison keeps its runs in the cache folder, and a stopped step goes on from there.
    """
    data = read_step(folder)
    rows = {
        split: [{"text": row["text"], "label": data.label_names[row["label"]]} for row in data.rows(split)]
        for split in data.splits
    }
    comparison = graphpool.compare(
        rows,
        output=cache_folder() / "studies" / folder.name.replace(":", "-"),
        resume=True,
        recipe="hipool",
        freeze_encoder=False,
        encoder=_ENCODER_FOR_CLAIM,
        # With that dropout, a CPU takes twice as long.
        text_config={"attention_probs_dropout_prob": 0.0},
    )
    return {"machine": describe_machine("cpu")} | dict(comparison)
