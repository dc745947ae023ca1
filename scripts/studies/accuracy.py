"""How well the default recipe scores, beside its cheaper forms and its alternatives."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from benchmarks.measuring import describe_machine
from torch.nn import functional as F

from graphpool import Predictor
from graphpool.data.labelled_data import LabelledData
from graphpool.encoding.fast_path import sure_rows, token_shares
from graphpool.encoding.stored_tokens import tokenize_splits
from graphpool.evaluation.breakdowns import calibration
from graphpool.evaluation.review import coverage_curve, least_confidence
from graphpool.evaluation.scoring import evaluate_logits

from . import peers
from .runs import Run, read, score, side_by_side, texts, trained, with_train_rows

_DRAWS = 3
PEERS: dict[str, Callable[[LabelledData, str], Run]] = {
    "fast recipe": lambda data, _: Run.of(trained(data, "fast")),
    "tfidf": lambda data, _: peers.tfidf(data),
    "model2vec": peers.model2vec,
    "setfit": peers.setfit,
    "fine-tuned": peers.fine_tuned,
}


def documents(folder: Path) -> dict[str, Any]:
    data = read(folder)
    result = trained(data)
    model, test, held_out = result.model, result.evaluations["test"], result.held_out["full"]
    head = model.base_model.pre_classifier
    shares = token_shares(model, tokenize_splits(data.only("test"), model, result.tokenizer)[0]["test"])
    cheap = F.linear(shares, head.fast_weight, head.fast_bias).cpu()
    is_sure = sure_rows(cheap, model.config)
    fast = evaluate_logits(torch.where(is_sure[:, None], cheap, test.logits), model.config, data, "test")
    assert result.without
    without = {
        term["name"]: (result.without(term["name"], "test") if term["weight"] else test).predictions
        for term in result.terms
    }
    runs = {
        "default": Run.of(result),
        "fast path": Run(fast.predictions),
        "fast recipe": Run.of(trained(data, "fast")),
        "tfidf": peers.tfidf(data, by_character=folder.name.endswith("-zh")),
        "without graph": Run(without["graph"]),
    }
    found = side_by_side(data, runs) | {
        "encoder": model.config.text_config.name_or_path,
        "validation": held_out.main_score(),
        "fast_share": float(is_sure.float().mean()),
        "terms": [term | {"test_without": score(data, without[term["name"]])} for term in result.terms],
    }
    if not data.task.problem_type.has_labels:
        return found
    decided = test.confidences() >= least_confidence(coverage_curve(held_out.confidences(), held_out.is_right()), 0.95)
    return found | {
        "calibration_error": calibration(test)[1],
        "decided": float(decided.mean()),
        "decided_accuracy": float(test.is_right()[decided].mean()) if decided.any() else None,
    }


@functools.lru_cache(maxsize=1)
def _default(folder: Path) -> tuple[LabelledData, Run, str]:
    """The data, the default's run and its encoder, kept for the next peer."""
    data = read(folder)
    result = trained(data)
    return data, Run.of(result), result.model.config.text_config.name_or_path


def alternatives(folder: Path) -> dict[str, Any]:
    """The name is DATASET@PEER. A peer can take an hour, so each is a step of its own."""
    name, peer = folder.name.split("@")
    measure = PEERS[peer]
    data, default, encoder = _default(folder.with_name(name))
    return side_by_side(data, {"default": default, peer: measure(data, encoder)})


def few(folder: Path) -> dict[str, Any]:
    """The name is DATASET@N, for N examples a class."""
    name, size = folder.name.split("@")
    whole, draws = read(folder.with_name(name)), []
    labels = whole.references("train")
    for draw in range(_DRAWS):
        random = np.random.default_rng(draw)
        rows = [random.choice(np.flatnonzero(labels == one), int(size), replace=False) for one in np.unique(labels)]
        data = with_train_rows(whole, np.concatenate(rows))
        result = trained(data)
        runs = {
            "default": Run.of(result),
            "last layer": peers.last_layer(data, result),
            "tfidf": peers.tfidf(data),
            "setfit": peers.setfit(data, result.model.config.text_config.name_or_path),
        }
        draws.append(
            {
                name: {"score": score(data, run.predictions), "training_seconds": run.training_seconds}
                for name, run in runs.items()
            }
        )
    return {"machine": describe_machine("cpu"), "draws": draws}


def short(folder: Path) -> dict[str, Any]:
    """The name is DATASET@ROWS, for so many random training rows."""
    name, size = folder.name.split("@")
    data = read(folder.with_name(name))
    data = with_train_rows(data, np.random.default_rng(0).permutation(len(data.splits["train"]))[: int(size)])
    return {recipe: trained(data, recipe).evaluations["test"].main_score() for recipe in ("blend", "vispool")}


def int8(folder: Path) -> dict[str, Any]:
    data = read(folder)
    data.splits["test"] = data.splits["test"].slice(0, 200)
    result = trained(data)
    exact = Predictor(result.model, result.tokenizer, backend="torch").predict_proba(texts(data, "test"))
    rounded = result.evaluations["test"].logits.softmax(dim=1).numpy()
    gaps = np.abs(exact - rounded).max(axis=1)
    changed = int((exact.argmax(axis=1) != rounded.argmax(axis=1)).sum())
    return {"texts": len(gaps), "mean": float(gaps.mean()), "largest": float(gaps.max()), "changed": changed}
