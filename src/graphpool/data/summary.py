"""What was understood of the training data, for a user to check before the work starts."""

import logging
import statistics

from ..configuration.errors import GraphpoolError
from .cells import word_count
from .labelled_data import LabelledData
from .labels import label_kind
from .summary_record import DataSummary
from .texts import Example
from .unlabelled import UNLABELLED

logger = logging.getLogger(__name__)

# Lengths are measured on about this many texts.
_LENGTH_SAMPLE = 2000
_CHARACTERS_SHOWN = 200


def summarize(data: LabelledData) -> DataSummary:
    """Logs a summary of the data, and returns it."""
    rows = {split: len(table) for split, table in data.splits.items()}
    label_summary, label_sentence = label_kind(data.task.problem_type).summarize(data.references("train"), data.task)
    sample = data.sample(_LENGTH_SAMPLE)
    if not sample:
        raise GraphpoolError("No row has a text. Check the file, or name the right column.")
    if data.unlabelled is not None:
        rows[UNLABELLED] = len(data.unlabelled)
    words, length_sentence = _summarize_lengths(sample, is_whole=len(sample) == rows["train"] + rows.get(UNLABELLED, 0))
    first_text = sample[0].text[:_CHARACTERS_SHOWN]

    row_counts = ", ".join(f"{count:,} {split}" for split, count in rows.items())
    logger.info(f"Rows: {row_counts}.\n{label_sentence}\n{length_sentence}\nThe first text begins {first_text!r}.")
    report_groups(data)
    grouping = data.grouping("train")
    return {
        "rows": rows,
        "columns": data.columns.as_record(),
        "problem_type": data.task.problem_type.short_name,
        "words": words,
        "first_text": first_text,
        "near_copies": grouping.near_copies,
        "groups": grouping.group_count,
        **label_summary,
    }


def report_groups(data: LabelledData) -> None:
    """Says how many near-copies and groups the training split has, and warns where they cannot be kept together."""
    train = data.splits["train"]
    if not len(train):
        return
    grouping = data.grouping("train")
    message = f"Near-copies: {grouping.near_copies:,} of the {len(train):,} training texts repeat another."
    if grouping.group_count < len(train):
        message += f" The rows form {grouping.group_count:,} groups, each of which is held out whole."
    logger.info(message)
    if "group" in train.column_names and train["group"].null_count:
        logger.warning(
            f"{train['group'].null_count:,} training row(s) have an empty group (column {data.columns.group!r}), "
            "so each of them is a group of its own."
        )
    for warning in grouping.warnings:
        logger.warning(warning)


def _summarize_lengths(sample: list[Example], is_whole: bool) -> tuple[dict[str, int], str]:
    """Returns the least, median and most words in a sample of the training texts, and a sentence that says so."""
    counts = [round(word_count(f"{example.text} {example.pair or ''}")) for example in sample]
    words = {"least": min(counts), "median": statistics.median_low(counts), "most": max(counts)}
    sentence = "Lengths: from {least:,} to {most:,} words, with a median of {median:,}".format(**words)
    if not is_whole:
        sentence += f", in {len(counts):,} sampled texts"
    return words, f"{sentence}."
