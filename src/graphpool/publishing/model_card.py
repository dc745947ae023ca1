"""The model card of a trained model. It holds no training text and no local path."""

import json
import re
from importlib import resources
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCard, ModelCardData
from markupsafe import Markup, escape
from transformers import PreTrainedConfig

from ..task import Task

_TITLES = {"hipool": "HiPool", "vispool": "VISPool", "plain": "A plain classification head"}


def _literal(value: Any) -> Markup:
    """A user's text, shown as typed in Markdown, and on one line."""
    text = " ".join((value if isinstance(value, str) else json.dumps(value)).split())
    return Markup(re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", str(escape(text))))


def build_card(record: dict[str, Any], config: PreTrainedConfig, repository: str | None) -> ModelCard:
    """`record` is the run's training.json."""
    settings, task, dataset = record["settings"], Task.of(config), record.get("dataset")
    model = settings["model"]
    results = [
        EvalResult(
            task_type="text-classification",
            dataset_type=dataset or "unpublished",
            dataset_name=dataset or "Unpublished data",
            dataset_split=split,
            metric_type=name,
            metric_value=score,
        )
        for split, scores in record["scores"].items()
        for name, score in scores.items()
        if score is not None
    ]
    metadata = ModelCardData(
        base_model=record["base_model"],
        datasets=[dataset] if dataset else None,
        eval_results=results,
        library_name="transformers",
        model_name=repository or f"{model}-classifier",
        pipeline_tag="text-classification",
        tags=["graphpool", *([] if model == "plain" else [model])],
    )
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    environment.filters["literal"] = _literal
    template = environment.from_string((resources.files(__package__) / "model_card.md.jinja").read_text("utf-8"))
    text = template.render(
        title=_TITLES[model] if settings.get("use_layers", True) else "N-grams and mean embeddings",
        kind=task.problem_type.short_name,
        task=task,
        metric=task.problem_type.main_metric,
        backend=getattr(config, "backend", None),
        thresholds=getattr(config, "label_thresholds", None),
        repository=repository,
        **record,
    )
    return ModelCard(f"---\n{metadata.to_yaml()}\n---\n\n{text}")
