"""The labels of a regression: one number for each text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...configuration.errors import GraphpoolError
from ...readers.table import is_empty, shorten
from ...runtime.messages import option
from ...task import Task
from ...task.problem_type import Answers
from ..cells import as_number, as_text
from ..split_reading import Split
from .given import Descriptions
from .label_kind import EncodedLabels, LabelKind, LabelSummary, missing_labels

# A larger number does not fit float32.
_LARGEST_TARGET = 1e38


class Targets(LabelKind):
    """Each cell is a plain number, with a decimal point or a decimal comma."""

    arrow_type = pa.float64()

    def check_columns(self, columns: Sequence[str]) -> None:
        if len(columns) > 1:
            raise GraphpoolError(f"Regression takes one target column. Name it with {option('label_column')}.")

    def encode(
        self, splits: dict[str, Split], model: Task | None, is_stated: bool, listed: Descriptions
    ) -> EncodedLabels:
        if listed:
            raise GraphpoolError(f"A regression has numbers and no labels. Leave {option('labels')} out.")
        targets = {name: _read_targets(split) for name, split in splits.items()}
        first = next(iter(splits))
        if model is None and len(set(targets[first])) < 2:
            raise GraphpoolError(
                f"Every target in {splits[first].table.name} is the same. Check {option('label_column')}."
            )
        return EncodedLabels(targets, trained=[], unseen=[])

    def dataset_feature(self, names: list[str]) -> Any:
        import datasets

        return datasets.Value("float64")

    def summarize(self, references: Answers, task: Task) -> tuple[LabelSummary, str]:
        least = float(references.min())
        median = float(np.median(references))
        most = float(references.max())
        sentence = f"Targets: from {least:g} to {most:g}, with a median of {median:g}."
        return {"targets": {"least": least, "median": median, "most": most}}, sentence


def _read_targets(split: Split) -> list[float]:
    """Returns the number in each of the split's label rows. Refuses a cell that is empty or holds anything else."""
    cells = split.label_cells()
    empty = [row for row, cell in zip(split.label_rows, cells, strict=True) if is_empty(cell)]
    if empty:
        raise missing_labels([row.place for row in empty], sum(row.copies for row in empty))
    texts = [as_text(cell).strip() for cell in cells]
    groups_thousands = _comma_groups_thousands(texts)
    targets = []
    for row, text in zip(split.label_rows, texts, strict=True):
        number = as_number(text)
        if number is None or abs(number) > _LARGEST_TARGET or (groups_thousands and "," in text):
            raise GraphpoolError(
                f"{row.place}: the target {shorten(text)} is not a plain number. Write it as 1234.5 or 1234,5, "
                "without units or thousands separators. If the labels are classes, pass "
                f"{option('problem_type', 'single-label')}."
            )
        targets.append(number)
    return targets


def _comma_groups_thousands(texts: list[str]) -> bool:
    """Returns whether "1,234" is over a thousand in this column. It is a decimal unless a "987" or a "0.5" is there."""
    could_group = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) for text in texts if "," in text)
    return could_group and any(re.fullmatch(r"-?(\d{3}|\d*\.\d+)", text) for text in texts)
