"""One training run, by the method that its settings name."""

from pathlib import Path

from .assembly.runs import Fit
from .blending.blend import fit_blend
from .data.holdout import complete_splits
from .data.labelled_data import LabelledData
from .settings.run_settings import Settings


def with_validation(data: LabelledData, settings: Settings) -> LabelledData:
    """A blend cross-validates, so it sets no rows aside."""
    return (
        data if settings.method == "blend" else complete_splits(data, settings.validation_fraction, settings.data_seed)
    )


def fit(data: LabelledData, settings: Settings, folder: Path, cache: Path, resumable: bool = True) -> Fit | None:
    """Of several processes, only the main one gets the result."""
    if settings.method == "blend":
        return fit_blend(data, settings, cache)
    # Trainer takes seconds to import.
    from .finetuning.fitting import fit_with_trainer

    return fit_with_trainer(data, settings, folder, cache, resumable)
