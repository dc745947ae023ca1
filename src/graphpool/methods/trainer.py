"""The method that takes gradient steps with transformers' Trainer."""

from pathlib import Path

from ..assembly.new_model import build_model_and_tokenizer
from ..assembly.runs import Fit
from ..data.holdout import complete_splits
from ..data.labelled_data import LabelledData
from ..encoding.stored_tokens import tokenize_splits
from ..settings.run_settings import Settings
from .method import Method


class TrainerMethod(Method):
    """Trains one model, and keeps its best epoch on the validation split."""

    name = "trainer"

    def complete_splits(self, data: LabelledData, settings: Settings) -> LabelledData:
        return complete_splits(data, settings.validation_fraction, settings.data_seed)

    def check(self, data: LabelledData, settings: Settings) -> None:
        tokenize_splits(data, *build_model_and_tokenizer(settings, data))

    def fit(
        self, data: LabelledData, settings: Settings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        # Trainer takes seconds to import.
        from ..finetuning.fitting import fit_with_trainer

        return fit_with_trainer(data, settings, folder, cache, resumable)
