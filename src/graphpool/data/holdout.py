"""Holding out evaluation data, and finding evaluation texts that also occur in training."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..runtime.messages import option
from ..task import SINGLE_LABEL

logger = logging.getLogger(__name__)


def hold_out(data: LabelledData, split: str, fraction: float, seed: int) -> LabelledData:
    """Move a share of each class from train to a new split. Every class keeps a training row."""
    train = data.splits["train"]
    strata = defaultdict(list)
    for row, label in enumerate(train["label"].to_pylist()):
        strata[label if data.task.problem_type is SINGLE_LABEL else 0].append(row)
    random = np.random.default_rng(seed)
    held: list[int] = []
    for rows in strata.values():
        count = min(max(round(fraction * len(rows)), 1), len(rows) - 1)
        held += random.choice(rows, count, replace=False).tolist()
    if not held:
        raise GraphpoolError(
            f"Each of the {len(train)} training texts has a label of its own, so none can be held out for {split}. "
            f"Add more texts, or name the right column with {option('label_column')}."
        )
    logger.info(
        f"There is no {split} split, so {len(held):,} of the {len(train):,} training texts are held out as one."
    )
    return data.with_held_out(split, np.isin(np.arange(len(train)), held))


def complete_splits(data: LabelledData, fraction: float, seed: int, needs_test: bool = False) -> LabelledData:
    """Add the missing splits, which follow from `seed` and not from the training seed."""
    if needs_test and "test" not in data.splits:
        if "validation" in data.splits:
            # As with GLUE, whose test labels are hidden.
            logger.info("There is no labelled test split, so the validation split serves as one.")
            splits = {"test" if name == "validation" else name: rows for name, rows in data.splits.items()}
            data = replace(data, splits=splits)
        else:
            data = hold_out(data, "test", 2 * min(fraction, 0.25), seed)
    if "validation" not in data.splits:
        data = hold_out(data, "validation", fraction, seed)
    return data


def report_shared_texts(data: LabelledData) -> None:
    trained = {hash((one.text, one.pair)) for one in data.examples("train")} if data.evaluation_splits else set()
    for split in data.evaluation_splits:
        shared = [one.place for one in data.examples(split) if hash((one.text, one.pair)) in trained]
        count = f"{len(shared):,} of the {len(data.splits[split]):,} {split} texts also occur in training"
        if shared:
            logger.warning(f"{count}, which flatters their score. The first is {shared[0]}.")
        else:
            logger.info(f"{count}.")
