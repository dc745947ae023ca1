"""What earlier releases stored, brought into today's form on the way in. No other module knows of those releases.

The defaults of config fields are the exception. They live in `configuration/`, which travels with each checkpoint.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .runtime.storage import read_record

if TYPE_CHECKING:
    from .data.labelled_data import LabelledData
    from .settings.request import Request
    from .settings.run_settings import Settings

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def read_training_record(path: Path) -> dict[str, Any] | None:
    """Returns the content of the training.json at `path` in today's form, or None if it is absent or damaged."""
    record = read_record(path)
    if record is None:
        return None
    return migrate_training_record(record)


def migrate_training_record(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the record of a training run in today's form, whether it came from a file or from a pickle."""
    dataset = record.get("dataset")
    if dataset and not _HUB_ID.fullmatch(dataset):
        # Release f76bac2 took a glob for a Hub id. Its path must not reach another card or the Hub.
        return record | {"dataset": None}
    return record


def first_release_settings(request: "Request", data: "LabelledData") -> "Settings":
    """Returns the settings that format 1's release chose, so that a run which it began can go on."""
    # Loading a model uses this module too, and should not wait for what only training needs.
    from .assembly.choices import choose_model
    from .settings.request import resolve_settings

    settings = resolve_settings(request, choose_model(request, data))
    return settings.model_copy(update={"min_steps": None, "backend": "torch"})
