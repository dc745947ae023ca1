"""A trained model's files: weights, tokenizer, card, and the record of its training."""

import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.features import Featurizer
from ..evaluation.usefulness import find_weaknesses
from ..runtime.storage import write_record
from ..settings.run_settings import Settings
from .model_card import build_card
from .ownership import CARD_FILE, MIXING_FILES, RECORD_FILE, model_files


def without_paths(values: dict[str, Any]) -> dict[str, Any]:
    """Settings fit to publish: a local path says too much about a user's machine."""

    def public(key: str, value: Any) -> Any:
        if key == "encoder":
            return "a local encoder" if Path(value).exists() else value
        return "(not shown)" if re.search(r"[/\\]", str(value)) else value

    return {key: public(key, value) for key, value in values.items()}


def describe_run(
    result: Fit, data: LabelledData, settings: Settings, identity: dict[str, Any], source: Any
) -> dict[str, Any]:
    """The content of training.json."""
    from_hub = (
        isinstance(source, str | os.PathLike) and os.fspath(source) != "-" and not Path(source).expanduser().exists()
    )
    limit = Featurizer(result.tokenizer, result.model.config).limit
    split = "test" if "test" in result.evaluations else "validation"
    return {
        "settings": without_paths(settings.as_recipe()),
        "base_model": None if Path(settings.encoder).exists() else settings.encoder,
        "dataset": os.fspath(source).partition(":")[0] if from_hub else None,
        "max_tokens": limit if limit < LARGE_INTEGER else None,
        "texts": {"train": len(data.splits["train"])}
        | {split: len(one.references) for split, one in result.evaluations.items()},
        "best_epoch": result.best_epoch,
        "scores": {split: evaluation.scores() for split, evaluation in result.evaluations.items()},
        "terms": result.terms,
        "warnings": find_weaknesses(result.evaluations[split], split, settings.class_weights == "balanced"),
        "cross_validated": "validation" not in data.splits,
        "versions": {package: version(package) for package in ("graphpool", "transformers", "torch")},
        "identity": without_paths(identity),
    }


def write_model(
    folder: Path,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    record: dict[str, Any] | None = None,
    repository: str | None = None,
) -> None:
    """Fill an empty folder. With the `record` of a training run, the card comes too."""
    encoder = model.config.get_text_config()
    if Path(encoder.name_or_path).exists():
        encoder.name_or_path = ""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if record:
        build_card(record, model.config, repository).save(folder / CARD_FILE)
        record["files"] = sorted([RECORD_FILE, *(path.name for path in folder.iterdir())])
        write_record(folder / RECORD_FILE, record)


def files_to_write(model_type: str, trained: bool) -> list[str]:
    return [*model_files(model_type), *MIXING_FILES, *([RECORD_FILE, CARD_FILE] if trained else [])]
