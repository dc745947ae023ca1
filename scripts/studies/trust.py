"""Measures whether the reported scores, the novelty and the promises hold on real data."""

import copy
import gzip
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from transformers import PreTrainedModel

import graphpool
from graphpool import Predictor
from graphpool.assembly.runs import Fit
from graphpool.data.labelled_data import LabelledData
from graphpool.data.loading import read_training_data
from graphpool.encoding.features import Features, text_key
from graphpool.encoding.text_vectors import compute_outputs
from graphpool.evaluation.review import STANDARD_ERRORS, accuracy_cut, describe_support, has_output, recall_cut
from graphpool.families.family import TextOutputs
from graphpool.readers.table import ReadOptions

from .runs import read, texts, trained

_PROMISE_DRAWS = 20
_ACCURACIES = (0.9, 0.95)
_RECALLS = (0.8, 0.9, 0.95)
_CALIBRATION_DRAWS = 10
_CALIBRATION_ROWS = 200
_CALIBRATED_ACCURACIES = (0.7, 0.8, 0.95)
_MAX_NOVELTY = 0.95


def _with_footer(text: str) -> str:
    return f"{text}\n\nSent from my phone"


def _as_quoted_reply(text: str) -> str:
    quoted = "\n".join(f"> {line}" for line in text.splitlines())
    return f"See below.\n\nOn Monday you wrote:\n{quoted}"


def _with_other_numbers(text: str) -> str:
    return re.sub(r"\d", lambda digit: str((int(digit[0]) + 3) % 10), f"{text} (ref 4711)")


def _with_end_cut(text: str) -> str:
    return text[: int(0.85 * len(text))]


_COPIERS: list[Callable[[str], str]] = [_with_footer, _as_quoted_reply, _with_other_numbers, _with_end_cut]


def _rows(data: LabelledData, split: str) -> list[dict[str, Any]]:
    """Returns a split as the rows that a user would pass."""
    problem_type = data.task.problem_type
    labels = [problem_type.named(answer, data.label_names) for answer in data.references(split)]
    return [{"text": text, "label": label} for text, label in zip(texts(data, split), labels, strict=True)]


def _training_rows(folder: Path) -> list[dict[str, Any]]:
    """Returns a dataset's training rows. A paper of a screening set is its title and its abstract, if it has any."""
    if folder.parent.name != "screening":
        return _rows(read_training_data(folder, ReadOptions()), "train")
    with gzip.open(folder / "train.jsonl.gz", "rt", encoding="utf-8") as file:
        papers = [json.loads(line) for line in file]
    rows = [{"text": f"{one['title'] or ''}\n\n{one['abstract'] or ''}", "label": one["label"]} for one in papers]
    return [row for row in rows if row["text"].strip()]


def _fit(training: list[dict[str, Any]], test: list[dict[str, Any]], recipe: str | None = None) -> Fit:
    return trained(read_training_data({"train": training, "test": test}, ReadOptions()), recipe)


def copies(folder: Path) -> dict[str, Any]:
    """Returns the reported and the test score, without and with near-copies of half the training rows."""
    data = read(folder)
    clean = _rows(data, "train")
    added = [row | {"text": _COPIERS[number % len(_COPIERS)](row["text"])} for number, row in enumerate(clean[::2])]
    scores: dict[str, Any] = {"texts": len(clean)}
    for name, rows in {"clean": clean, "with copies": clean + added}.items():
        evaluations = _fit(rows, _rows(data, "test")).evaluations
        scores[name] = {"reported": evaluations["validation"].main_score(), "test": evaluations["test"].main_score()}
    return scores


def prototypes(folder: Path) -> dict[str, Any]:
    """Returns the test score with and without the prototype term. The folder is named as DATASET@TEST_DATASET."""
    name, test_name = folder.name.split("@")
    training = _training_rows(folder.with_name(name))
    result = _fit(training, _rows(read(folder.with_name(test_name)), "test"))
    assert result.without
    return {
        "texts": len(training),
        "reported": result.evaluations["validation"].main_score(),
        "test": result.evaluations["test"].main_score(),
        "without": result.without("prototypes", "test").main_score(),
    }


def outside(folder: Path) -> dict[str, Any]:
    """Measures how well novelty finds texts of no label. The folder is named as DATASET@INSIDE@OUTSIDE."""
    training, inside, others = (folder.with_name(name) for name in folder.name.split("@"))
    default = graphpool.train(training)
    ways = {
        "default": (default, False),
        "fast path": (default, True),
        "fast recipe": (graphpool.train(training, recipe="fast"), False),
    }
    found = {}
    for way, (predictor, fast) in ways.items():
        records = [
            predictor.predict(one, split="test", fast=fast, max_novelty=_MAX_NOVELTY) for one in (inside, others)
        ]
        usual, novel = (np.array([record["novelty"] for record in part]) for part in records)
        found[way] = _separation(usual, novel) | {
            "passed_at_limit": float((usual <= _MAX_NOVELTY).mean()),
            "caught_at_limit": float((novel > _MAX_NOVELTY).mean()),
        }
        if way == "default":
            found["top probability"] = _separation(*(-np.array([one["score"] for one in part]) for part in records))
    return found


def _separation(usual: Any, novel: Any) -> dict[str, float]:
    """Returns the AUROC of two sets of values, and the share of `novel` above 95% of `usual`."""
    is_novel = np.concatenate([np.zeros(len(usual)), np.ones(len(novel))])
    return {
        "auroc": float(roc_auc_score(is_novel, np.concatenate([usual, novel]))),
        "caught": float((novel > np.quantile(usual, 0.95)).mean()),
    }


def promises(folder: Path) -> dict[str, Any]:
    """Trains on random draws of a dataset's training rows, and tries each promise on the other rows.

    The folder is named as DATASET@RECIPE@ROWS@LABEL. Two thirds of so many rows are trained on, and `min_recall` is
    for that label. The limit on novelty is left out, so the promises stand alone.
    """
    name, recipe, size, label = folder.name.split("@")
    rows = _training_rows(folder.with_name(name))[: int(size)]
    outcomes: dict[str, list[dict[str, Any]]] = {}
    for draw in range(_PROMISE_DRAWS):
        shuffled = [rows[row] for row in np.random.default_rng(draw).permutation(len(rows))]
        result = _fit(shuffled[len(rows) // 3 :], shuffled[: len(rows) // 3], recipe)
        for promise, outcome in _try_promises(result, label).items():
            outcomes.setdefault(promise, []).append(outcome)
    return {"texts": len(rows), "promises": {promise: _summary(draws) for promise, draws in outcomes.items()}}


def _try_promises(result: Fit, label: str) -> dict[str, dict[str, Any]]:
    support = describe_support(result.held_out["full"])
    test = result.evaluations["test"]
    outcomes = {}
    for accuracy in _ACCURACIES:
        cut = accuracy_cut(support["accuracy"], accuracy, len(test.references), STANDARD_ERRORS).value
        is_reviewed = test.confidences() < (np.inf if cut is None else cut)
        outcomes[f"accuracy {accuracy}"] = _outcome(test.is_right()[~is_reviewed], accuracy, is_reviewed)

    output = test.data.task.labels.index(label)
    scores = test.problem_type.scores(test.logits.double())[:, output].numpy()
    is_predicted = has_output(test.predictions, output)
    for recall in _RECALLS:
        cut = recall_cut(support["recall"][label], label, recall, STANDARD_ERRORS).value
        is_reviewed = np.ones(len(scores), bool) if cut is None else ~is_predicted & (scores >= cut)
        is_found = (is_predicted | is_reviewed)[has_output(test.references, output)]
        outcomes[f"recall {recall}"] = _outcome(is_found, recall, is_reviewed)
    return outcomes


def _outcome(is_good: Any, wanted: float, is_reviewed: Any) -> dict[str, Any]:
    """Returns how one promise did on one draw. `is_good` has a value for each text that the promise is about."""
    return {
        "kept": bool(is_good.sum() >= wanted * len(is_good)),
        "reached": float(is_good.mean()) if len(is_good) and not is_reviewed.all() else None,
        "reviewed": float(is_reviewed.mean()),
    }


def _summary(draws: list[dict[str, Any]]) -> dict[str, Any]:
    reached = [draw["reached"] for draw in draws if draw["reached"] is not None]
    return {
        "draws": len(draws),
        "kept": sum(draw["kept"] for draw in draws),
        "all_reviewed": len(draws) - len(reached),
        "reviewed": float(np.mean([draw["reviewed"] for draw in draws])),
        "reached": float(np.mean(reached)) if reached else None,
    }


class _ReadOnce:
    """Stands in for `compute_outputs`, for models that differ only in their classifier. Each text is encoded once."""

    def __init__(self) -> None:
        self._read: dict[bytes, tuple[torch.Tensor, torch.Tensor]] = {}

    def __call__(self, model: PreTrainedModel, features: Sequence[Features]) -> TextOutputs:
        unread = [text for text in features if text_key(text) not in self._read]
        if unread:
            outputs = compute_outputs(model, unread)
            self._read.update(
                zip(map(text_key, unread), zip(outputs.vectors, outputs.columns, strict=True), strict=True)
            )
        vectors, columns = (
            torch.stack(part) for part in zip(*(self._read[text_key(t)] for t in features), strict=True)
        )
        return TextOutputs(model.classifier(columns).detach(), vectors, columns)

    def logits(self, model: PreTrainedModel, features: Sequence[Features]) -> torch.Tensor:
        return self(model, features).logits


def calibrated(folder: Path) -> dict[str, Any]:
    """Calibrates on random draws of 200 test rows, and scores on the other test rows, with and without the graph."""
    data = read(folder)
    whole = graphpool.train(_rows(data, "train"))
    without_graph = copy.deepcopy(whole.model)
    with torch.no_grad():
        without_graph.classifier.weight[:, without_graph.model.pre_classifier.columns["graph"]] = 0
    rows = _rows(data, "test")
    metric = data.task.problem_type.main_metric

    scores: dict[str, list[Any]] = {}
    outcomes: dict[str, list[dict[str, Any]]] = {}
    read_once = _ReadOnce()
    with (
        mock.patch("graphpool.jobs.calibrate.compute_outputs", read_once),
        mock.patch("graphpool.jobs.logits.compute_outputs", read_once),
        mock.patch("graphpool.jobs.logits.compute_logits", read_once.logits),
    ):
        for draw in range(_CALIBRATION_DRAWS):
            shuffled = [rows[row] for row in np.random.default_rng(draw).permutation(len(rows))]
            own, rest = shuffled[:_CALIBRATION_ROWS], shuffled[_CALIBRATION_ROWS:]
            predictors = {
                "as trained": whole,
                "calibrated": whole.calibrate(own),
                "calibrated without graph": Predictor(without_graph, whole.tokenizer).calibrate(own),
            }
            for name, predictor in predictors.items():
                result = predictor.evaluate(rest)
                scores.setdefault(name, []).append(result[metric])
                for accuracy in _CALIBRATED_ACCURACIES if name != "calibrated without graph" else ():
                    is_reviewed = np.array([one["review"] for one in predictor.predict(rest, min_accuracy=accuracy)])
                    outcome = _outcome(result.evaluation.is_right()[~is_reviewed], accuracy, is_reviewed)
                    outcomes.setdefault(f"{name}, accuracy {accuracy}", []).append(outcome)
    return {
        "metric": metric,
        "scores": {name: float(np.mean(draws)) for name, draws in scores.items()},
        "promises": {promise: _summary(draws) for promise, draws in outcomes.items()},
    }
