"""The default method: a blend of cheap heads on a frozen encoder."""

from pathlib import Path

from ..assembly.runs import Fit
from ..blending.blend import check_blend, fit_blend
from ..data.labelled_data import LabelledData
from ..settings.run_settings import Settings
from .method import Method


class BlendMethod(Method):
    """Runs the encoder once, and weighs its terms by cross-validation."""

    name = "blend"

    def complete_splits(self, data: LabelledData, settings: Settings) -> LabelledData:
        # Cross-validation sets no rows aside.
        return data

    def check(self, data: LabelledData, settings: Settings) -> None:
        check_blend(data, settings)

    def fit(
        self, data: LabelledData, settings: Settings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        # The cache keeps the encoded texts, which is all that a stopped blend needs.
        return fit_blend(data, settings, cache)
