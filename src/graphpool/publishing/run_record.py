"""Builds the record of a training run, which training.json holds. It has no training text and no local path."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers.tokenization_utils_base import LARGE_INTEGER

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.features import Featurizer
from ..evaluation.review import coverage_curve
from ..evaluation.usefulness import find_weaknesses
from ..settings.run_settings import Settings


def describe_run(fitted: Fit, data: LabelledData, settings: Settings, identity: dict[str, Any]) -> dict[str, Any]:
    """Returns the content of training.json."""
    token_limit = Featurizer(fitted.tokenizer, fitted.model.config).limit
    text_counts = {split: len(evaluation.references) for split, evaluation in fitted.evaluations.items()}
    reported_split, reported = fitted.evaluation_to_report()
    return {
        "settings": without_paths(settings.as_recipe()),
        "base_model": None if Path(settings.encoder).exists() else settings.encoder,
        "dataset": data.hub_dataset,
        "max_tokens": token_limit if token_limit < LARGE_INTEGER else None,
        "texts": {"train": len(data.splits["train"])} | text_counts,
        "best_epoch": fitted.best_epoch,
        "scores": {split: evaluation.scores() for split, evaluation in fitted.evaluations.items()},
        "terms": fitted.terms,
        "warnings": find_weaknesses(reported, reported_split, settings.class_weights == "balanced"),
        "held_out": _coverage_curves(fitted) if data.task.problem_type.has_labels else {},
        "cross_validated": "validation" not in data.splits,
        "versions": {package: version(package) for package in ("graphpool", "transformers", "torch")},
        "identity": without_paths(identity),
    }


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings with a placeholder for each local path, which would say too much about a user's machine."""
    return {name: _public_value(name, value) for name, value in settings.items()}


def _public_value(name: str, value: Any) -> Any:
    if name == "encoder":
        # A Hub id has a slash too, so only the disk tells the two apart.
        return "a local encoder" if Path(value).exists() else value
    if re.search(r"[/\\]", str(value)):
        return "(not shown)"
    return value


def _coverage_curves(fitted: Fit) -> dict[str, Any]:
    """Returns the held-out accuracy by confidence, for the "full" path and any "fast" one. `min_accuracy` uses it."""
    return {
        path: coverage_curve(evaluation.confidences(), evaluation.is_right())
        for path, evaluation in fitted.held_out.items()
    }
