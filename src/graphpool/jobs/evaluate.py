"""Scores a model on labelled data, alone or against an older model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from transformers import PreTrainedConfig

from ..data.labelled_data import LabelledData
from ..evaluation.scoring import evaluate_logits
from ..keywords import ReadingKeywords
from ..publishing.reports import Reports
from ..results import Scores
from .inputs import read_labelled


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
    labelled = read_labelled(model.config, data, split, reading)
    evaluation = evaluate_logits(model.test_logits(labelled), model.config, labelled, "test")
    reports.write(evaluation, model.training)
    scores = Scores(evaluation.scores(), texts=len(evaluation.references))
    scores.evaluation = evaluation
    return scores
