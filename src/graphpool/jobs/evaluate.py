"""Scores a model on labelled data, alone or against an older model."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor
from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..data.loading import read_evaluation_data
from ..evaluation.model_pair import ModelPair
from ..evaluation.scoring import evaluate_logits
from ..keywords import ReadingKeywords
from ..pages.naming import model_name
from ..publishing.reports import Reports
from ..readers.sources import open_source
from ..readers.table import ReadOptions, as_names, listing
from ..results import Scores
from ..runtime.messages import at_level, option
from ..task import Task, trained_columns
from .inputs import read_labelled, reads_pairs

logger = logging.getLogger(__name__)


class ScoredModel(NamedTuple):
    """All that scoring needs of a model."""

    config: PreTrainedConfig
    training: dict[str, Any]  # the record of its training, which may be empty
    test_logits: Callable[[LabelledData], Tensor]  # gives the logits [texts, outputs] of the split "test"


def score_model(
    model: ScoredModel,
    old: ScoredModel | None,
    data: Any,
    split: str | None,
    reading: ReadingKeywords,
    reports: Reports,
) -> Scores:
    """Returns the scores of a model on one split of the data, and writes the reports."""
    if old is None:
        labelled = read_labelled(model.config, data, split, reading)
    else:
        _check_problem_types(Task.of(model.config), Task.of(old.config))
        labelled, for_old = _read_for_both(model.config, old.config, data, split, reading)
        _check_shares_a_label(Task.of(old.config), labelled)

    evaluation = evaluate_logits(model.test_logits(labelled), model.config, labelled, "test")
    scores = Scores(evaluation.scores(), texts=len(evaluation.references))
    scores.evaluation = evaluation
    pair = None
    old_name = None
    if old is not None:
        pair = ModelPair(evaluation, old.test_logits(for_old), old.config)
        scores["against"] = pair.change  # type: ignore[assignment]
        old_name = model_name(old.config)
    reports.write(evaluation, model.training, pair=pair, model=model_name(model.config), old_model=old_name)
    return scores


def _check_problem_types(new: Task, old: Task) -> None:
    """Refuses two models that do not answer the same question."""
    if new.problem_type != old.problem_type:
        raise GraphpoolError(
            f"This model is {new.problem_type.short_name}, and the one in {option('against')} is "
            f"{old.problem_type.short_name}, so their scores cannot be compared. Evaluate each by itself."
        )


def _check_shares_a_label(old: Task, labelled: LabelledData) -> None:
    """Refuses an old model that could never be right, such as one whose labels a script left as LABEL_0 and so on."""
    if old.labels and set(old.labels).isdisjoint(labelled.label_names):
        raise GraphpoolError(
            f"Labels are matched by name, and the model in {option('against')} ({listing(old.labels)}) has none of "
            f"{listing(labelled.label_names)}. If they mean the same, rename them in its config's id2label."
        )


def _read_for_both(
    new: PreTrainedConfig, old: PreTrainedConfig, data: Any, split: str | None, reading: ReadingKeywords
) -> tuple[LabelledData, LabelledData]:
    """Returns the rows for the new model, and the same rows with the texts that the old one was trained to read."""
    options, _ = ReadOptions.split(dict(reading))
    # The data may be a stream, so it is opened only once. Its tables can be read again.
    tables = open_source(data, replace(options, trained_on=trained_columns(new)), allow_prose=False)
    # Opening has already warned of any option without an effect.
    with at_level("graphpool.readers.option_checks", logging.ERROR):
        labelled = read_labelled(new, tables, split, reading)

    old_columns = trained_columns(old)
    old_texts = as_names(old_columns.get("text"))
    reads_the_same = (old_texts, old_columns.get("pair")) == (labelled.columns.text, labelled.columns.pair)
    has_old_texts = any(key in table.columns for key in old_texts for table in tables.values())
    if reads_the_same or not has_old_texts:
        _check_pairing(old, labelled)
        return labelled, labelled

    # The labels are read as they were for the new model, so that the same rows are kept and nothing is said twice.
    trained_on = old_columns | {"labels": list(labelled.columns.labels)}
    try:
        with at_level("graphpool", logging.ERROR):
            for_old = read_evaluation_data(tables, replace(options, trained_on=trained_on), Task.of(new), split)
    except GraphpoolError as error:
        raise GraphpoolError(f"Cannot read the data for the model in {option('against')}. {error}") from error
    _check_pairing(old, for_old)
    if not for_old.splits["test"]["place"].equals(labelled.splits["test"]["place"]):
        raise GraphpoolError(
            "The two models read different columns, and some rows can be read for only one of them. "
            f"Remove those rows, or give both models the same texts with {option('text_column')}."
        )
    old_keys = [*for_old.columns.text, *as_names(for_old.columns.pair)]
    logger.info(f"The model in {option('against')} reads {listing(old_keys)}.")
    return labelled, for_old


def _check_pairing(old: PreTrainedConfig, labelled: LabelledData) -> None:
    """Refuses single texts for an old model of pairs, and the reverse."""
    has_pairs = labelled.columns.pair is not None
    if reads_pairs(old) in (None, has_pairs):
        return
    wanted, found = ("single texts", "pairs") if has_pairs else ("pairs", "single texts")
    raise GraphpoolError(
        f"The model in {option('against')} reads {wanted}, but the data gives it {found}. "
        "Add the columns that it was trained on, or evaluate each model by itself."
    )
