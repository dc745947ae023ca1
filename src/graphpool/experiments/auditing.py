"""Finds the labels that may be wrong, from a held-out answer for every labelled row."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..blending.folds import split_folds
from ..data.holdout import report_shared_texts
from ..data.labelled_data import LabelledData
from ..evaluation.mistakes import doubts, report_conflicts
from ..evaluation.scoring import Evaluation
from ..methods import fit, method_of, with_validation
from ..settings.run_settings import Settings

logger = logging.getLogger(__name__)


def run_audit(data: LabelledData, settings: Settings, folder: Path, cache: Path) -> list[dict[str, Any]]:
    """Returns a record for each row, the most doubtful first."""
    report_conflicts(data)
    report_shared_texts(data)
    folds = split_folds(data, "train", settings.data_seed, follows_time=False)

    evaluations = []
    if method_of(settings).cross_validates or data.evaluation_splits:
        evaluations = _answers_of_one_fit(data, settings, folder / "all", cache)
    if not any(evaluation.split == "train" for evaluation in evaluations):
        evaluations.append(_cross_validate(data, settings, folds.fold, folder / "fold", cache))

    records = [record for evaluation in evaluations for record in doubts(evaluation)]
    records.sort(key=lambda record: -record["score"])
    if data.task.problem_type.has_labels:
        count = sum(record["label"] != record["suggested"] for record in records)
        logger.info(f"Held out, {count:,} of {len(records):,} rows get another label than their own.")
    return records


def _answers_of_one_fit(data: LabelledData, settings: Settings, folder: Path, cache: Path) -> list[Evaluation]:
    """Returns one model's answers for each evaluation split, and for the training split if it held all of that out."""
    divided = data if "validation" in data.splits else with_validation(data, settings)
    result = fit(divided, settings, folder, cache, resumable=False)
    assert result is not None
    evaluations = [result.evaluations[split] for split in data.evaluation_splits]
    held_out = result.held_out["full"]
    if held_out.split == "train" and len(held_out.positions) == len(data.splits["train"]):
        evaluations.append(held_out)
    return evaluations


def _cross_validate(
    data: LabelledData, settings: Settings, fold_of_row: NDArray[Any], folder: Path, cache: Path
) -> Evaluation:
    """Trains a model without each fold of fold_of_row [rows], and returns their answers for the training split."""
    fold_count = fold_of_row.max() + 1
    answers = []
    for fold in range(fold_count):
        logger.info(f"Fold {fold + 1} of {fold_count}.")
        divided = with_validation(data.only("train").with_held_out("test", fold_of_row == fold), settings)
        result = fit(divided, settings, folder, cache, resumable=False)
        assert result is not None
        answers.append(result.evaluations["test"])
        shutil.rmtree(folder, ignore_errors=True)

    # The answers come fold by fold, and this puts them back in the order of the rows.
    order = fold_of_row.argsort(kind="stable").argsort()
    predictions = np.concatenate([part.predictions for part in answers])[order]
    logits = torch.cat([part.logits for part in answers])[order]
    return Evaluation(data, predictions, data.references("train"), logits, "train", np.arange(len(fold_of_row)))
