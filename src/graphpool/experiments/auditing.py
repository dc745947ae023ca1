"""Finds the labels that may be wrong, from a held-out answer for every labelled row."""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..assembly.runs import Fit
from ..blending.folds import Folds, split_folds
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
    auditor = _Auditor(settings, folder, cache)
    answers = _TrainingAnswers(data)
    evaluations = auditor.answer(data, answers)
    if answers.is_missing.any():
        logger.info(
            f"{answers.is_missing.sum():,} rows have too few earlier rows to be answered from those. "
            "They are answered by folds that ignore the time."
        )
        auditor.answer(_without_times(data.only("train")), answers)

    records = [record for evaluation in [*evaluations, answers.evaluation()] for record in doubts(evaluation)]
    records.sort(key=lambda record: -record["score"])
    if data.task.problem_type.has_labels:
        count = sum(record["label"] != record["suggested"] for record in records)
        logger.info(f"Held out, {count:,} of {len(records):,} rows get another label than their own.")
    return records


class _TrainingAnswers:
    """Collects one held-out answer for each training row. The first answer that a row gets is kept."""

    def __init__(self, data: LabelledData) -> None:
        self._data = data
        self.is_missing = np.ones(len(data.splits["train"]), bool)
        self._rows: list[NDArray[np.int64]] = []
        self._predictions: list[NDArray[Any]] = []
        self._logits: list[torch.Tensor] = []

    def add(self, rows: NDArray[np.int64], evaluation: Evaluation) -> None:
        """Takes the answers of an evaluation, which are for these training rows [texts]."""
        is_new = self.is_missing[rows]
        self._rows.append(rows[is_new])
        self._predictions.append(evaluation.predictions[is_new])
        self._logits.append(evaluation.logits[torch.from_numpy(is_new)])
        self.is_missing[rows] = False

    def evaluation(self) -> Evaluation:
        """Returns all the answers, in the order of the rows."""
        order = np.concatenate(self._rows).argsort()
        predictions = np.concatenate(self._predictions)[order]
        logits = torch.cat(self._logits)[order]
        return Evaluation(self._data, predictions, self._data.references("train"), logits, "train", np.sort(order))


@dataclass
class _Auditor:
    """Trains the models that answer the rows."""

    settings: Settings
    folder: Path
    cache: Path

    def answer(self, data: LabelledData, answers: _TrainingAnswers) -> list[Evaluation]:
        """Adds an answer for each training row that the folds hold out, and returns those of the other splits."""
        folds = split_folds(data, "train", self.settings.data_seed)
        evaluations = []
        if method_of(self.settings).cross_validates or data.evaluation_splits:
            result = self._fit(data)
            evaluations = [result.evaluations[split] for split in data.evaluation_splits]
            held_out = result.held_out["full"]
            if held_out.split == "train":
                answers.add(held_out.positions, held_out)
        self._cross_validate(data, folds, answers)
        return evaluations

    def _cross_validate(self, data: LabelledData, folds: Folds, answers: _TrainingAnswers) -> None:
        """Trains a model for each fold in which some row still lacks an answer."""
        splits = [(learnt, answered) for learnt, answered in folds.splits() if answers.is_missing[answered].any()]
        for number, (learnt, answered) in enumerate(splits, start=1):
            logger.info(f"Fold {number} of {len(splits)}.")
            is_used = learnt | answered
            used = data.only("train")
            if not is_used.all():
                used = used.with_held_out("unused", ~is_used).only("train")
            result = self._fit(used.with_held_out("test", answered[is_used]))
            answers.add(np.flatnonzero(answered), result.evaluations["test"])

    def _fit(self, data: LabelledData) -> Fit:
        """Trains one model, and leaves none of its files."""
        if "validation" not in data.splits:
            data = with_validation(data, self.settings)
        folder = self.folder / "model"
        result = fit(data, self.settings, folder, self.cache, resumable=False)
        assert result is not None
        shutil.rmtree(folder, ignore_errors=True)
        return result


def _without_times(data: LabelledData) -> LabelledData:
    """Returns the data as if no time column had been named."""
    splits = {name: rows.drop_columns("time") for name, rows in data.splits.items()}
    return replace(data, splits=splits, columns=replace(data.columns, time=None))
