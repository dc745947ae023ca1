"""Score the default recipe beside its alternatives. Results that are there already are kept.

    python scripts/default_recipe.py DATA STUDY [NAME ...] [--output results/default]

documents  the blend, its fast path, its calibration, and what min_accuracy lets it decide
evidence   deleting the best sentences, beside LIME (pip install lime)
planted    finding a deciding sentence
audit      finding flipped labels, beside cleanlab (pip install cleanlab)
cheap      the fast recipe and a tuned TF-IDF
few        eight examples a class, beside TF-IDF and logistic regression on the last layer
short      the blend beside fine-tuning, on validation splits of GLUE
int8       how far float32 scores lie from those in int8
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import faithfulness
import numpy as np
import torch
from benchmarks.tfidf_peer import fit_peer
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F

from graphpool import Predictor, train
from graphpool.assembly.choices import choose_settings
from graphpool.assembly.runs import Fit
from graphpool.data.labelled_data import LabelledData
from graphpool.data.loading import read_training_data
from graphpool.encoding.fast_path import sure_rows, token_shares
from graphpool.encoding.frozen_pass import FrozenPass
from graphpool.encoding.stored_tokens import tokenize_splits
from graphpool.evaluation.breakdowns import calibration
from graphpool.evaluation.metrics import compute_metric
from graphpool.evaluation.mistakes import doubts
from graphpool.evaluation.review import coverage_curve, least_confidence
from graphpool.evaluation.scoring import evaluate_logits
from graphpool.readers.table import ReadOptions
from graphpool.runtime.messages import at_level
from graphpool.runtime.storage import cache_folder, read_json, write_json
from graphpool.settings.request import Request
from graphpool.task import MAIN_METRIC
from graphpool.training_run import fit, with_validation

_FIRST_ROWS = {"20newsgroups": {"train": 1600, "test": 1000}}
_FEW, _DRAWS, _MOST_VALIDATION = 8, 3, 1500
_EVIDENCE_TEXTS, _EVIDENCE_WORDS, _LIME_TEXTS = 60, range(300, 1500), 8
_PLANTED_TRAINING, _PLANTED_TEST = 200, 40
_FLIPPED, _LOOKED_AT = 0.05, 0.07


def read(folder: Path) -> LabelledData:
    """Two splits. GLUE's validation split stands in for test."""
    data = read_training_data(folder, ReadOptions())
    splits = {"train": data.splits["train"], "test": data.splits["validation" if "glue" in folder.name else "test"]}
    limits = _FIRST_ROWS.get(folder.name, {"test": _MOST_VALIDATION} if "glue" in folder.name else {})
    return replace(data, splits={name: split.slice(0, limits.get(name)) for name, split in splits.items()})


def with_train_rows(data: LabelledData, rows: NDArray[Any]) -> LabelledData:
    return replace(data, splits=data.splits | {"train": data.splits["train"].take(rows)})


def trained(data: LabelledData, recipe: str | None = None) -> Fit:
    settings = choose_settings(Request(recipe), data)
    with tempfile.TemporaryDirectory() as folder:
        result = fit(with_validation(data, settings), settings, Path(folder), cache_folder(), resumable=False)
    assert result is not None
    return result


def texts(data: LabelledData, split: str) -> list[str]:
    return [example.text for example in data.examples(split)]


def tfidf_score(data: LabelledData, analyzer: str = "word") -> float:
    targets = data.references("train")
    predict = fit_peer(
        texts(data, "train"), targets[:, : len(data.task.labels)] if targets.ndim > 1 else targets, analyzer
    )
    return compute_metric(MAIN_METRIC[data.task.problem_type], predict(texts(data, "test")), data.references("test"))


def documents(folder: Path) -> dict[str, Any]:
    data = read(folder)
    result = trained(data)
    model, test, held_out = result.model, result.evaluations["test"], result.held_out["full"]
    head = model.base_model.pre_classifier
    shares = token_shares(model, tokenize_splits(data.only("test"), model, result.tokenizer)[0]["test"])
    cheap = F.linear(shares, head.fast_weight, head.fast_bias).cpu()
    is_sure = sure_rows(cheap, model.config)
    fast = evaluate_logits(torch.where(is_sure[:, None], cheap, test.logits), model.config, data, "test")
    decided = test.confidences() >= least_confidence(coverage_curve(held_out.confidences(), held_out.is_right()), 0.95)
    return {
        "encoder": model.config.text_config.name_or_path,
        "validation": held_out.main_score(),
        "test": test.main_score(),
        "calibration_error": calibration(test)[1],
        "fast_path": fast.main_score(),
        "fast_share": float(is_sure.float().mean()),
        "decided": float(decided.mean()),
        "decided_accuracy": float(test.is_right()[decided].mean()) if decided.any() else None,
        "terms": result.terms,
    }


def evidence(folder: Path) -> dict[str, Any]:
    data = read(folder)
    result = trained(data.only("train"))
    chosen = [text for text in texts(data, "test") if len(text.split()) in _EVIDENCE_WORDS][:_EVIDENCE_TEXTS]
    return faithfulness.deletion(Predictor(result.model, result.tokenizer), chosen, _LIME_TEXTS)


def planted(folder: Path) -> dict[str, Any]:
    data = read(folder)
    rows = faithfulness.planted_rows(texts(data, "train")[:_PLANTED_TRAINING], is_test=False)
    new = faithfulness.planted_rows(texts(data, "test")[:_PLANTED_TEST], is_test=True)
    return {recipe: faithfulness.planted(train(rows, recipe=recipe), new) for recipe in ("blend", "fast")}


def audit(folder: Path) -> dict[str, Any]:
    """For each draw, the share of the flipped labels that are among the first rows."""
    from cleanlab.rank import get_label_quality_scores

    data, found = read(folder).only("train"), dict[str, list[float]](ours=[], cleanlab=[])
    rows, classes = data.splits["train"], len(data.task.labels)
    for draw in range(_DRAWS):
        random, labels = np.random.default_rng(draw), data.references("train")
        flipped = random.choice(len(labels), round(_FLIPPED * len(labels)), replace=False)
        labels[flipped] = (labels[flipped] + random.integers(1, classes, len(flipped))) % classes
        noisy = replace(data, splits={"train": rows.drop_columns("label").append_column("label", [labels])})
        held_out = trained(noisy).held_out["full"]
        probabilities = held_out.logits.double().softmax(dim=1).numpy()
        scores = {
            "ours": -np.array([record["score"] for record in doubts(held_out)]),
            "cleanlab": get_label_quality_scores(labels, probabilities),
        }
        for name, quality in scores.items():
            found[name].append(float(np.isin(flipped, quality.argsort()[: round(_LOOKED_AT * len(labels))]).mean()))
    return found


def cheap(folder: Path) -> dict[str, Any]:
    data = read(folder)
    return {
        "metric": MAIN_METRIC[data.task.problem_type],
        "texts": {split: len(rows) for split, rows in data.splits.items()},
        "fast": trained(data, "fast").evaluations["test"].main_score(),
        "tfidf": tfidf_score(data, "char" if folder.name.endswith("-zh") else "word"),
    }


def few(folder: Path) -> dict[str, Any]:
    whole, scores = read(folder), dict[str, list[Any]](blend=[], tfidf=[], last_layer=[])
    labels = whole.references("train")
    for draw in range(_DRAWS):
        random = np.random.default_rng(draw)
        rows = [random.choice(np.flatnonzero(labels == label), _FEW, replace=False) for label in np.unique(labels)]
        data = with_train_rows(whole, np.concatenate(rows))
        result = trained(data)
        frozen = FrozenPass(result.model, cache_folder(), getattr(result.model.config, "backend", "torch"))
        vectors = {
            split: np.stack([one.layer_means()[-1] for one in frozen(features, "texts")[0]])
            for split, features in tokenize_splits(data, result.model, result.tokenizer)[0].items()
        }
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        scores["last_layer"].append(
            probe.fit(vectors["train"], data.references("train")).score(vectors["test"], data.references("test"))
        )
        scores["blend"].append(result.evaluations["test"].main_score())
        scores["tfidf"].append(tfidf_score(data))
    return scores


def short(folder: Path) -> dict[str, Any]:
    """The name is DATASET:ROWS, for so many random training rows."""
    name, size = folder.name.split(":")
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


_DOCUMENTS = "hyperpartisan imdb-long ecthr 20newsgroups gnad-de thucnews-zh"
_SHORT = (
    "glue-mrpc:250 glue-stsb:250 glue-rte:250 glue-mrpc:1000 glue-stsb:1000 glue-rte:1000 glue-mrpc:3668 glue-stsb:5749"
)
STUDIES: dict[str, tuple[Callable[[Path], dict[str, Any]], str]] = {
    "documents": (documents, _DOCUMENTS),
    "cheap": (cheap, f"{_DOCUMENTS} scotus-arguments reuters movie-scale"),
    "few": (few, "hyperpartisan imdb-long 20newsgroups glue-sst2"),
    "short": (short, f"{_SHORT} glue-cola:8551"),
    "evidence": (evidence, "imdb-long ecthr"),
    "planted": (planted, "imdb-long"),
    "audit": (audit, "20newsgroups"),
    "int8": (int8, "hyperpartisan"),
}


@at_level("graphpool", logging.ERROR)
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("names", nargs="*", help="datasets; by default, all of the study's")
    parser.add_argument("--output", type=Path, default=Path("results/default"))
    arguments = parser.parse_args(argv)
    (measure, names), path = STUDIES[arguments.study], arguments.output / f"{arguments.study}.json"
    for name in arguments.names or names.split():
        if name not in (read_json(path) or {}):
            result = measure(arguments.data / name)
            write_json(path, (read_json(path) or {}) | {name: result})
            print(name, result, flush=True)


if __name__ == "__main__":
    main()
