"""Training, comparing and tuning. Each function reads as a list of steps."""

import logging
import os
from typing import Any, cast

from transformers import set_seed

from .assembly.new_model import build_tokenizer, choose_settings
from .assembly.pretrained import explaining_load_errors
from .assembly.runs import run_identity
from .configuration.errors import GraphpoolError
from .data.holdout import complete_splits, report_shared_texts
from .data.loading import read_training_data
from .experiments.comparison import run_comparison
from .finetuning.fitting import fit
from .modeling.modeling_hipool import HiPoolModel
from .modeling.modeling_vispool import VISPoolModel
from .predictor import Predictor
from .publishing.hub import check_can_push, push
from .publishing.output_folder import OutputFolder
from .publishing.ownership import COMPARISON_FILES, RECORD_FILE
from .publishing.saving import describe_run, files_to_write, without_paths, write_model
from .readers.table import ReadOptions
from .runtime.messages import option, reporting
from .runtime.processes import is_main_process, on_main, process_group, require_one_process
from .settings.request import Request
from .settings.run_settings import settings_from

logger = logging.getLogger(__name__)


Folder = str | os.PathLike[str]


@reporting()
def train(
    data: Any,
    *,
    output: Folder,
    model: str | None = None,
    encoder: Folder | None = None,
    recipe: Folder | None = None,
    epochs: float | None = None,
    freeze_encoder: bool | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    cache: Folder | None = None,
    **options: Any,
) -> Predictor:
    """Train a classifier on labelled texts."""
    if private and not push_to_hub:
        raise GraphpoolError(f"{option('private', True)} is about the Hub repository. Add {option('push_to_hub')}.")
    repository = on_main(lambda: check_can_push(push_to_hub)) if push_to_hub else None
    reading, values = ReadOptions.split(options)
    request = Request.of(recipe, epochs, model=model, encoder=encoder, freeze_encoder=freeze_encoder, **values)
    folder = OutputFolder(output, resume, overwrite, cache)
    finished = on_main(lambda: folder.check(RECORD_FILE))
    labelled = read_training_data(data, reading)
    settings = choose_settings(request, labelled)
    labelled = complete_splits(labelled, settings.validation_fraction, settings.data_seed)
    report_shared_texts(labelled)
    identity = run_identity(labelled, settings, processes=process_group().num_processes)

    predictor = None
    if finished:
        folder.check_same_run(finished["identity"], without_paths(identity))
        logger.info(f"The run in {folder.path} has already finished.")
        predictor = Predictor.from_pretrained(folder.path) if is_main_process() else None
    else:
        logger.info("Settings: " + ", ".join(f"{key}={value}" for key, value in settings.as_recipe().items()))
        with folder.working(identity, files_to_write(settings.model, trained=True)):
            if result := fit(labelled, settings, folder.work, folder.cache):
                record = describe_run(result, labelled, settings, identity, data)
                predictor = Predictor(result.model, result.tokenizer, record)
                folder.publish(lambda staged: write_model(staged, result.model, result.tokenizer, record, repository))
                logger.info(f"Saved the model in {folder.path}.")
    if predictor and repository:
        push(folder.path, predictor.training["files"], repository, private)
    return cast(Predictor, predictor)


@reporting()
def compare(
    data: Any,
    *,
    output: Folder,
    seeds: int = 3,
    trials: int = 3,
    resume: bool = False,
    overwrite: bool = False,
    cache: Folder | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train the model beside what you would try instead."""
    require_one_process("compare")
    reading, values = ReadOptions.split(options)
    folder = OutputFolder(output, resume, overwrite, cache)
    folder.check(COMPARISON_FILES[0])
    labelled = read_training_data(data, reading)
    return run_comparison(labelled, choose_settings(Request.of(**values), labelled), folder, seeds, trials)


@reporting()
def tune(
    data: Any,
    *,
    output: Folder,
    trials: int = 20,
    resume: bool = False,
    overwrite: bool = False,
    cache: Folder | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search for good settings on the validation data."""
    from .experiments.tuning import run_search  # Optuna is an extra.

    require_one_process("tune")
    reading, values = ReadOptions.split(options)
    request, folder = Request.of(**values), OutputFolder(output, resume, overwrite, cache)
    folder.check()
    labelled = read_training_data(data, reading)
    return run_search(labelled, choose_settings(request, labelled), request, folder, trials)


@reporting()
def init(encoder: Folder, *, output: Folder, model: str, overwrite: bool = False, **values: Any) -> None:
    """Save an untrained graph on a pretrained encoder. It has no classifier, so a script may ask for any labels."""
    settings = settings_from(Request.of(model=model, encoder=encoder, **values).values)
    given = settings.as_recipe().keys() - {"model", "encoder", "seed", *settings.graph}
    if unused := sorted(key for key in given if not key.startswith("text_config.")):
        raise GraphpoolError(f"init does not train, so it takes no {unused[0]}. Set only config fields and seed.")
    folder = OutputFolder(output, overwrite=overwrite)
    folder.check()
    with folder.working({}, files_to_write(settings.model, trained=False)):
        set_seed(settings.seed)
        with explaining_load_errors(settings.encoder):
            built = (HiPoolModel if settings.model == "hipool" else VISPoolModel).from_encoder_pretrained(
                settings.encoder, text_config=settings.encoder_config, **settings.graph
            )
        tokenizer = build_tokenizer(settings, built)
        if is_main_process():
            folder.publish(lambda staged: write_model(staged, built, tokenizer))
    logger.info(f"Saved an untrained {built.family} model in {folder.path}.")
