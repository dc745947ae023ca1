"""Parquet files, saved `datasets` folders and Hub datasets."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..configuration.errors import GraphpoolError
from ..runtime.messages import first_line, option
from .table import Row, Table, column_key, index_columns, listing

BATCH_ROWS = 64
# Without it, two threads could restore each other's value of the setting for download counts.
_DOWNLOAD_COUNTS_LOCK = threading.RLock()


def arrow_table(name: str, schema: pa.Schema, batches: Callable[[], Iterator[Any]], editable: bool = True) -> Table:
    columns = index_columns(schema.names)
    class_names = {}
    # Only `datasets` names classes, in the schema's metadata.
    if b"huggingface" in (schema.metadata or {}):
        import datasets

        for header, feature in datasets.Features.from_arrow_schema(schema).items():
            if isinstance(element := getattr(feature, "feature", feature), datasets.ClassLabel):
                class_names[column_key(header)] = list(element.names)

    def rows() -> Iterator[Row]:
        records = (
            record for batch in batches() for record in zip(*(one.to_pylist() for one in batch.columns), strict=True)
        )
        for number, record in enumerate(records, start=1):
            yield Row(f"{name}, row {number}", dict(zip(columns, record, strict=True)), number)

    return Table(name, columns, rows, class_names, editable, header_is_certain=True)


def dataset_table(name: str, dataset: Any, editable: bool) -> Table:
    arrow = dataset.with_format("arrow")
    return arrow_table(name, dataset.features.arrow_schema, lambda: arrow.iter(BATCH_ROWS), editable)


def _dataset_tables(name: str, loaded: Any, editable: bool) -> dict[str, Table]:
    splits = loaded if isinstance(loaded, dict) else {"train": loaded}
    return {str(split): dataset_table(f"{name} ({split})", dataset, editable) for split, dataset in splits.items()}


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def read_saved_dataset(folder: Path) -> dict[str, Table]:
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
def read_hub_dataset(repository: str, subset: str | None) -> dict[str, Table]:
    """Downloads a dataset from the Hub, and returns a table for each of its splits."""
    import datasets

    try:
        loaded = datasets.load_dataset(repository, subset)
    except ValueError as error:
        if "Config name is missing" not in str(error) and "BuilderConfig" not in str(error):
            raise GraphpoolError(f"Cannot read the Hub dataset {repository}: {error}") from error
        subsets = listing(datasets.get_dataset_config_names(repository), most=40)
        raise GraphpoolError(f"Choose a subset of {repository} with {option('subset')}: {subsets}.") from error
    except Exception as error:  # The Hub clients raise many unrelated types.
        raise GraphpoolError(
            f"{repository!r} is neither a file or folder here nor a dataset that the Hub would give "
            f"({first_line(error)}). "
            "Check the name and the network, and run `hf auth login` for a private dataset."
        ) from error
    tables = _dataset_tables(repository, loaded, editable=False)
    return {split: replace(table, hub_dataset=repository) for split, table in tables.items()}
