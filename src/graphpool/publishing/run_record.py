"""Builds the record of a training run, which training.json holds. It has no training text and no local path."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.features import Featurizer
from ..encoding.fingerprint import answers_checksum
from ..evaluation.review import STANDARD_ERRORS, coverage_curve, describe_support
from ..evaluation.scoring import Evaluation
from ..evaluation.usefulness import NOT_CALIBRATED, NOT_CHECKED, find_weaknesses
from ..novelty.measure import Novelty
from ..settings.run_settings import Settings


def describe_run(
    fitted: Fit, data: LabelledData, settings: Settings, identity: dict[str, Any], encoder_commit: str | None
) -> dict[str, Any]:
    """Returns the content of training.json."""
    token_limit = Featurizer(fitted.tokenizer, fitted.model.config).limit
    text_counts = {split: len(evaluation.references) for split, evaluation in fitted.evaluations.items()}
    if fitted.unlabelled_texts:
        text_counts["unlabelled"] = fitted.unlabelled_texts
    warnings = list(fitted.warnings)
    reported = fitted.evaluation_to_report()
    if reported is not None and fitted.held_out:
        split, evaluation = reported
        warnings += find_weaknesses(evaluation, split, settings.class_weights == "balanced")
    return {
        "settings": without_paths(settings.as_recipe()),
        "base_model": None if Path(settings.encoder).exists() else settings.encoder,
        "base_model_revision": encoder_commit,
        "dataset": data.hub_dataset,
        "dataset_revision": data.hub_commit,
        "max_tokens": token_limit if token_limit < LARGE_INTEGER else None,
        "texts": {"train": len(data.splits["train"])} | text_counts,
        "best_epoch": fitted.best_epoch,
        "scores": {split: evaluation.scores() for split, evaluation in fitted.evaluations.items()},
        "terms": fitted.terms,
        "encoded": fitted.encoded,
        "tuning": fitted.tuning,
        "warnings": warnings,
        **_describe_held_out(fitted.model, fitted.held_out, fitted.novelty, fitted.unlabelled_texts),
        "cross_validated": bool(fitted.held_out) and "validation" not in data.splits,
        "versions": {package: version(package) for package in ("graphpool", "transformers", "torch")},
        "identity": without_paths(identity),
    }


def describe_calibration(
    earlier: dict[str, Any], model: PreTrainedModel, before: Evaluation, after: dict[str, Evaluation], novelty: Novelty
) -> dict[str, Any]:
    """Returns the content of training.json for a calibrated model.

    Args:
        earlier: The record of the model's training, or nothing if it has none that describes its weights.
        model: The calibrated model.
        before: Its answers for the texts before it was calibrated.
        after: Its out-of-fold answers for them, on the "full" path and any "fast" one.
        novelty: Its measures of novelty.
    """
    record = {name: value for name, value in earlier.items() if name not in ("format_version", "files")}
    if "warnings" in record:
        record["warnings"] = [warning for warning in record["warnings"] if warning not in (NOT_CALIBRATED, NOT_CHECKED)]
    texts = len(before.data.splits[before.split])
    record["calibration"] = {"texts": texts, "before": before.scores(), "after": after["full"].scores()}
    return record | _describe_held_out(model, after, novelty)


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings with a placeholder for each local path, which would say too much about a user's machine."""
    return {name: _public_value(name, value) for name, value in settings.items()}


def _public_value(name: str, value: Any) -> Any:
    if name == "encoder":
        # A Hub id has a slash too, so only the disk tells the two apart.
        return "a local encoder" if Path(value).exists() else value
    if name != "revision" and re.search(r"[/\\]", str(value)):
        return "(not shown)"
    return value


def _describe_held_out(
    model: PreTrainedModel, held_out: dict[str, Evaluation], novelty: Novelty, unlabelled_texts: int = 0
) -> dict[str, Any]:
    """Returns the fields on which review rests, from the held-out answers of the "full" path and any "fast" one.

    A model without such answers has measured its novelty on its unlabelled texts.
    """
    with_labels = {path: answers for path, answers in held_out.items() if answers.problem_type.has_labels}
    return {
        "held_out": {
            path: coverage_curve(answers.confidences(), answers.is_right()) for path, answers in with_labels.items()
        },
        "promises": {
            "checksum": answers_checksum(model),
            "texts": len(held_out["full"].references) if held_out else unlabelled_texts,
            "standard_errors": STANDARD_ERRORS,
            "has_novelty": bool(novelty),
            "paths": {path: describe_support(answers) for path, answers in with_labels.items()},
        },
    }
