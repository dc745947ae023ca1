"""What a model predicts. All that differs between the problem types is in their classes, one in each file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor
from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .multi_label import MultiLabel
from .problem_type import ProblemType
from .regression import Regression
from .single_label import SingleLabel

SINGLE_LABEL: ProblemType = SingleLabel()
MULTI_LABEL: ProblemType = MultiLabel()
REGRESSION: ProblemType = Regression()
PROBLEM_TYPES: list[ProblemType] = [SINGLE_LABEL, MULTI_LABEL, REGRESSION]


def parse_problem_type(name: str) -> ProblemType:
    """Returns the problem type that a user or a config names, as in "multi-label", "multi" or transformers' name."""
    spelling = str(name).casefold().replace("_", "-")
    for problem_type in PROBLEM_TYPES:
        short = problem_type.short_name
        if spelling in (short, f"{short}-classification", short.removesuffix("-label")):
            return problem_type
    choices = ", ".join(problem_type.short_name for problem_type in PROBLEM_TYPES)
    raise GraphpoolError(f"There is no problem type {name!r}. Give {option('problem_type')} one of: {choices}.")


@dataclass(frozen=True)
class Task:
    """A problem type, with the labels in the order of the model's outputs, and whether the texts come in pairs."""

    problem_type: ProblemType
    labels: tuple[str, ...]  # empty for regression
    pairs: bool

    @classmethod
    def of(cls, config: PreTrainedConfig) -> Self:
        """Returns the task of the model that has this config."""
        problem_type = REGRESSION if config.num_labels == 1 else SINGLE_LABEL
        if config.problem_type:
            problem_type = parse_problem_type(config.problem_type)
        labels: tuple[str, ...] = ()
        if problem_type.has_labels:
            labels = tuple(str(config.id2label[output]) for output in range(config.num_labels))
        return cls(problem_type, labels, pairs=bool(trained_columns(config).get("pair")))


def trained_columns(config: PreTrainedConfig) -> dict[str, Any]:
    """Returns the columns of the training data by role. A model that a script trained has none."""
    return getattr(config, "data_columns", None) or {}


def decide(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """Returns the decisions for logits [texts, outputs] of the model that has this config."""
    return Task.of(config).problem_type.decide(logits, config)


def to_records(logits: Tensor, config: PreTrainedConfig) -> Iterator[dict[str, Any]]:
    """Yields the fields that `predict` gives, for each row of logits [texts, outputs]."""
    task = Task.of(config)
    scores = task.problem_type.scores(logits)
    decisions = task.problem_type.decide(logits, config)
    for row, decision in zip(scores.tolist(), decisions.tolist(), strict=True):
        yield task.problem_type.record(task.labels, row, decision)
