"""`graphpool train` and `graphpool init`: from a request to a saved model."""

import logging
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import set_seed
from transformers.tokenization_utils_base import LARGE_INTEGER

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..data.loading import read_training_data
from ..data.table import ReadOptions
from ..inference.checkpoint import explaining_load_errors
from ..inference.features import Featurizer
from ..modeling.modeling_hipool import HiPoolModel
from ..modeling.modeling_vispool import VISPoolModel
from ..processes import is_main_process, on_main, process_group
from ..storage import write_record
from .fitting import Fit, fit, run_identity
from .hub import check_can_push, push
from .model_card import build_card
from .models import build_tokenizer, choose_settings
from .output_folder import OutputFolder
from .ownership import CARD_FILE, MIXING_FILES, RECORD_FILE, model_files
from .settings import Request, Settings
from .splits import complete_splits

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    repository: str
    private: bool = False


def train(
    source: str, options: ReadOptions, request: Request, output: OutputFolder, hub: Destination | None = None
) -> dict[str, Any] | None:
    """Train, save and push. Returns the run's record; of several processes, only the main one gets it."""
    repository = on_main(lambda: check_can_push(hub.repository)) if hub else None
    record = on_main(lambda: output.check(RECORD_FILE))
    data = read_training_data(source, options)
    settings = choose_settings(request, data)
    data = complete_splits(data, settings)
    identity = run_identity(data, settings, processes=process_group().num_processes)

    if record:
        output.check_same_run(record["identity"], _without_paths(identity))
        logger.info(f"The run in {output.path} has already finished.")
    else:
        logger.info("Settings: " + ", ".join(f"{key}={value}" for key, value in settings.as_recipe().items()))
        with output.working(identity, [*model_files(settings.model), *MIXING_FILES, RECORD_FILE, CARD_FILE]):
            result = fit(data, settings, output.work, output.cache)
            if result:
                record = _describe(result, data, settings, identity)
                dataset = None if Path(source).expanduser().exists() or source == "-" else source.partition(":")[0]
                output.publish(lambda folder: _save(folder, result, data, record, repository, dataset))
                logger.info(f"Saved the model of epoch {result.best_epoch:.3g}, the best, in {output.path}.")
    if not (record and is_main_process()):
        return None
    if hub and repository:
        push(output.path, record["files"], repository, hub.private)
    return record


def _without_paths(values: dict[str, Any]) -> dict[str, Any]:
    """Settings fit to publish: a local path says too much about a user's machine."""

    def public(key: str, value: Any) -> Any:
        if key == "encoder":
            return "a local encoder" if Path(value).exists() else value
        return "(not shown)" if re.search(r"[/\\]", str(value)) else value

    return {key: public(key, value) for key, value in values.items()}


def _describe(result: Fit, data: LabelledData, settings: Settings, identity: dict[str, Any]) -> dict[str, Any]:
    limit = Featurizer(result.classifier.tokenizer, result.classifier.model.config).limit
    return {
        "settings": _without_paths(settings.as_recipe()),
        "base_model": None if Path(settings.encoder).exists() else settings.encoder,
        "max_tokens": limit if limit < LARGE_INTEGER else None,
        "texts": {split: len(rows) for split, rows in data.splits.items()},
        "best_epoch": result.best_epoch,
        "scores": {split: evaluation.scores() for split, evaluation in result.evaluations.items()},
        "versions": {package: version(package) for package in ("graphpool", "transformers", "torch")},
        "identity": _without_paths(identity),
    }


def _save_model(folder: Path, model: Any, tokenizer: Any, encoder: str) -> None:
    model.config.get_text_config().name_or_path = "" if Path(encoder).exists() else encoder
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _save(
    folder: Path, result: Fit, data: LabelledData, record: Any, repository: str | None, dataset: str | None
) -> None:
    model = result.classifier.model
    _save_model(folder, model, result.classifier.tokenizer, record["base_model"] or "")
    build_card(record, data.task, model.config, repository, dataset).save(folder / CARD_FILE)
    record["files"] = sorted([RECORD_FILE, *(path.name for path in folder.iterdir())])
    write_record(folder / RECORD_FILE, record)


def initialize(settings: Settings, output: OutputFolder) -> None:
    """Save an untrained graph on a pretrained encoder. It has no classifier, so a script may ask for any labels."""
    given = settings.as_recipe().keys() - {"model", "encoder", "seed", *settings.graph}
    if unused := sorted(key for key in given if not key.startswith("text_config.")):
        raise GraphpoolError(f"init does not train, so it takes no {unused[0]}. Set only config fields and seed.")
    output.check()
    set_seed(settings.seed)
    model_class = HiPoolModel if settings.model == "hipool" else VISPoolModel
    with explaining_load_errors(settings.encoder):
        model = model_class.from_encoder_pretrained(
            settings.encoder, text_config=settings.encoder_config, **settings.graph
        )
    tokenizer = build_tokenizer(settings, model)
    with output.working({}, [*model_files(settings.model), *MIXING_FILES]):
        if is_main_process():
            output.publish(lambda folder: _save_model(folder, model, tokenizer, settings.encoder))
    logger.info(f"Saved an untrained {model.family} model in {output.path}.")
