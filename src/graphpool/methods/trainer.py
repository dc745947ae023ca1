"""Holds the method that takes gradient steps with transformers' Trainer."""

import logging
from pathlib import Path

from transformers import TrainingArguments

from ..assembly.runs import Fit
from ..data.holdout import complete_splits
from ..data.labelled_data import LabelledData
from ..runtime.messages import option
from ..settings.run_settings import Settings
from ..settings.trainer_settings import TrainerSettings
from .method import Method

logger = logging.getLogger(__name__)

# One step of a comparison's tuning multiplies a learning rate by this much.
_HEAD_RATE_STEP = 10.0
_ENCODER_RATE_STEP = 3.0


class TrainerMethod(Method[TrainerSettings]):
    """Trains one model, and keeps its best epoch on the validation split.

    Trainer takes seconds to import, so the package `finetuning` is imported only when it is needed.
    """

    settings_class = TrainerSettings
    cross_validates = False

    def complete_splits(self, data: LabelledData, settings: TrainerSettings) -> LabelledData:
        _check_needs_no_blend(data)
        if "validation" in data.splits and "validation_fraction" in settings.model_fields_set:
            logger.warning("validation_fraction has no effect, as the data has a validation split.")
        return complete_splits(data, settings.validation_fraction, settings.data_seed)

    def check(self, data: LabelledData, settings: TrainerSettings) -> None:
        from ..finetuning.preparation import prepare_run

        # Preparing only names the folder.
        prepare_run(data, settings, folder=Path())

    def fit(
        self, data: LabelledData, settings: TrainerSettings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        from ..finetuning.fitting import fit_with_trainer

        return fit_with_trainer(data, settings, folder, cache, resumable)

    def model_title(self, settings: TrainerSettings) -> str:
        return settings.family.title

    def tuned_values(self, settings: TrainerSettings, steps: float) -> dict[str, float]:
        if settings.freeze_encoder:
            return {"head_learning_rate": settings.head_learning_rate * _HEAD_RATE_STEP**steps}
        rate = settings.training.get("learning_rate", TrainingArguments.learning_rate)
        return {"learning_rate": rate * _ENCODER_RATE_STEP**steps}

    def baseline_settings(self, settings: TrainerSettings) -> Settings:
        return settings


def _check_needs_no_blend(data: LabelledData) -> None:
    """Refuses labels without examples, and warns of the other things that only a blend learns from."""
    data.require_examples("Trainer")
    if data.unlabelled is not None:
        logger.warning(f"The {len(data.unlabelled):,} unlabelled texts are not used, as only a blend learns from them.")
    if any(data.descriptions.values()):
        logger.warning(f"The descriptions in {option('labels')} are not used, as only a blend learns from them.")
