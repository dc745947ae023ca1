"""A new model and an old one on the same texts: what got better, and what got worse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..task import Task, decide
from ..task.problem_type import Answers
from .breakdowns import label_scores
from .change_records import LabelChange, MetricChange, ModelChange
from .intervals import difference_intervals
from .metrics import LOWER_IS_BETTER, compute_metric, defined_or_none
from .ranking import RANKING_METRICS, Ranking
from .ranking_intervals import ranking_intervals
from .scoring import Evaluation

# Two scores that differ by less than this are equal, but were summed in another order.
_ROUNDING = 1e-12


class ModelPair:
    """The answers of two models of one problem type, with their labels matched by name.

    Args:
        evaluation: The new model's answers.
        old_logits: The old model's outputs [texts, its outputs] for the same texts.
        old_config: The old model's config.
    """

    def __init__(self, evaluation: Evaluation, old_logits: Tensor, old_config: PreTrainedConfig) -> None:
        self._evaluation = evaluation
        self._new_labels = evaluation.data.task.labels
        self._old_labels = Task.of(old_config).labels
        self._all_labels = list(dict.fromkeys([*evaluation.data.label_names, *self._old_labels]))
        self._new = self._among_all_labels(evaluation.predictions, evaluation.logits, self._new_labels)
        self._old = self._among_all_labels(decide(old_logits, old_config).numpy(), old_logits, self._old_labels)

        gains = evaluation.problem_type.gains(self._new.predictions, self._old.predictions, self._new.references)
        self.fixed = np.flatnonzero(gains > 0)
        self.broken = np.flatnonzero(gains < 0)

    @cached_property
    def change(self) -> ModelChange:
        """All that differs between the two, as `evaluate` returns it."""
        main_metric = self._evaluation.problem_type.main_metric
        metrics = self._decision_changes() | self._ranking_changes()
        return {
            "metric": main_metric,
            **metrics[main_metric],
            "metrics": metrics,
            "fixed": len(self.fixed),
            "broken": len(self.broken),
            "fixed_ids": self._ids(self.fixed),
            "broken_ids": self._ids(self.broken),
            "worse_labels": self._worse_labels(),
            "gained_labels": _missing_from(self._old_labels, self._new_labels),
            "lost_labels": _missing_from(self._new_labels, self._old_labels),
        }

    def quote(self, texts: NDArray[np.int64]) -> Iterator[dict[str, Any]]:
        """Yields the row of each of these texts, whose numbers ascend, with its label and both models' answers."""
        evaluation = self._evaluation
        rows = evaluation.data.rows(evaluation.split, evaluation.positions[texts])
        for text, row in zip(texts, rows, strict=True):
            yield row | {
                "label": self._new.named(self._new.references[text]),
                "old": self._old.named(self._old.predictions[text]),
                "new": self._new.named(self._new.predictions[text]),
            }

    def _ids(self, texts: NDArray[np.int64]) -> list[str | int]:
        """Returns the id of each of these texts, or the number of its row if it has none."""
        return [row["row"] if row.get("id") in (None, "") else row["id"] for row in self.quote(texts)]

    def _among_all_labels(self, predictions: Answers, logits: Tensor, labels: Sequence[str]) -> Evaluation:
        """Returns the evaluation of a model with these labels, as if it had every label and never gave the others."""
        evaluation = self._evaluation
        problem_type = evaluation.problem_type
        if not problem_type.has_labels:
            return replace(evaluation, predictions=predictions, logits=logits)
        number_of = {name: number for number, name in enumerate(self._all_labels)}
        numbers = np.array([number_of[name] for name in labels])
        all_logits = logits.new_full((len(logits), len(number_of)), -torch.inf)
        all_logits[:, numbers] = logits
        data = replace(evaluation.data, label_names=self._all_labels)
        return replace(
            evaluation,
            data=data,
            predictions=problem_type.renumbered(predictions, numbers, len(number_of)),
            references=data.references(evaluation.split)[evaluation.positions],
            logits=all_logits,
        )

    @cached_property
    def _groups(self) -> NDArray[np.int64]:
        return self._evaluation.groups()

    def _decision_changes(self) -> dict[str, MetricChange]:
        references = self._new.references
        old = self._old.predictions
        new = self._new.predictions
        changes = {}
        for metric in self._evaluation.problem_type.metric_names(len(self._new_labels)):
            (interval,) = difference_intervals(metric, references, [[new], [old]], self._groups)
            old_score = compute_metric(metric, old, references)
            new_score = compute_metric(metric, new, references)
            changes[metric] = _metric_change(metric, old_score, new_score, interval)
        return changes

    def _ranking_changes(self) -> dict[str, MetricChange]:
        if not self._evaluation.problem_type.has_labels:
            return {}
        new = self._evaluation.ranking()
        # The new model's labels keep their numbers among all the labels, so both are ranked by the same ones.
        old = Ranking(self._old.problem_type, self._old.logits, self._old.references, new.labels)
        old_scores = old.scores()
        new_scores = new.scores()
        intervals = ranking_intervals(new, self._groups, minus=old)
        return {
            metric: _metric_change(metric, old_scores[metric], new_scores[metric], intervals[metric])
            for metric in RANKING_METRICS
        }

    def _worse_labels(self) -> list[LabelChange]:
        if not self._evaluation.problem_type.has_labels:
            return []
        worse = [
            LabelChange(label=new.name, texts=new.texts, old=old.f1, new=new.f1, difference=new.f1 - old.f1)
            for old, new in zip(label_scores(self._old), label_scores(self._new), strict=True)
            if new.f1 < old.f1
        ]
        return sorted(worse, key=lambda label: label["difference"])


def _missing_from(labels: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Returns those of the wanted labels that are not among `labels`, in their order."""
    present = set(labels)
    return [label for label in wanted if label not in present]


def _metric_change(metric: str, old: float, new: float, interval: tuple[float, float] | None) -> MetricChange:
    """Returns the record of one metric. A score that is undefined comes as NaN."""
    change = MetricChange(
        old=defined_or_none(old),
        new=defined_or_none(new),
        difference=defined_or_none(new - old),
        interval=None,
        verdict="unclear",
    )
    if change["difference"] is None or interval is None:
        return change
    low, high = interval
    change["interval"] = [low, high]
    if low > _ROUNDING or high < -_ROUNDING:
        is_better = high < 0 if metric in LOWER_IS_BETTER else low > 0
        change["verdict"] = "better" if is_better else "worse"
    return change
