"""Says what every method of training has to provide."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, TypeVar

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..settings.run_settings import Settings

OwnSettings = TypeVar("OwnSettings", bound=Settings)


class Method(ABC, Generic[OwnSettings]):
    """A method is a way to get from labelled texts to a trained model."""

    settings_class: type[OwnSettings]
    cross_validates: bool  # if true, one fit also gives held-out answers for training rows

    # Training

    @abstractmethod
    def complete_splits(self, data: LabelledData, settings: OwnSettings) -> LabelledData:
        """Returns the data with any split that this method has to hold out. `check` and `fit` take that data."""

    @abstractmethod
    def check(self, data: LabelledData, settings: OwnSettings) -> None:
        """Refuses all that `fit` would refuse before it runs the encoder, and writes nothing."""

    @abstractmethod
    def fit(
        self, data: LabelledData, settings: OwnSettings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        """Trains a model, and keeps in `folder` what a stopped run resumes from.

        Of several processes, all but the main one get None.
        """

    # Comparing

    @abstractmethod
    def model_title(self, settings: OwnSettings) -> str:
        """Returns the name of the trained model in a comparison's table."""

    @abstractmethod
    def tuned_values(self, settings: OwnSettings, steps: float) -> dict[str, float]:
        """Returns the setting that matters most, at so many steps above its value, or nothing if none needs tuning."""

    @abstractmethod
    def baseline_settings(self, settings: OwnSettings) -> Settings:
        """Returns the settings from which a comparison derives its baselines, which all take gradient steps."""
