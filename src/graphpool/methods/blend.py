"""Holds the default method, which is a blend of cheap heads on a frozen encoder."""

from pathlib import Path

from ..assembly.runs import Fit
from ..blending.blend import check_blend, fit_blend
from ..data.labelled_data import LabelledData
from ..settings.blend_settings import BlendSettings
from ..settings.request import Request, resolve_settings
from ..settings.run_settings import Settings
from .method import Method


class BlendMethod(Method[BlendSettings]):
    """Runs the encoder once, and weighs its terms by cross-validation."""

    settings_class: type[BlendSettings] = BlendSettings
    cross_validates = True

    def complete_splits(self, data: LabelledData, settings: BlendSettings) -> LabelledData:
        # Cross-validation sets no rows aside.
        return data

    def check(self, data: LabelledData, settings: BlendSettings) -> None:
        check_blend(data, settings)

    def fit(
        self, data: LabelledData, settings: BlendSettings, folder: Path, cache: Path, resumable: bool = True
    ) -> Fit | None:
        # The cache keeps the encoded texts, which is all that a stopped blend needs.
        return fit_blend(data, settings, cache)

    def model_title(self, settings: BlendSettings) -> str:
        return f"{settings.family.title} blend" if settings.use_layers else "Fast recipe"

    def tuned_values(self, settings: BlendSettings, steps: float) -> dict[str, float]:
        # A blend tunes itself.
        return {}

    def baseline_settings(self, settings: BlendSettings) -> Settings:
        left_to_recipe = {"method", "freeze_encoder", "use_layers"}
        if not settings.family.reads_in_chunks:
            # Under Trainer, a back end runs only the encoder of a model that reads chunks.
            left_to_recipe.add("backend")
        shared = {key: value for key, value in settings.as_values().items() if key not in left_to_recipe}
        return resolve_settings(Request(values=shared), settings.model)
