"""This package holds the methods of training, one in each file."""

from pathlib import Path
from typing import Any

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..settings.run_settings import Settings
from .blend import BlendMethod
from .method import Method
from .trainer import TrainerMethod
from .tuned_blend import TunedBlendMethod

METHODS: dict[type[Settings], Method[Any]] = {
    method.settings_class: method for method in (BlendMethod(), TunedBlendMethod(), TrainerMethod())
}


def method_of(settings: Settings) -> Method[Settings]:
    """Returns the method that the settings are for."""
    return METHODS[type(settings)]


def with_validation(data: LabelledData, settings: Settings) -> LabelledData:
    """Returns the data with any split that the settings' method has to hold out."""
    return method_of(settings).complete_splits(data, settings)


def fit(data: LabelledData, settings: Settings, folder: Path, cache: Path, resumable: bool = True) -> Fit | None:
    """Trains a model by the settings' method. Of several processes, all but the main one get None."""
    return method_of(settings).fit(data, settings, folder, cache, resumable)
