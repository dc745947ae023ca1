"""Reads data that is already in Arrow's form: `datasets` objects, their saved folders, and datasets on the Hub."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from huggingface_hub import HfApi

from ..configuration.errors import GraphpoolError
from ..runtime.messages import first_line, option
from .table import Row, Table, column_key, index_columns, listing

BATCH_ROWS = 64
_COMMIT = re.compile(r"[0-9a-f]{40}")
# Without it, two threads could restore each other's value of the setting for download counts.
_DOWNLOAD_COUNTS_LOCK = threading.RLock()


def arrow_table(name: str, schema: pa.Schema, batches: Callable[[], Iterator[Any]], editable: bool = True) -> Table:
    """Returns the table of some Arrow batches. `batches` starts at the first of them each time it is called."""
    columns = index_columns(schema.names)

    def records() -> Iterator[tuple[Any, ...]]:
        for batch in batches():
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records(), start=1):
            yield Row(f"{name}, row {number}", dict(zip(columns, record, strict=True)), number)

    return Table(name, columns, rows, _class_names(schema), editable, header_is_certain=True)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Returns the names of each `ClassLabel` column's classes, which `datasets` keeps in the schema's metadata."""
    if b"huggingface" not in (schema.metadata or {}):
        return {}
    import datasets

    class_names = {}
    for header, feature in datasets.Features.from_arrow_schema(schema).items():
        # A multi-label column is a list, whose `feature` is that of its items.
        item_feature = getattr(feature, "feature", feature)
        if isinstance(item_feature, datasets.ClassLabel):
            class_names[column_key(header)] = list(item_feature.names)
    return class_names


def dataset_table(name: str, dataset: Any, editable: bool) -> Table:
    """Returns the table of a `datasets.Dataset`."""
    arrow = dataset.with_format("arrow")
    return arrow_table(name, dataset.features.arrow_schema, lambda: arrow.iter(BATCH_ROWS), editable)


def _dataset_tables(name: str, loaded: Any, editable: bool) -> dict[str, Table]:
    splits = loaded if isinstance(loaded, dict) else {"train": loaded}
    return {str(split): dataset_table(f"{name} ({split})", dataset, editable) for split, dataset in splits.items()}


def is_saved_dataset(folder: Path) -> bool:
    """Returns whether a folder was written by `save_to_disk`, from a `DatasetDict` or a `Dataset`."""
    if (folder / "dataset_dict.json").is_file():
        return True
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def read_saved_dataset(folder: Path) -> dict[str, Table]:
    """Returns a table for each split in a folder that `save_to_disk` wrote."""
    import datasets

    try:
        return _dataset_tables(str(folder), datasets.load_from_disk(str(folder)), editable=True)
    except (OSError, ValueError, KeyError) as error:
        raise GraphpoolError(f"{folder} is a damaged saved dataset ({error}). Save it again.") from error


@contextmanager
def _without_download_counts() -> Iterator[None]:
    """Keeps `datasets` from reporting a download to Amazon S3, and then restores the user's own setting."""
    import datasets

    with _DOWNLOAD_COUNTS_LOCK:
        users_setting = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
        try:
            yield
        finally:
            datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = users_setting


@_without_download_counts()
def read_hub_dataset(repository: str, subset: str | None, revision: str | None = None) -> dict[str, Table]:
    """Downloads a dataset from the Hub, and returns a table for each of its splits."""
    import datasets

    pinned = {} if revision is None else {"revision": _commit_of_revision(repository, revision)}
    try:
        loaded = datasets.load_dataset(repository, subset, **pinned)
    except ValueError as error:
        if "Config name is missing" not in str(error) and "BuilderConfig" not in str(error):
            raise GraphpoolError(f"Cannot read the Hub dataset {repository}: {error}") from error
        subsets = listing(datasets.get_dataset_config_names(repository, **pinned), most=40)
        raise GraphpoolError(f"Choose a subset of {repository} with {option('subset')}: {subsets}.") from error
    except Exception as error:  # The Hub clients raise many unrelated types.
        raise GraphpoolError(
            f"{repository!r} is neither a file or folder here nor a dataset that the Hub would give "
            f"({first_line(error)}). "
            "Check the name and the network, and run `hf auth login` for a private dataset."
        ) from error
    commit = _loaded_commit(loaded)
    if pinned and commit != pinned["revision"]:
        # Whenever a download fails, `datasets` goes on with the latest version in its cache.
        raise GraphpoolError(
            f"Cannot download {repository} at {revision}, and the cache gives another version. "
            "Check the revision and the network."
        )
    tables = _dataset_tables(repository, loaded, editable=False)
    return {split: replace(table, hub_dataset=repository, hub_commit=commit) for split, table in tables.items()}


def _commit_of_revision(repository: str, revision: str) -> str:
    """Returns the commit that a branch or a tag of a Hub dataset stands for."""
    if _COMMIT.fullmatch(revision):
        return revision
    try:
        return str(HfApi().dataset_info(repository, revision=revision).sha)
    except Exception as error:  # The Hub client raises many unrelated types.
        raise GraphpoolError(
            f"The Hub gives no revision {revision!r} of the dataset {repository} ({first_line(error)}). "
            "Check both names and the network. Offline, give a whole commit that is in the cache."
        ) from error


def _loaded_commit(loaded: Any) -> str | None:
    """Returns the commit that a dataset was read at. `datasets` names the folder of its Arrow files after that."""
    dataset = next(iter(loaded.values())) if isinstance(loaded, dict) else loaded
    for file in dataset.cache_files:
        folder = Path(file["filename"]).parent.name
        if _COMMIT.fullmatch(folder):
            return folder
    return None
