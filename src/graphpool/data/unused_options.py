"""Options about the data that a call accepts but has no use for.

Programs often pass one dict of options to both `train` and `predict`. So a valid value gets a warning, and only a value
that could never be right is an error.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..configuration.errors import GraphpoolError
from ..keywords import Column
from ..readers import column_names
from ..readers.table import ReadOptions, Table, as_names, is_position, listing
from ..runtime.messages import option
from ..task import parse_problem_type
from .columns import given_columns, has_column

logger = logging.getLogger(__name__)


def _warn_of_no_effect(keyword: str, reason: str) -> None:
    logger.warning(f"{option(keyword)} has no effect, as {reason}. Leave it out.")


def report_unused_problem_type(options: ReadOptions, reason: str) -> None:
    """Refuses a `problem_type` that does not exist, and warns of any other. `reason` says why it is not used."""
    if options.problem_type:
        parse_problem_type(options.problem_type)
        _warn_of_no_effect("problem_type", reason)


def without_weights(options: ReadOptions) -> ReadOptions:
    """Returns the options without `weight_column`, and warns that the call does not train."""
    if options.weight_column is not None:
        _warn_of_no_effect("weight_column", "only training weighs rows")
    return replace(options, weight_column=None)


def prediction_options(options: ReadOptions) -> ReadOptions:
    """Returns the options without the columns of groups, times and weights, and warns that a prediction uses none."""
    for keyword in ("group_column", "time_column"):
        if getattr(options, keyword) is not None:
            _warn_of_no_effect(keyword, "each text gets its own result and none is held out")
    return replace(without_weights(options), group_column=None, time_column=None)


def evaluation_options(table: Table, options: ReadOptions) -> ReadOptions:
    """Returns the options without weights, and without groups or times that the table lacks, and warns of those."""
    for keyword in ("group_column", "time_column"):
        name = getattr(options, keyword)
        if isinstance(name, Column) and not has_column(table, name):
            _warn_of_no_effect(keyword, f"{table.name} has no column {name!r}")
            absent: dict[str, Any] = {keyword: None}
            options = replace(options, **absent)
    return without_weights(options)


def report_unused_keep_columns(table: Table, keep_columns: Column | Sequence[Column] | None) -> None:
    """Refuses `keep_columns` that the table lacks, and warns that an evaluation does not use the others."""
    if given_columns(table, keep_columns, "keep_columns"):
        _warn_of_no_effect("keep_columns", "evaluate gives scores and no record for each text")


def report_unused_label_column(table: Table, options: ReadOptions) -> None:
    """Refuses a `label_column` that neither the table nor the training data has, and warns of any other."""
    names = as_names(options.label_column)
    if not names:
        return
    trained = as_names(options.trained_on.get("labels"))
    if trained:
        # A position refers to the training data, whose order of columns a model does not record.
        names = tuple(name for name in names if not all(map(is_position, name.split(","))))
    with_trained = replace(table, columns=table.columns | {key: key for key in trained})
    try:
        given_columns(with_trained, names, "label_column")
    except GraphpoolError:
        raise GraphpoolError(
            f"{table.name} has no column {listing(names)}. Only its texts are read, "
            f"so leave {option('label_column')} out."
        ) from None
    if not _label_column_marks_the_header(table, options):
        _warn_of_no_effect("label_column", "only the texts are read")


def _label_column_marks_the_header(table: Table, options: ReadOptions) -> bool:
    """Returns whether the label column has the only name by which the table's header could be told from data."""
    if table.header_is_certain:
        return False
    other_names = column_names.FAMILIAR | replace(options, label_column=None).named_columns()
    headers = table.columns.keys()
    return headers.isdisjoint(other_names) and not headers.isdisjoint(options.named_columns())
