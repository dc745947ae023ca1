"""Brings what earlier releases stored into today's form, on the way in. No other module knows of those releases.

The defaults of config fields are the exception. They live in `configuration/`, which travels with each checkpoint.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .encoding.fast_path import classifier_checksum
from .runtime.storage import read_record

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from .data.labelled_data import LabelledData
    from .settings.request import Request
    from .settings.run_settings import Settings

Record = dict[str, Any]

# The `format_version` of the records of the first release, which is commit 425b677.
_FIRST_FORMAT = 1
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")

# What earlier releases wrote among a run's checkpoints. It is removed along with them.
EARLIER_WORK_ENTRIES = ("chunk-vectors",)
# The checksums of companion files as release f76bac2 wrote them. Such a file is graphpool's own, and may be replaced.
EARLIER_COMPANIONS = {"handler.py": 2663910066}


def read_result(path: Path) -> Record | None:
    """Returns the record that any kind of run left at `path`, in today's form, or None if it is absent or damaged."""
    if path.name == "training.json":
        return read_training_record(path)
    record = read_record(path)
    if record and path.name == "comparison.json" and "files" not in record:
        # The first release drew no plot, and did not list its files.
        return record | {"files": ["comparison.json", "comparison.md"]}
    return record


def read_training_record(path: Path) -> Record | None:
    """Returns the content of the training.json at `path` in today's form, or None if it is absent or damaged."""
    record = read_record(path)
    if record is None:
        return None
    return migrate_training_record(record)


def migrate_training_record(record: Record) -> Record:
    """Returns the record of a training run in today's form, whether it came from a file or from a pickle."""
    if _is_of_first_release(record):
        later_fields: Record = {"dataset": None, "terms": [], "warnings": [], "held_out": {}, "cross_validated": False}
        record = record | {name: value for name, value in later_fields.items() if name not in record}
    if _names_local_dataset(record):
        record = record | {"dataset": None}
    return record


def promises_of(record: Record) -> Record:
    """Returns what a model's promises rest on in the form of the field `promises`, or nothing if there is none."""
    if "promises" in record:
        return record["promises"]
    if not record.get("held_out"):
        return {}
    # Release f76bac2 stored the accuracy alone. It counted rows, used a one-sided 95% bound, and kept no checksum.
    _, texts, _ = record["held_out"]["full"][-1]
    paths = {
        path: {"accuracy": [[cut, right / count, count, 1 - count / texts] for cut, count, right in curve]}
        for path, curve in record["held_out"].items()
    }
    return {"checksum": None, "texts": texts, "standard_errors": 1.645, "has_novelty": False, "paths": paths}


def was_trained_further_without_checksum(model: "PreTrainedModel") -> bool:
    """Says whether a model whose record has no checksum is known to have been trained further.

    A blend of release f76bac2 has a checksum of its classifier, for its fast path. Nothing is known of other models.
    """
    fast_path = getattr(model.config, "fast_path", None)
    return fast_path is not None and fast_path["classifier"] != classifier_checksum(model)


def may_upload_as_stored(record_path: Path) -> bool:
    """Returns whether the model whose training.json is at `record_path` can be uploaded without being saved again."""
    return not _names_local_dataset(read_record(record_path) or {})


def settings_for_run(
    request: "Request", data: "LabelledData", resumed: Record | None, needs_trainer: bool = False
) -> "Settings":
    """Returns a run's settings. A resumed run gets those that the release which began it chose, so that it can go on.

    Args:
        request: What the caller asked for.
        data: The training data.
        resumed: The stored record of the run that is resumed, or None for a new run.
        needs_trainer: As in `choose_settings`.
    """
    # Loading a model uses this module too, and should not wait for what only training needs.
    from .assembly.choices import choose_settings

    if _is_of_first_release(resumed):
        return _first_release_settings(request, data)
    settings = choose_settings(request, data, needs_trainer=needs_trainer)
    began_without_prefix = resumed is not None and "identity" in resumed and "prefix" not in resumed["identity"]
    if began_without_prefix and settings.prefix and not request.stated("prefix"):
        # Release f76bac2 did not take an encoder's default prompt.
        return settings.model_copy(update={"prefix": None})
    return settings


def data_for_run(data: "LabelledData", resumed: Record | None) -> "LabelledData":
    """Returns a run's data. A resumed run that held out single rows does so again, and so gets the same rows.

    Releases 425b677 and f76bac2 knew no groups. Their identities lack "holdout", and keep lacking it when a later
    release resumes the run and writes its records anew.
    """
    if resumed is None or "identity" not in resumed or "holdout" in resumed["identity"]:
        return data
    return replace(data, keeps_groups_whole=False)


def with_origin(record: Record, resumed: Record | None) -> Record:
    """Returns the record of a finished run, marked so that `settings_for_run` gives it the same settings again."""
    if _is_of_first_release(resumed):
        return record | {"format_version": _FIRST_FORMAT}
    return record


def _is_of_first_release(record: Record | None) -> bool:
    return record is not None and record.get("format_version") == _FIRST_FORMAT


def _names_local_dataset(record: Record) -> bool:
    """Returns whether `dataset` is a path. Release f76bac2 took a glob for a Hub id, and wrote it in the card too."""
    dataset = record.get("dataset")
    return dataset is not None and not _HUB_ID.fullmatch(dataset)


def _first_release_settings(request: "Request", data: "LabelledData") -> "Settings":
    """Returns the first release's choice. It had no blend, no least number of steps, and only float32."""
    from .assembly.choices import choose_model
    from .settings.request import resolve_settings

    settings = resolve_settings(request, choose_model(request, data))
    return settings.model_copy(update={"min_steps": None, "backend": "torch"})
