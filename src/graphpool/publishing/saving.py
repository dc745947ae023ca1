"""A trained model's files: weights, tokenizer, card, and the record of its training."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.companions import companion_files
from ..runtime.storage import write_record
from .model_card import build_card
from .ownership import CARD_FILE, MIXING_FILES, RECORD_FILE, model_files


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
    companions = companion_files(model_type) if model_type in ("hipool", "vispool") else {}
    return [*model_files(model_type), *companions, *MIXING_FILES, *([RECORD_FILE, CARD_FILE] if trained else [])]
