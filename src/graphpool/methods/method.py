"""What every method of training has to provide."""

from abc import ABC, abstractmethod
from pathlib import Path

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..settings.run_settings import Settings


class Method(ABC):
    """A way to get from labelled texts to a trained model."""

    name: str  # the value of the setting `method`

    @abstractmethod
    def complete_splits(self, data: LabelledData, settings: Settings) -> LabelledData:
        """Returns the data with any split that this method has to hold out."""

    @abstractmethod
    def check(self, data: LabelledData, settings: Settings) -> None:
        """Refuses all that `fit` would refuse before it runs the encoder, and writes nothing."""

    @abstractmethod
    def fit(
        self, data: LabelledData, settings: Settings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        """Trains a model, and keeps in `folder` what a stopped run resumes from.

        Of several processes, all but the main one get None.
        """
