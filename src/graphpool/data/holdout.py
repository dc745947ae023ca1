"""Holding out evaluation data, and finding evaluation texts that also occur in training."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .labelled_data import LabelledData
from .labels import label_kind

logger = logging.getLogger(__name__)

_LARGEST_TEST_FRACTION = 0.5


def hold_out(data: LabelledData, split: str, fraction: float, seed: int) -> LabelledData:
    """Returns the data with a share of each class moved from train to a new split. Each class keeps a training row."""
    train = data.splits["train"]
    rows_by_stratum = defaultdict(list)
    for row, stratum in enumerate(label_kind(data.task.problem_type).strata(train["label"])):
        rows_by_stratum[stratum].append(row)
    random = np.random.default_rng(seed)
    is_held = np.zeros(len(train), dtype=bool)
    for rows in rows_by_stratum.values():
        count = min(max(round(fraction * len(rows)), 1), len(rows) - 1)
        is_held[random.choice(rows, count, replace=False)] = True
    if not is_held.any():
        raise GraphpoolError(
            f"Each of the {len(train)} training texts has a label of its own, so none can be held out for {split}. "
            f"Add more texts, or name the right column with {option('label_column')}."
        )
    logger.info(
        f"There is no {split} split, so {is_held.sum():,} of the {len(train):,} training texts are held out as one."
    )
    return data.with_held_out(split, is_held)


def complete_splits(data: LabelledData, fraction: float, seed: int, needs_test: bool = False) -> LabelledData:
    """Returns the data with a validation split, and with a test split if it `needs_test`.

    A missing validation split takes `fraction` of the training rows, and a missing test split twice that. `seed` is
    not the training seed, so runs that differ in their training seeds share their splits.
    """
    if needs_test and "test" not in data.splits:
        if "validation" in data.splits:
            # GLUE is such a case, because its test labels are hidden.
            logger.info("There is no labelled test split, so the validation split serves as one.")
            splits = {"test" if name == "validation" else name: rows for name, rows in data.splits.items()}
            data = replace(data, splits=splits)
        else:
            data = hold_out(data, "test", min(2 * fraction, _LARGEST_TEST_FRACTION), seed)
    if "validation" not in data.splits:
        data = hold_out(data, "validation", fraction, seed)
    return data


def report_shared_texts(data: LabelledData) -> None:
    """Says how many texts of each evaluation split also occur in training, with a warning if any does."""
    if not data.evaluation_splits:
        return
    trained = {hash((example.text, example.pair)) for example in data.examples("train")}
    for split in data.evaluation_splits:
        shared = [example.place for example in data.examples(split) if hash((example.text, example.pair)) in trained]
        finding = f"{len(shared):,} of the {len(data.splits[split]):,} {split} texts also occur in training"
        if shared:
            logger.warning(f"{finding}, which flatters their score. The first is {shared[0]}.")
        else:
            logger.info(f"{finding}.")
