"""The public type of a dry run's result. It stands apart from the checks, which predicting should not import."""

from typing import Any

from .labels.label_kind import LabelSummary


class DataSummary(LabelSummary):
    """What a dry run understood of the data. It is a plain dict.

    Attributes:
        rows: The number of rows in each split, and under "unlabelled" that of any texts without a label.
        columns: The columns that were chosen, under "text", "pair" and "labels".
        problem_type: "single-label", "multi-label" or "regression".
        words: The "least", "median" and "most" words in a training text.
        first_text: The start of the first training text.
        near_copies: How many training texts are copies or near-copies of an earlier one.
        groups: How many groups the training rows form. Rows of one group are held out together.
        labels: How many training texts have each label. A regression does not have this key.
        targets: The "least", "median" and "most" of the training targets. Only a regression has this key.

    Example:
        summary = graphpool.train("tickets.csv", dry_run=True)
        print(summary["rows"], summary["labels"])
    """

    rows: dict[str, int]
    columns: dict[str, Any]
    problem_type: str
    words: dict[str, int]
    first_text: str
    near_copies: int
    groups: int
