"""The public types that say how a model differs from an older one. They are plain dicts, which JSON can hold."""

from typing import Literal, TypedDict


class MetricChange(TypedDict):
    """One metric of two models on the same texts. A value that is undefined for the data is None.

    Attributes:
        old: The score of the model in `against`.
        new: The score of the model that was evaluated.
        difference: The new score minus the old one.
        interval: The lower and the upper end of the difference's 95% interval.
        verdict: "better" or "worse" for the new model, or "unclear" if the interval holds 0.

    Example:
        macro = predictor.evaluate("test.csv", against="old-model")["against"]["metrics"]["f1_macro"]
        print(macro["difference"], macro["interval"])
    """

    old: float | None
    new: float | None
    difference: float | None
    interval: list[float] | None
    verdict: Literal["better", "worse", "unclear"]


class LabelChange(TypedDict):
    """The F1 of one label under two models.

    Attributes:
        label: The label's name.
        texts: How many of the texts have it.
        old: Its F1 under the model in `against`.
        new: Its F1 under the model that was evaluated.
        difference: The new F1 minus the old one.

    Example:
        for one in predictor.evaluate("test.csv", against="old-model")["against"]["worse_labels"]:
            print(one["label"], one["old"], one["new"])
    """

    label: str
    texts: int
    old: float
    new: float
    difference: float


class ModelChange(MetricChange):
    """How a model differs from an older one on the same texts. It also has the keys of the main `MetricChange`.

    A text is fixed if only the new model is right about it, and broken if only the old one is. In a regression, its
    error has to fall or rise by more than the old model's mean absolute error.

    Attributes:
        metric: The name of the main metric: "accuracy", "f1_micro" for multi-label, or "pearson" for regression.
        metrics: The change in every metric, by name.
        fixed: How many texts are fixed.
        broken: How many texts are broken.
        fixed_ids: The id of each fixed text, or the number of its row if it has no id.
        broken_ids: The same for each broken text.
        worse_labels: Each label whose F1 fell, with the largest fall first.
        gained_labels: The labels that only the new model has.
        lost_labels: The labels that only the old model has.

    Example:
        change = predictor.evaluate("test.csv", against="old-model")["against"]
        if change["verdict"] == "better" and not change["lost_labels"]:
            predictor.push_to_hub("ticket-router")
    """

    metric: str
    metrics: dict[str, MetricChange]
    fixed: int
    broken: int
    fixed_ids: list[str | int]
    broken_ids: list[str | int]
    worse_labels: list[LabelChange]
    gained_labels: list[str]
    lost_labels: list[str]
