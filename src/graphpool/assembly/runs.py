"""Says what any method of training gives, and what makes two runs the same run."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.labelled_data import LabelledData, examples_of
from ..encoding.backends import TORCH
from ..evaluation.scoring import Evaluation
from ..novelty.measure import Novelty
from ..settings.run_settings import Settings

# These settings may change between a stop and a resume, as the weights do not depend on them.
_COSMETIC = ("checkpoint_seconds", "save_steps", "save_total_limit", "disable_tqdm", "logging_steps", "report_to")


@dataclass
class Fit:
    """A fit is a trained model, with what was measured on the way."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    best_epoch: float
    evaluations: dict[str, Evaluation]  # by split
    held_out: dict[str, Evaluation]  # of rows that were not trained on, by path; empty for an unchecked model
    training_seconds: float
    prediction_seconds: dict[str, float]  # by split
    terms: list[dict[str, Any]] = field(default_factory=list)  # a blend's, each with its name, score and weight
    # Given a term's name and a split, this returns a blend's answers once its weights are refitted without that term.
    without: Callable[[str, str], Evaluation] | None = None
    fit_novelty: Callable[[], Novelty] = dict
    unlabelled_texts: int = 0  # how many of those it learnt from
    encoded: dict[str, int] | None = None  # how many of its layers a blend's encoder ran, and on how many texts
    tuning: dict[str, Any] | None = None  # what tuning a blend's encoder gained, and whether it was kept
    warnings: list[str] = field(default_factory=list)  # what the method has to say of this model

    @cached_property
    def novelty(self) -> Novelty:
        """The model's measures of novelty. They are fitted only when asked for, as a trial or a fold needs none."""
        return self.fit_novelty()

    def evaluation_to_report(self) -> tuple[str, Evaluation] | None:
        """Returns the name and the evaluation of the test split, or else of the validation split if there is one."""
        for split in ("test", "validation"):
            if split in self.evaluations:
                return split, self.evaluations[split]
        return None


def run_identity(data: LabelledData, settings: Settings, **extra: Any) -> dict[str, Any]:
    """Returns what must be the same for one run to continue another. Stopped runs hold it, so its form is fixed."""
    recipe = {key: value for key, value in settings.as_recipe().items() if key not in _COSMETIC}
    if settings.backend == TORCH.name:
        # Stored identities name only a back end that rounds the encoder.
        del recipe["backend"]
    if settings.prefix == "":
        # This only turns the encoder's prompt off.
        del recipe["prefix"]
    if data.held_by_group:
        recipe["holdout"] = "groups"
    return {"data": _data_digest(data), **recipe, **extra}


def _data_digest(data: LabelledData) -> str:
    task = data.task
    described = f"Task(problem_type={task.problem_type.value!r}, labels={task.labels!r}, pairs={task.pairs})"
    digest = hashlib.sha256(described.encode())
    for split in sorted(data.splits):
        for row in data.rows(split):
            values = [split, row["text"], row.get("text_pair"), row["label"]]
            values += [{name: row[name]} for name in ("group", "time", "weight") if name in row]
            digest.update(json.dumps(values).encode())
    if data.unlabelled is not None:
        for example in examples_of(data.unlabelled):
            digest.update(json.dumps([example.text, example.pair]).encode())
    if data.descriptions:
        digest.update(json.dumps(data.descriptions, sort_keys=True).encode())
    return digest.hexdigest()
