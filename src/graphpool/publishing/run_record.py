"""The record of a training run, as training.json holds it."""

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


def without_paths(values: dict[str, Any]) -> dict[str, Any]:
    """Settings fit to publish: a local path says too much about a user's machine."""

    def public(key: str, value: Any) -> Any:
        if key == "encoder":
            return "a local encoder" if Path(value).exists() else value
        return "(not shown)" if re.search(r"[/\\]", str(value)) else value

    return {key: public(key, value) for key, value in values.items()}


def describe_run(result: Fit, data: LabelledData, settings: Settings, identity: dict[str, Any]) -> dict[str, Any]:
    """The content of training.json."""
    limit = Featurizer(result.tokenizer, result.model.config).limit
    split, telling = result.most_telling()
    return {
        "settings": without_paths(settings.as_recipe()),
        "base_model": None if Path(settings.encoder).exists() else settings.encoder,
        "dataset": data.hub_dataset,
        "max_tokens": limit if limit < LARGE_INTEGER else None,
        "texts": {"train": len(data.splits["train"])}
        | {split: len(one.references) for split, one in result.evaluations.items()},
        "best_epoch": result.best_epoch,
        "scores": {split: evaluation.scores() for split, evaluation in result.evaluations.items()},
        "terms": result.terms,
        "warnings": find_weaknesses(telling, split, settings.class_weights == "balanced"),
        "held_out": {
            path: coverage_curve(one.confidences(), one.is_right())
            for path, one in result.held_out.items()
            if data.task.labels
        },
        "cross_validated": "validation" not in data.splits,
        "versions": {package: version(package) for package in ("graphpool", "transformers", "torch")},
        "identity": without_paths(identity),
    }
