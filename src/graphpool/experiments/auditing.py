"""Held-out answers for every labelled row, to find the labels that may be wrong."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..blending.folds import fold_strata, make_folds
from ..data.holdout import report_shared_texts
from ..data.labelled_data import LabelledData
from ..encoding.features import digest
from ..evaluation.mistakes import doubts, report_conflicts
from ..evaluation.scoring import Evaluation
from ..methods import fit, with_validation
from ..settings.run_settings import Settings

logger = logging.getLogger(__name__)


def run_audit(data: LabelledData, settings: Settings, folder: Path, cache: Path) -> list[dict[str, Any]]:
    """A record for each row, the most doubtful first."""
    report_conflicts(data)
    report_shared_texts(data)
    keys = (digest(repr((one.text, one.pair)).encode()) for one in data.examples("train"))
    folds = make_folds(keys, fold_strata(data.references("train")), settings.data_seed, holds_all=True)
    evaluations = []
    if settings.method == "blend" or data.evaluation_splits:
        result = fit(with_validation(data, settings), settings, folder / "all", cache, resumable=False)
        assert result is not None
        evaluations = [result.evaluations[split] for split in data.evaluation_splits]
        held_out = result.held_out["full"]
        evaluations += [held_out] * (held_out.split == "train" and len(held_out.positions) == len(folds.fold))
    if not any(one.split == "train" for one in evaluations):
        evaluations.append(_cross_validate(data, settings, folds.fold, folder / "fold", cache))
    records = sorted((record for one in evaluations for record in doubts(one)), key=lambda record: -record["score"])
    if data.task.labels:
        count = sum(record["label"] != record["suggested"] for record in records)
        logger.info(f"Held out, {count:,} of {len(records):,} rows get another label than their own.")
    return records


def _cross_validate(data: LabelledData, settings: Settings, fold: Any, folder: Path, cache: Path) -> Evaluation:
    """A model for each value in fold [rows]."""
    parts = []
    for number in range(fold.max() + 1):
        logger.info(f"Fold {number + 1} of {fold.max() + 1}.")
        divided = with_validation(data.only("train").with_held_out("test", fold == number), settings)
        result = fit(divided, settings, folder, cache, resumable=False)
        assert result is not None
        parts.append(result.evaluations["test"])
        shutil.rmtree(folder, ignore_errors=True)
    order = fold.argsort(kind="stable").argsort()
    predictions, logits = np.concatenate([one.predictions for one in parts]), torch.cat([one.logits for one in parts])
    return Evaluation(data, predictions[order], data.references("train"), logits[order], "train", np.arange(len(fold)))
