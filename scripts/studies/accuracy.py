"""Measures how well the default recipe scores, beside its cheaper forms and its alternatives."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphpool import Predictor
from graphpool.assembly.runs import Fit
from graphpool.data.labelled_data import LabelledData
from graphpool.encoding.backends import predicting_backend
from graphpool.encoding.features import length_of
from graphpool.encoding.stored_tokens import tokenize_splits
from graphpool.evaluation.breakdowns import calibration
from graphpool.evaluation.review import STANDARD_ERRORS, accuracy_cut, describe_support
from graphpool.evaluation.scoring import evaluate_logits
from graphpool.families import encoder_of
from graphpool.jobs.job import Block
from graphpool.jobs.logits import LogitsJob
from graphpool.runtime.storage import cache_folder

from . import peers
from .runs import Run, read, score, side_by_side, texts, trained, with_examples, with_train_rows

_DRAWS = 3
_MIN_ACCURACY = 0.95
_INT8_TEXTS = 200
# Each peer is a function of the data and the name of the default's encoder.
PEERS: dict[str, Callable[[LabelledData, str], Run]] = {
    "fast recipe": lambda data, _: Run.of(trained(data, "fast")),
    "tfidf": lambda data, _: peers.tfidf(data),
    "model2vec": peers.model2vec,
    "fine-tuned": peers.fine_tuned,
    "converged": peers.converged,
}


def _fast_path(data: LabelledData, result: Fit) -> tuple[Run, float, float]:
    """Returns the answers that `--fast` gives for the test texts, and two shares.

    They are that of the texts on the fast path, and that of the tokens which the encoder still reads.
    """
    features = list(tokenize_splits(data.only("test"), result.model, result.tokenizer)[0]["test"])
    runner = predicting_backend(result.model, None).wrap(result.model, cache_folder())
    tokens_read = []
    encoder_of(runner).register_forward_pre_hook(
        lambda _, __, inputs: tokens_read.append(int(inputs["attention_mask"].sum())), with_kwargs=True
    )
    job = LogitsJob(result.model, lambda: runner, result.tokenizer, fast=True)
    outputs = job.compute(Block(list(data.examples("test")), features))
    assert outputs.is_fast is not None
    evaluation = evaluate_logits(outputs.logits, result.model.config, data, "test")
    share_read = sum(tokens_read) / sum(map(length_of, features))
    return Run(evaluation.predictions), float(outputs.is_fast.float().mean()), share_read


def depth(folder: Path) -> dict[str, Any]:
    """Scores the default beside a blend on all the layers."""
    data = read(folder)
    results = {"default": trained(data), "all layers": trained(data, full_depth=True)}
    runs = {name: Run(result.evaluations["test"].predictions) for name, result in results.items()}
    return side_by_side(data, runs) | {"encoded": results["default"].encoded}


def _predictions_without_each_term(result: Fit) -> dict[str, NDArray[Any]]:
    assert result.without
    whole_blend = result.evaluations["test"]
    predictions = {}
    for term in result.terms:
        evaluation = result.without(term["name"], "test") if term["weight"] else whole_blend
        predictions[term["name"]] = evaluation.predictions
    return predictions


def _confidence(result: Fit) -> dict[str, Any]:
    """Returns the calibration error, and the share and the accuracy of the test texts that need no review."""
    test = result.evaluations["test"]
    held_out = result.held_out["full"]
    curve = describe_support(held_out)["accuracy"]
    cut = accuracy_cut(curve, _MIN_ACCURACY, len(held_out.references), STANDARD_ERRORS).value
    is_decided = test.confidences() >= (np.inf if cut is None else cut)
    return {
        "calibration_error": calibration(test)[1],
        "decided": float(is_decided.mean()),
        "decided_accuracy": float(test.is_right()[is_decided].mean()) if is_decided.any() else None,
    }


def documents(folder: Path) -> dict[str, Any]:
    """Scores the blend, its cheaper forms, TF-IDF and the blend without each term, on one dataset."""
    data = read(folder)
    result = trained(data)
    fast_path, fast_share, share_read = _fast_path(data, result)
    without = _predictions_without_each_term(result)
    runs = {
        "default": Run.of(result),
        "fast path": fast_path,
        "fast recipe": Run.of(trained(data, "fast")),
        "tfidf": peers.tfidf(data, by_character=folder.name.endswith("-zh")),
        "without graph": Run(without.get("graph", result.evaluations["test"].predictions)),
    }
    found = side_by_side(data, runs) | {
        "encoder": result.model.config.text_config.name_or_path,
        "validation": result.held_out["full"].main_score(),
        "encoded": result.encoded,
        "fast_share": fast_share,
        "read": share_read,
        "terms": [term | {"test_without": score(data, without[term["name"]])} for term in result.terms],
    }
    if not data.task.problem_type.has_labels:
        return found
    return found | _confidence(result)


@functools.lru_cache(maxsize=1)
def _default(folder: Path) -> tuple[LabelledData, Run, str]:
    """Returns the data, the default's run and its encoder's name. They are kept for the next peer."""
    data = read(folder)
    result = trained(data)
    return data, Run.of(result), result.model.config.text_config.name_or_path


def alternatives(folder: Path) -> dict[str, Any]:
    """Compares the default with one peer. The folder is named as DATASET@PEER.

    A peer can take an hour, so each is a step of its own.
    """
    name, peer = folder.name.split("@")
    measure = PEERS[peer]
    data, default, encoder = _default(folder.with_name(name))
    return side_by_side(data, {"default": default, peer: measure(data, encoder)})


def few(folder: Path) -> dict[str, Any]:
    """Scores the default and its peers on several draws of N examples a class. The folder is named as DATASET@N."""
    name, size = folder.name.split("@")
    whole = read(folder.with_name(name))
    draws = []
    for draw in range(_DRAWS):
        data = with_examples(whole, int(size), draw)
        result = trained(data)
        runs = {
            "default": Run.of(result),
            "last layer": peers.last_layer(data, result),
            "tfidf": peers.tfidf(data),
        }
        draws.append({name: {"score": score(data, run.predictions)} for name, run in runs.items()})
    return {"draws": draws}


def short(folder: Path) -> dict[str, Any]:
    """Scores the blend and a fine-tuned VISPool on N random training rows. The folder is named as DATASET@N."""
    name, size = folder.name.split("@")
    data = read(folder.with_name(name))
    shuffled_rows = np.random.default_rng(0).permutation(len(data.splits["train"]))
    data = with_train_rows(data, shuffled_rows[: int(size)])
    return {recipe: trained(data, recipe).evaluations["test"].main_score() for recipe in ("blend", "vispool")}


def int8(folder: Path) -> dict[str, Any]:
    """Measures how far one model's probabilities in int8 are from those in float32."""
    data = read(folder)
    data.splits["test"] = data.splits["test"].slice(0, _INT8_TEXTS)
    result = trained(data)
    exact = Predictor(result.model, result.tokenizer, backend="torch").predict_proba(texts(data, "test"))
    rounded = result.evaluations["test"].logits.softmax(dim=1).numpy()
    gaps = np.abs(exact - rounded).max(axis=1)
    changed = int((exact.argmax(axis=1) != rounded.argmax(axis=1)).sum())
    return {"texts": len(gaps), "mean": float(gaps.mean()), "largest": float(gaps.max()), "changed": changed}
