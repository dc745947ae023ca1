"""Scoring a trained model on labelled data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..data.labelled_data import LabelledData
from ..data.loading import Source, read_evaluation_data
from ..data.problem_type import MULTI_LABEL
from ..data.table import ReadOptions
from ..inference.batching import stream_logits
from ..inference.checkpoint import Classifier, task_of
from ..inference.prediction import decide
from .metrics import compute_metrics, for_json


@dataclass
class Evaluation:
    data: LabelledData
    predictions: NDArray[Any]  # as `references`, but with only the model's labels
    references: NDArray[Any]  # class numbers or targets [texts], or marks [texts, labels]

    def scores(self) -> dict[str, float | None]:
        task = self.data.task
        return for_json(compute_metrics(task.problem_type, len(task.labels), self.predictions, self.references))


def references_of(data: LabelledData, split: str) -> NDArray[Any]:
    """Class numbers or targets [texts], or marks [texts, labels] that include the labels unseen in training."""
    labels = data.splits[split]["label"][:]
    if data.task.problem_type != MULTI_LABEL:
        return np.asarray(labels)
    marks = np.zeros((len(labels), len(data.label_names)), dtype=np.int64)
    for row, numbers in zip(marks, labels, strict=True):
        row[numbers] = 1
    return marks


def evaluate_logits(logits: Tensor, config: PreTrainedConfig, data: LabelledData, split: str) -> Evaluation:
    """Compare logits [texts, labels] with a split's labels."""
    return Evaluation(data, decide(logits, config).numpy(), references_of(data, split))


def evaluate_classifier(classifier: Classifier, source: Source, options: ReadOptions, split: str | None) -> Evaluation:
    config = classifier.model.config
    data = read_evaluation_data(
        source, classifier.read_options(options), task_of(config), split, classifier.reads_pairs
    )
    logits = torch.cat([logits for _, logits in stream_logits(classifier, data.examples("test"))])
    return evaluate_logits(logits, config, data, "test")
