"""Builds the model card of a trained model. The card holds no training text and no local path."""

import json
import re
from importlib import resources
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCard, ModelCardData
from markupsafe import Markup, escape
from transformers import PreTrainedConfig

from ..families import Family, family_of
from ..task import Task

# An underscore between two letters or digits means nothing to Markdown, so only the others match.
_MARKDOWN_SYMBOL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_OUTDATED = (
    "The weights or the thresholds were changed after this model was last scored, so this card gives no scores. "
    "What it says of the training leaves that change out."
)


def build_card(
    record: dict[str, Any], config: PreTrainedConfig, repository: str | None, is_outdated: bool = False
) -> ModelCard:
    """Returns the card of a trained model.

    Args:
        record: The content of the run's training.json.
        config: The model's config.
        repository: The Hub id from which the card's example loads the model, or None for the card's own folder.
        is_outdated: The model has changed since the record was made.
    """
    if is_outdated:
        record = _without_results(record)
    family = family_of(config)
    calibration_section = ""
    if "calibration" in record:
        calibration_section = _template("calibration_card").render(calibration=record["calibration"])
    if "settings" not in record:
        # A script trained this model, so all that is known of it is how it was calibrated.
        metadata = ModelCardData(library_name="transformers", pipeline_tag="text-classification", tags=["graphpool"])
        text = f"# A calibrated text classifier\n\n{calibration_section}"
        if is_outdated:
            text = f"# A text classifier\n\n**Warning:** {_OUTDATED}\n"
        return ModelCard(f"---\n{metadata.to_yaml()}\n---\n\n{text}")
    text = _template("model_card").render(
        title=_title(record, config),
        family=family,
        task=Task.of(config),
        backend=getattr(config, "backend", None),
        thresholds=getattr(config, "label_thresholds", None),
        repository=repository,
        is_outdated=is_outdated,
        calibration_section=Markup(calibration_section),
        **record,
    )
    metadata = _metadata(record, family, repository)
    return ModelCard(f"---\n{metadata.to_yaml()}\n---\n\n{text}")


def _without_results(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a record without the scores of the whole model, and with a warning that gives the reason."""
    kept = {name: value for name, value in record.items() if name not in ("calibration", "tuning", "best_epoch")}
    return kept | {"scores": {}, "warnings": [_OUTDATED]}


def _title(record: dict[str, Any], config: PreTrainedConfig) -> str:
    """Returns what the model is. It has its family's name only if it has that family's graph."""
    shape = getattr(config, "blend_shape", None)
    if shape is None or shape.node_layers:
        return family_of(config).title
    if shape.layers or not (shape.buckets or shape.embeddings):
        return "Prototypes"
    return "N-grams and mean embeddings"


def _metadata(record: dict[str, Any], family: Family, repository: str | None) -> ModelCardData:
    """Returns the card's header, from which the Hub takes its links, tags and scores."""
    dataset = record.get("dataset")
    results = [
        EvalResult(
            task_type="text-classification",
            dataset_type=dataset or "unpublished",
            dataset_name=dataset or "Unpublished data",
            dataset_revision=record.get("dataset_revision"),
            dataset_split=split,
            metric_type=metric,
            metric_value=score,
        )
        for split, scores in record["scores"].items()
        for metric, score in scores.items()
        if score is not None
    ]
    tags = ["graphpool"]
    if family.has_graph:
        tags.append(family.name)
    return ModelCardData(
        base_model=record["base_model"],
        datasets=[dataset] if dataset else None,
        eval_results=results or None,
        library_name="transformers",
        model_name=repository or f"{family.name}-classifier",
        pipeline_tag="text-classification",
        tags=tags,
        base_model_revision=record.get("base_model_revision"),
    )


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    environment.filters["literal"] = _as_literal_markdown
    source = (resources.files(__package__) / f"{name}.md.jinja").read_text("utf-8")
    return environment.from_string(source)


def _as_literal_markdown(value: object) -> Markup:
    """Returns a user's value on one line, escaped so that Markdown shows it as it was typed."""
    text = value if isinstance(value, str) else json.dumps(value)
    one_line = " ".join(text.split())
    without_html = str(escape(one_line))
    return Markup(_MARKDOWN_SYMBOL.sub(r"\\\g<0>", without_html))
