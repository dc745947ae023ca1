"""Texts without a label: the training rows whose label cell is empty, and those of a further source."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa

from ..readers.sources import open_source
from ..readers.split_names import pick_split
from ..readers.table import ReadOptions
from ..runtime.messages import option
from ..runtime.spool import filtered
from .columns import Columns
from .copies import find_copies
from .labels.label_kind import LabelKind
from .split_reading import Split, blank_cells, read_split
from .texts import check_pairing

logger = logging.getLogger(__name__)

# A split with this name holds unlabelled texts. `load_data` gives one, and `train` takes it.
UNLABELLED = "unlabelled"
_FURTHER = "the unlabelled source, "


def without_unlabelled(training: Split, kind: LabelKind) -> tuple[Split, pa.Table | None]:
    """Returns the training split without the rows that have no label, and the texts of those if there are any."""
    lacks_label = kind.lacks_label(training)
    if not lacks_label.any():
        return training, None
    return training.with_label_rows(~lacks_label), training.with_label_rows(lacks_label).texts


def report_unlabelled_rows(training: Split, unlabelled: pa.Table) -> None:
    """Warns of the rows without a label, as a misspelt key or a cut file looks the same as rows that nobody read."""
    header = training.table.columns[training.columns.labels[0]]
    logger.warning(
        f"{len(unlabelled):,} of {len(unlabelled) + len(training.texts):,} rows have no label in the column "
        f"{header!r}, and are taken as unlabelled texts. The first is {unlabelled['place'][0]}. "
        "If they should have labels, check that column, and that the file is whole."
    )


def read_unlabelled(source: Any, options: ReadOptions, columns: Columns) -> pa.Table:
    """Returns the texts of a further source, from the training data's `columns` where it has those."""
    like_training = ReadOptions(
        encoding=options.encoding,
        plain_text=options.plain_text,
        files_folder=options.files_folder,
        skip_unreadable=options.skip_unreadable,
        trained_on=columns.as_record(),
    )
    tables = open_source(source, like_training, allow_prose=True)
    # A test split is not learnt from unless it is all there is.
    name = next((name for name in (UNLABELLED, "unsupervised", "train") if name in tables), None)
    split = read_split(pick_split(tables, name), like_training, labelled=False)
    check_pairing(split.table, split.columns, pairs=columns.pair is not None)
    logger.info(f"{option('unlabelled')} has {len(split.texts):,} text(s), in {split.columns.describe(split.table)}.")
    # Two sources in memory have the same name, so the places would not tell their rows apart.
    places = pa.array([_FURTHER + place for place in split.texts["place"].to_pylist()], pa.large_string())
    return split.texts.set_column(split.texts.schema.get_field_index("place"), "place", places)


def is_further(place: str) -> bool:
    """Says whether a row's place is in the source that `read_unlabelled` read."""
    return place.startswith(_FURTHER)


def joined(tables: list[pa.Table]) -> pa.Table | None:
    """Returns the rows of all the tables that have a text, or None if there are none."""
    if not tables:
        return None
    rows = pa.concat_tables(tables, promote_options="default")
    is_blank = np.array(blank_cells(rows["text"]))
    if is_blank.any():
        first = rows["place"][int(is_blank.argmax())]
        logger.warning(f"Leaving out {is_blank.sum():,} unlabelled row(s) that have no text. The first is {first}.")
        rows = filtered(rows, ~is_blank)
    return rows if len(rows) else None


def distinct_sample(rows: pa.Table, most: int, seed: int) -> pa.Table:
    """Returns at most so many of the rows, drawn at random, and of those only one of each set of near-copies.

    Near-copies would be one another's nearest neighbours, and would only confirm one another's guesses.
    """
    if len(rows) > most:
        rows = filtered(rows, np.random.default_rng(seed).permutation(len(rows)) < most)
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(find_copies(rows), return_index=True)[1]] = True
    return rows if is_first.all() else filtered(rows, is_first)
