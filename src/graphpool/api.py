"""Training, comparing, tuning and auditing. Each function reads as a list of steps."""

import logging
import os
from typing import Any, Literal, overload

from .assembly.choices import choose_settings
from .assembly.new_model import build_base_model, build_tokenizer
from .assembly.runs import run_identity
from .configuration.errors import GraphpoolError
from .data.holdout import report_shared_texts
from .data.loading import read_training_data
from .data.summary import summarize
from .experiments.auditing import run_audit
from .experiments.comparison import run_comparison
from .experiments.comparison_table import Comparison
from .methods import fit, with_validation
from .migrations import first_release_settings
from .predictor import Predictor
from .publishing.hub import check_can_push, push_trained
from .publishing.output_folder import (
    COMPARISON_FILES,
    RECORD_FILE,
    SEARCH_FILES,
    OutputFolder,
    files_to_write,
    output_folder,
    write_model,
)
from .publishing.reports import Reports
from .publishing.run_record import describe_run, without_paths
from .readers.table import ReadOptions
from .results import Records, Search
from .runtime.isolation import isolated
from .runtime.messages import option, reporting, require_counts
from .runtime.processes import is_main_process, on_main, process_count, require_one_process
from .settings.request import Request, starting_settings
from .writers.records import Output, choose_format, write_records

logger = logging.getLogger(__name__)


Folder = str | os.PathLike[str]


@overload
def train(data: Any, *, dry_run: Literal[True], **options: Any) -> dict[str, Any]: ...
@overload
def train(data: Any, **options: Any) -> Predictor: ...
@reporting()
@isolated()
def train(
    data: Any,
    *,
    output: Folder | None = None,
    model: str | None = None,
    encoder: Folder | None = None,
    recipe: Folder | dict[str, Any] | None = None,
    epochs: float | None = None,
    freeze_encoder: bool | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    cache: Folder | None = None,
    dry_run: bool = False,
    html: Folder | None = None,
    **options: Any,
) -> Any:
    """Train a classifier on labelled texts: by default, a blend of the graph and linear terms.

    Args:
        data: A path or a Hub dataset id, a pandas or Polars frame, a `Dataset`, a `DatasetDict` or a list of dicts.
        output: A folder to save the model in. Without one, a stopped run cannot resume.
        model: "hipool", "vispool" or "plain". By default, chosen by the texts' length.
        encoder: The Hub id or folder of a pretrained encoder, or of a trained model to go on from.
        recipe: A packaged recipe's name, a TOML or JSON file, or a dict of settings.
        epochs: Passes over the training data. This, like any setting of Trainer, takes the place of the blend.
        freeze_encoder: False fine-tunes the encoder.
        push_to_hub: A repository to upload the model to.
        private: Make a new repository private, and refuse a public one.
        resume: Continue the stopped run in `output`.
        overwrite: Replace what graphpool wrote in `output`.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        dry_run: Only read and check the data.
        html: A report to write, on the test split or else on the validation scores.
        options: The keywords of `load_data`, such as `text_column`, and any setting, such as `seed` or `lora`.

    Returns:
        The trained `Predictor`. Of the processes that a launcher started, all but the main one get None.
        A dry run gives a dict of what was understood of the data.

    Example:
        predictor = graphpool.train(frame, text_column=["title", "body"], label_column="topic")
    """
    if private and not push_to_hub:
        raise GraphpoolError(f"{option('private', True)} is about the Hub repository. Add {option('push_to_hub')}.")
    reading, values = ReadOptions.split(options)
    request = Request.of(recipe, epochs, model=model, encoder=encoder, freeze_encoder=freeze_encoder, **values)
    if dry_run:
        return summarize(read_training_data(data, reading))
    reports = Reports(html, None, overwrite or resume)
    repository = on_main(lambda: check_can_push(push_to_hub, private)) if push_to_hub else None
    with output_folder(output, resume, overwrite, cache) as folder:
        finished = on_main(lambda: folder.check(RECORD_FILE))
        labelled = read_training_data(data, reading)
        summarize(labelled)
        is_older = on_main(lambda: folder.resumes_first_release(RECORD_FILE))
        settings = (first_release_settings if is_older else choose_settings)(request, labelled)
        labelled = with_validation(labelled, settings)
        report_shared_texts(labelled)
        identity = run_identity(labelled, settings, processes=process_count())

        predictor = None
        if finished:
            folder.check_same_run(finished["identity"], without_paths(identity))
            logger.info(f"The run in {folder.path} has already finished.")
            predictor = Predictor.from_pretrained(folder.path) if is_main_process() else None
            if html:
                logger.warning(f"No report is written, as nothing was trained. `evaluate` takes {option('html')} too.")
        else:
            logger.info("Settings: " + ", ".join(f"{key}={value}" for key, value in settings.as_recipe().items()))
            with folder.working(identity, files_to_write(settings.model, trained=True)):
                if result := fit(labelled, settings, folder.work, folder.cache, resumable=output is not None):
                    record = describe_run(result, labelled, settings, identity)
                    record |= {"format_version": 1} if is_older else {}
                    for warning in record["warnings"]:
                        logger.warning(warning)
                    predictor = Predictor(result.model, result.tokenizer, record, cache=cache)
                    if output is not None or repository:
                        folder.publish(
                            lambda staged: write_model(staged, result.model, result.tokenizer, record, repository)
                        )
                    if output is not None:
                        logger.info(f"Saved the model in {folder.path}.")
                    split, evaluation = result.most_telling()
                    reports.write(
                        evaluation, record, f"{split} texts" if evaluation.split == split else "held-out texts"
                    )
        if predictor and repository:
            push_trained(folder, predictor.training["files"], repository, private)
    return predictor


@reporting()
@isolated()
def compare(
    data: Any,
    *,
    output: Folder | None = None,
    seeds: int = 3,
    trials: int = 3,
    fine_tuned: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    cache: Folder | None = None,
    **options: Any,
) -> Comparison:
    """Train the model beside what you would try instead, and score all on the same test texts.

    Args:
        seeds: Runs of each model.
        trials: Learning rates (for the SVM, values of C) that each model tries on the validation texts.
        fine_tuned: Add the same encoder, fine-tuned on the start of each text. On a CPU that can take hours.
        data, output, resume, overwrite, cache, options: As in `train`.
    """
    require_one_process("compare")
    require_counts(seeds=seeds, trials=trials)
    reading, values = ReadOptions.split(options)
    with output_folder(output, resume, overwrite, cache) as folder:
        finished = folder.check(COMPARISON_FILES[0])
        labelled = read_training_data(data, reading)
        choose = first_release_settings if folder.resumes_first_release(COMPARISON_FILES[0]) else choose_settings
        settings = choose(Request.of(**values), labelled)
        return Comparison(run_comparison(labelled, settings, folder, finished, seeds, trials, fine_tuned))


@reporting()
@isolated()
def tune(
    data: Any,
    *,
    output: Folder | None = None,
    trials: int = 20,
    resume: bool = False,
    overwrite: bool = False,
    cache: Folder | None = None,
    **options: Any,
) -> Search:
    """Search for good settings on the validation data. Pass the result's "recipe" to `train`.

    Args:
        trials: Trials in all, with those of a resumed search.
        data, output, resume, overwrite, cache, options: As in `train`. A setting that is given is not searched.
    """
    from .experiments.tuning import run_search  # Optuna is an extra.

    require_one_process("tune")
    require_counts(trials=trials)
    reading, values = ReadOptions.split(options)
    request = Request.of(**values)
    with output_folder(output, resume, overwrite, cache) as folder:
        folder.check()
        labelled = read_training_data(data, reading)
        if folder.resumes_first_release(SEARCH_FILES[0]):
            settings = first_release_settings(request, labelled)
        else:
            settings = choose_settings(request, labelled, needs_trainer=True)
        return Search(run_search(labelled, settings, request, folder, trials))


@reporting()
@isolated()
def audit(
    data: Any,
    *,
    output: Output | None = None,
    format: str | None = None,
    overwrite: bool = False,
    cache: Folder | None = None,
    **options: Any,
) -> Records:
    """Rank all rows by how likely their label is wrong, from the answers of models that did not train on them.

    Each record has the row's `id` (its number, if it has none), its `label`, the `suggested` one, a `score`, its `row`
    and its `split`. The most doubtful come first. Duplicates with different labels get a warning.

    Args:
        output, format, overwrite: A file or a stream for the records, as in `Predictor.predict`.
        data, cache, options: As in `train`.
    """
    require_one_process("audit")
    file_format, (reading, values) = choose_format(output, format, overwrite), ReadOptions.split(options)
    with output_folder(None, False, False, cache) as folder:
        labelled = read_training_data(data, reading)
        records = run_audit(labelled, choose_settings(Request.of(**values), labelled), folder.work, folder.cache)
    if output is not None:
        write_records(records, output, file_format)
    return Records(records)


@reporting()
@isolated()
def init(
    encoder: Folder | None = None,
    *,
    output: Folder,
    model: str | None = None,
    recipe: Folder | dict[str, Any] | None = None,
    overwrite: bool = False,
    **values: Any,
) -> None:
    """Save an untrained graph on a pretrained encoder. It has no classifier, so a script may ask for any labels.

    Args:
        encoder: The encoder's Hub id or folder; by default, the recipe's.
        model: "hipool" or "vispool"; by default, the recipe's.
        recipe: Its config fields take the place of the class defaults.
        values: Config fields, and `seed`.
    """
    settings = starting_settings(Request.of(recipe, model=model, encoder=encoder, **values))
    folder = OutputFolder(output, overwrite=overwrite)
    folder.check()
    with folder.working({}, files_to_write(settings.model, trained=False)):
        built = build_base_model(settings)
        tokenizer = build_tokenizer(settings, built)
        if is_main_process():
            folder.publish(lambda staged: write_model(staged, built, tokenizer))
    logger.info(f"Saved an untrained {built.family} model in {folder.path}.")
