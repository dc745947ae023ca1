"""What earlier releases stored, brought into today's form on the way in. No other module knows of those releases."""

from .assembly.choices import choose_model
from .data.labelled_data import LabelledData
from .settings.request import Request, resolve_settings
from .settings.run_settings import Settings


def first_release_settings(request: Request, data: LabelledData) -> Settings:
    """Returns the settings that format 1's release chose, so that a run which it began can go on."""
    return resolve_settings(request, choose_model(request, data)).model_copy(
        update={"min_steps": None, "backend": "torch"}
    )
