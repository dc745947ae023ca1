"""Holds the method that tunes the encoder, and then fits a blend on it."""

from pathlib import Path

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoder_tuning.tuned_blend import fit_tuned_blend
from ..settings.blend_settings import BlendSettings
from ..settings.names import TUNING_SETTINGS
from ..settings.run_settings import Settings
from ..settings.tuned_settings import TunedSettings
from .blend import BlendMethod


class TunedBlendMethod(BlendMethod):
    """It refuses what a blend refuses, and like a blend it answers training rows that it held out."""

    settings_class = TunedSettings

    def fit(
        self, data: LabelledData, settings: BlendSettings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        assert isinstance(settings, TunedSettings)
        return fit_tuned_blend(data, settings, folder, cache, resumable)

    def model_title(self, settings: BlendSettings) -> str:
        return f"{super().model_title(settings)}, tuned encoder"

    def baseline_settings(self, settings: BlendSettings) -> Settings:
        of_tuning = {*TUNING_SETTINGS, "learning_rate", "num_train_epochs", "checkpoint_seconds"}
        frozen = {name: value for name, value in settings.as_values().items() if name not in of_tuning}
        return super().baseline_settings(BlendSettings.from_values(frozen | {"method": "blend"}))
