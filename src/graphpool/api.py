"""The calls that train, compare, tune and audit models, that suggest rows to label, and that save an untrained one.

Each call reads from top to bottom as a list of steps. The steps themselves follow at the end of the file.
"""

import difflib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack, cast, overload

from .assembly.choices import choose_for_encoder
from .assembly.location import Location
from .assembly.new_model import build_base_model, build_tokenizer
from .assembly.runs import Fit, run_identity
from .configuration.errors import GraphpoolError, reject_unknown
from .data.holdout import report_shared_texts
from .data.labelled_data import LabelledData
from .data.loading import read_training_data
from .data.summary import report_groups, summarize
from .experiments.auditing import run_audit
from .experiments.comparison_table import Comparison
from .keywords import Data, Labels, PathName
from .labelling.kept_encoder import loaded_for
from .labelling.partly_labelled import read_partly_labelled
from .labelling.sheet import write_sheet
from .labelling.suggesting import MOST_SUGGESTED, choose_rows
from .methods import method_of
from .migrations import data_for_run, may_upload_as_stored, settings_for_run, with_origin
from .predictor import Predictor
from .publishing.hub import check_can_push, push_trained
from .publishing.output_folder import (
    COMPARISON_FILE,
    RECORD_FILE,
    SEARCH_FILE,
    OutputFolder,
    choose_folder,
    files_to_write,
    write_model,
)
from .publishing.reports import Reports
from .publishing.run_record import describe_run, without_paths
from .readers.table import ReadOptions
from .results import AuditRecord, DataSummary, Records, Search, Suggestion
from .runtime.isolation import isolated
from .runtime.messages import option, reporting, require_counts
from .runtime.processes import is_main_process, on_main, process_count, require_one_process
from .runtime.storage import cache_folder
from .settings.keywords import ExperimentKeywords, InitKeywords, ModelName, Recipe, TrainingKeywords
from .settings.request import Request, starting_settings
from .settings.run_settings import Settings
from .writers.records import Output, choose_format, write_records

logger = logging.getLogger(__name__)


class RunKeywords(TrainingKeywords, total=False):
    """The keywords of `train`, apart from `dry_run` and the three that choose the model."""

    output: PathName | None
    labels: Labels | None
    unlabelled: Data | None
    epochs: float | None
    freeze_encoder: bool | None
    push_to_hub: str | None
    private: bool
    resume: bool
    overwrite: bool
    cache: PathName | None
    html: PathName | None


class TrainKeywords(RunKeywords, total=False):
    """All keywords of `train`, apart from `dry_run`, which decides the type of the result."""

    model: ModelName | None
    encoder: PathName | None
    recipe: Recipe | None


@overload
def train(data: Data, *, dry_run: Literal[False] = False, **options: Unpack[TrainKeywords]) -> Predictor: ...
@overload
def train(data: Data, *, dry_run: Literal[True], **options: Unpack[TrainKeywords]) -> DataSummary: ...
@overload
def train(data: Data, *, dry_run: bool, **options: Unpack[TrainKeywords]) -> Predictor | DataSummary: ...
@reporting()
@isolated()
def train(
    data: Data,
    *,
    output: PathName | None = None,
    labels: Labels | None = None,
    unlabelled: Data | None = None,
    model: ModelName | None = None,
    encoder: PathName | None = None,
    recipe: Recipe | None = None,
    epochs: float | None = None,
    freeze_encoder: bool | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    cache: PathName | None = None,
    dry_run: bool = False,
    html: PathName | None = None,
    **options: Unpack[TrainingKeywords],
) -> Predictor | DataSummary | None:
    """Trains a model on labelled texts. By default, that is a blend of the graph and linear terms.

    Args:
        data: A path or a Hub dataset id, a pandas or Polars frame, a `Dataset`, a `DatasetDict` or a list of dicts.
            "owner/name@REVISION" pins a dataset. Rows whose label cell is empty are unlabelled texts, except in
            multi-label data.
        output: A folder to save the model in. Without one, a stopped run cannot resume.
        labels: The labels' names, a dict of their descriptions, or a table with the columns label and description. A
            label needs no example, and `data` may be texts without any label.
        unlabelled: Further texts without labels to learn from, in any form that `predict` takes.
        model: "hipool", "vispool" or "plain". By default, the length of the texts decides.
        encoder: The Hub id or folder of a pretrained encoder, or of a trained model to go on from.
        recipe: A packaged recipe's name, a TOML or JSON file, or a dict of settings.
        epochs: The number of passes over the data. Like any setting of Trainer, it selects Trainer over the blend.
        freeze_encoder: False fine-tunes the encoder.
        push_to_hub: A Hub repository to upload the model to.
        private: Make a new repository private, and refuse a public one.
        resume: Continue the stopped run in `output`.
        overwrite: Replace what graphpool wrote in `output`, and the file `html`.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        dry_run: Make every check that comes before encoding, and then stop. This loads the encoder and tokenizes the
            texts, but it saves nothing and creates no repository.
        html: A file to write a report to. It covers the test split, or else the validation scores.
        **options: The keywords of `load_data`, such as `text_column`, and any setting, such as `seed`, `lora` or
            the encoder's `revision`.

    Returns:
        The trained `Predictor`. Of the processes that a launcher started, all but the main one get None.
        A dry run returns a `DataSummary`, which is a dict of what was understood of the data.

    Example:
        predictor = graphpool.train(frame, text_column=["title", "body"], label_column="topic")
        predictor.predict("My parcel has not arrived.")
    """
    reading, values = _split_options("train", options)
    request = Request.of(recipe, epochs, model=model, encoder=encoder, freeze_encoder=freeze_encoder, **values)
    repository = _check_repository(push_to_hub, private)
    reports = Reports(html, None, overwrite or resume)
    if dry_run and output is None:
        # The caller may not have chosen a folder yet, so this is no error as it is in a real run.
        _warn_of_options_for_output(resume=resume)
        resume = False
    if output is None and html is None:
        _warn_of_options_for_output(overwrite=overwrite)
    folder = choose_folder(output, resume, overwrite, cache)
    run = _plan_run(partial(read_training_data, data, reading, labels, unlabelled), request, folder)

    if dry_run:
        _check_work(run)
        return run.summary

    with folder.in_use():
        if run.is_finished:
            reports.skip("nothing was trained")
            predictor = _load_finished(folder)
        else:
            predictor = _fit_and_save(run, repository, reports, cache)
        if predictor is not None and repository is not None:
            _upload(predictor, folder, repository, private)
    return predictor


@reporting()
@isolated()
def compare(
    data: Data,
    *,
    output: PathName | None = None,
    seeds: int = 3,
    trials: int = 3,
    fine_tuned: bool = False,
    best: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    cache: PathName | None = None,
    **options: Unpack[ExperimentKeywords],
) -> Comparison:
    """Trains the model beside the baselines that you would try instead, and scores all on the same test texts.

    Args:
        data: Labelled texts, in any form that `train` takes.
        output: A folder for comparison.json, a table and a plot. Without one, a stopped comparison cannot resume.
        seeds: The number of runs of each model.
        trials: The number of learning rates (for the SVM, values of C) that each model tries on the validation texts.
        fine_tuned: Add the same encoder, fine-tuned on the start of each text. On a CPU that can take hours.
        best: Add the recipe `best`, which tunes the encoder and fits the blend on it.
        resume: Continue the stopped comparison in `output`.
        overwrite: Replace what graphpool wrote in `output`.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        **options: The keywords of `train` that choose the model, set its settings and read the data.

    Returns:
        A `Comparison`, which is the content of comparison.json and prints as a table.

    Example:
        print(graphpool.compare("reviews.csv", seeds=5))
    """
    # This imports Trainer and scikit-learn's models, which training a blend should not wait for.
    from .experiments.comparison import run_comparison

    require_one_process("compare")
    require_counts(seeds=seeds, trials=trials)
    read, values = _labelled_reader("compare", data, options)
    request = Request.of(**values)
    if output is None:
        _warn_of_options_for_output(overwrite=overwrite)
    folder = choose_folder(output, resume, overwrite, cache)
    finished = folder.check(COMPARISON_FILE)
    resumed = folder.resumed_run(COMPARISON_FILE)
    labelled = data_for_run(read(), resumed)
    report_groups(labelled)
    settings = settings_for_run(request, labelled, resumed)
    with folder.in_use():
        return Comparison(run_comparison(labelled, settings, folder, finished, seeds, trials, fine_tuned, best))


@reporting()
@isolated()
def tune(
    data: Data,
    *,
    output: PathName | None = None,
    trials: int = 20,
    resume: bool = False,
    overwrite: bool = False,
    cache: PathName | None = None,
    **options: Unpack[ExperimentKeywords],
) -> Search:
    """Searches for the settings that score best on the validation texts. It needs Optuna.

    Args:
        data: Labelled texts, in any form that `train` takes.
        output: A folder for trials.json and recipe.toml. Without one, the search cannot be continued.
        trials: The number of trials in all, counting those of a resumed search.
        resume: Continue the search in `output`.
        overwrite: Replace what graphpool wrote in `output`.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        **options: The keywords of `train` that choose the model, set its settings and read the data. A setting that
            is given is not searched.

    Returns:
        A `Search`, which is a dict with the best trial's `settings`, its `validation` score and its `recipe`.

    Example:
        search = graphpool.tune("reviews.csv", trials=10)
        predictor = graphpool.train("reviews.csv", recipe=search["recipe"])
    """
    # This imports Optuna, which is an extra.
    from .experiments.tuning import run_search

    require_one_process("tune")
    require_counts(trials=trials)
    read, values = _labelled_reader("tune", data, options)
    request = Request.of(**values)
    if output is None:
        _warn_of_options_for_output(overwrite=overwrite)
    folder = choose_folder(output, resume, overwrite, cache)
    folder.check()
    resumed = folder.resumed_run(SEARCH_FILE)
    labelled = data_for_run(read(), resumed)
    report_groups(labelled)
    settings = settings_for_run(request, labelled, resumed, needs_trainer=True)
    with folder.in_use():
        return Search(run_search(labelled, settings, request, folder, trials))


@reporting()
@isolated()
def audit(
    data: Data,
    *,
    output: Output | None = None,
    format: str | None = None,
    overwrite: bool = False,
    cache: PathName | None = None,
    **options: Unpack[ExperimentKeywords],
) -> Records[AuditRecord]:
    """Ranks all rows by how likely their label is wrong, from the answers of models that did not train on them.

    Copies of a text that have different labels get a warning.

    Args:
        data: Labelled texts, in any form that `train` takes.
        output: A file or an open stream to write the records to.
        format: "jsonl", "csv", "xlsx" or "parquet". By default, the extension of `output` decides.
        overwrite: Replace the file `output` if it exists.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        **options: The keywords of `train` that choose the model, set its settings and read the data.

    Returns:
        One record for each row, the most doubtful first. Each has the row's `id` (its number, if it has none), its
        `label`, the `suggested` label, a `score`, its `row` and its `split`.

    Example:
        for record in graphpool.audit("reviews.csv")[:20]:
            print(record["row"], record["label"], record["suggested"])
    """
    require_one_process("audit")
    read, values = _labelled_reader("audit", data, options)
    request = Request.of(**values)
    file_format = choose_format(output, format, overwrite)
    if output is None:
        _warn_of_options_for_output(format=format, overwrite=overwrite)
    folder = choose_folder(None, resume=False, overwrite=False, cache=cache)
    labelled = read()
    report_groups(labelled)
    settings = settings_for_run(request, labelled, resumed=None)
    with folder.in_use():
        records = run_audit(labelled, settings, folder.work, folder.cache)
    if output is not None:
        write_records(records, output, file_format)
    return Records(cast(list[AuditRecord], records))


@reporting()
@isolated()
def suggest(
    data: Data,
    *,
    count: int = 20,
    output: Output | None = None,
    format: str | None = None,
    overwrite: bool = False,
    cache: PathName | None = None,
    **options: Unpack[ExperimentKeywords],
) -> Records[Suggestion]:
    """Picks the unlabelled rows that are most worth labelling, and says whether the last labels still helped.

    The rows are uncertain and varied, no two are near-copies, and they cover the labels that have no example.

    Args:
        data: Texts in any form that `train` takes, of which some or all have no label.
        count: The number of rows to pick.
        output: A file or an open stream to write the whole table to, with those rows first. Each has its guess in the
            added column `suggested`. Fill in their labels, and call this again on that file.
        format: "jsonl", "csv", "xlsx" or "parquet". By default, the extension of `output` decides.
        overwrite: Replace the file `output` if it exists. It may be the file that is read.
        cache: The cache folder, in place of GRAPHPOOL_CACHE or the user's own.
        **options: The keywords of `train` that list the labels, choose the encoder and read the data.

    Returns:
        One record for each row that was picked, the most useful first. Each has its `row`, the `suggested` label and
        that guess's `score`.

    Example:
        graphpool.suggest("tickets.xlsx", labels=["billing", "delivery", "refund"], output="next.xlsx")
    """
    require_one_process("suggest")
    require_counts(count=count)
    if count > MOST_SUGGESTED:
        raise GraphpoolError(f"{option('count')} may be at most {MOST_SUGGESTED:,}. Label that many, and ask again.")
    reading, values = _split_options("suggest", options)
    labels = values.pop("labels", None)
    unlabelled = values.pop("unlabelled", None)
    request = Request.of(**values)
    file_format = choose_format(output, format, overwrite)
    if output is None:
        _warn_of_options_for_output(format=format, overwrite=overwrite)
    sheet = read_partly_labelled(data, reading, labels, unlabelled)
    with loaded_for(request, sheet.data, cache_folder(cache)) as (settings, encoder):
        choices = choose_rows(sheet, settings, encoder, count)
    if output is not None:
        write_sheet(sheet, choices, data, reading, output, file_format)
    return Records([choice.as_record() for choice in choices])


@reporting()
@isolated()
def init(
    encoder: PathName | None = None,
    *,
    output: PathName,
    model: Literal["hipool", "vispool"] | None = None,
    recipe: Recipe | None = None,
    overwrite: bool = False,
    **options: Unpack[InitKeywords],
) -> None:
    """Saves an untrained graph on a pretrained encoder. It has no classifier, so a script may ask for any labels.

    Args:
        encoder: The encoder's Hub id or folder. By default, it is the recipe's.
        output: The folder to save the checkpoint in.
        model: "hipool" or "vispool". By default, it is the recipe's.
        recipe: A recipe, whose config fields take the place of the defaults of the config class.
        overwrite: Replace what graphpool wrote in `output`.
        **options: The fields of the model's config, `prefix`, `seed`, `revision` and `trust_remote_code`.

    Returns:
        Nothing. The checkpoint is in `output`.

    Example:
        graphpool.init("google-bert/bert-base-uncased", model="hipool", output="start")
        model = AutoModelForSequenceClassification.from_pretrained("start", num_labels=3)
    """
    _refuse_options_of_other_calls("init", options)
    values: dict[str, Any] = dict(options)
    settings = starting_settings(Request.of(recipe, model=model, encoder=encoder, **values))
    folder = OutputFolder(output, overwrite=overwrite)
    folder.check()
    settings = choose_for_encoder(settings)
    with folder.working({}, files_to_write(settings.model, trained=False)):
        untrained = build_base_model(settings)
        tokenizer = build_tokenizer(settings, untrained)
        if is_main_process():
            folder.publish(lambda staged: write_model(staged, untrained, tokenizer))
    logger.info(f"Saved an untrained {untrained.family} model in {folder.path}.")


# The steps that check a call's options.


def _split_options(call: str, options: Mapping[str, Any]) -> tuple[ReadOptions, dict[str, Any]]:
    """Returns the options that say how to read the data, and the others, which are settings."""
    _refuse_options_of_other_calls(call, options)
    reading, values = ReadOptions.split(dict(options))
    # Settings are checked once the data is read. By then a mistyped `text_column` may have caused another error.
    mistyped = [name for name in values if difflib.get_close_matches(name, ReadOptions.keywords(), cutoff=0.85)]
    reject_unknown(mistyped, ReadOptions.keywords(), call)
    return reading, values


def _labelled_reader(
    call: str, data: Data, options: Mapping[str, Any]
) -> tuple[Callable[[], LabelledData], dict[str, Any]]:
    """Returns a function that reads the data of a call that scores models, and the options that are settings."""
    reading, values = _split_options(call, options)
    labels = values.pop("labels", None)
    unlabelled = values.pop("unlabelled", None)

    def read() -> LabelledData:
        labelled = read_training_data(data, reading, labels, unlabelled)
        labelled.require_examples(call)
        return labelled

    return read, values


def _refuse_options_of_other_calls(call: str, options: Mapping[str, Any]) -> None:
    """Refuses any of `train`'s own options that reached `options`, as the call does not list it in its signature."""
    for name in ("push_to_hub", "private", "resume", "cache", "dry_run", "html"):
        if name in options:
            raise GraphpoolError(f"{option(name)} is an option of train that {call} does not have. Leave it out.")


def _warn_of_options_for_output(**options: object) -> None:
    """Warns of each of these options that is set, for a call that was given no `output`."""
    for name, value in options.items():
        if value:
            logger.warning(f"{option(name)} has no effect without {option('output')}. Add that, or leave it out.")


def _check_repository(push_to_hub: str | None, private: bool) -> str | None:
    """Returns the id of the repository to upload to, if there is one, and refuses an upload that is sure to fail."""
    if push_to_hub:
        return on_main(lambda: check_can_push(push_to_hub, private))
    if private:
        raise GraphpoolError(f"{option('private', True)} is about the Hub repository. Add {option('push_to_hub')}.")
    return None


# The steps of `train`.


@dataclass(frozen=True)
class _Run:
    """All that is settled about a training run before its work starts."""

    data: LabelledData  # with any split that the method holds out
    summary: DataSummary  # of the data as it was read
    settings: Settings
    identity: dict[str, Any]  # what must be the same for one run to continue another
    folder: OutputFolder
    resumed: dict[str, Any] | None  # the stored record of the run that this one continues
    is_finished: bool  # true if that run has nothing left to do

    @property
    def files(self) -> list[str]:
        """The run needs these names to be free in its folder."""
        return files_to_write(self.settings.model, trained=True)


def _plan_run(read: Callable[[], LabelledData], request: Request, folder: OutputFolder) -> _Run:
    """Checks the folder, reads the data and chooses the settings. It writes nothing."""
    finished = on_main(lambda: folder.check(RECORD_FILE))
    resumed = on_main(lambda: folder.resumed_run(RECORD_FILE))
    labelled = data_for_run(read(), resumed)
    summary = summarize(labelled)
    settings = settings_for_run(request, labelled, resumed)
    labelled = method_of(settings).complete_splits(labelled, settings)
    report_shared_texts(labelled)
    identity = run_identity(labelled, settings, processes=process_count())
    if finished is None:
        logger.info("Settings: " + ", ".join(f"{key}={value}" for key, value in settings.as_recipe().items()))
    else:
        folder.check_same_run(finished["identity"], without_paths(identity))
        logger.info(f"The run in {folder.path} has already finished.")
    return _Run(labelled, summary, settings, identity, folder, resumed, is_finished=finished is not None)


def _check_work(run: _Run) -> None:
    """Refuses all that `_fit_and_save` would refuse before it encodes a text. It writes nothing."""
    if run.is_finished:
        return
    on_main(lambda: run.folder.check_can_work(run.identity, run.files))
    method_of(run.settings).check(run.data, run.settings)


def _load_finished(folder: OutputFolder) -> Predictor | None:
    """Returns the model of a run that had already finished. Of several processes, all but the main one get None."""
    if not is_main_process():
        return None
    return Predictor.from_pretrained(folder.path)


def _fit_and_save(run: _Run, repository: str | None, reports: Reports, cache: PathName | None) -> Predictor | None:
    """Trains the model, saves it and writes its report. Of several processes, all but the main one get None."""
    folder = run.folder
    method = method_of(run.settings)
    # A branch may move while the run reads its files, and the record has to name the commit that was read.
    commit = Location.of_encoder(run.settings).cached_commit()
    pinned = run.settings.model_copy(update={"revision": commit})
    with folder.working(run.identity, run.files):
        fitted = method.fit(run.data, pinned, folder.work, folder.cache, resumable=not folder.is_scratch)
        if fitted is None:
            return None
        predictor = Predictor(
            fitted.model, fitted.tokenizer, _record_run(run, fitted, commit), cache=cache, novelty=fitted.novelty
        )
        _save(fitted, predictor.training, folder, repository)
        _write_report(reports, fitted, predictor.training, folder)
    return predictor


def _record_run(run: _Run, fitted: Fit, encoder_commit: str | None) -> dict[str, Any]:
    """Returns the content of training.json, and says the warnings that it holds."""
    record = describe_run(fitted, run.data, run.settings, run.identity, encoder_commit)
    for warning in record["warnings"]:
        logger.warning(warning)
    return with_origin(record, run.resumed)


def _save(fitted: Fit, record: dict[str, Any], folder: OutputFolder, repository: str | None) -> None:
    """Saves the model in the folder, unless that is a scratch folder from which nothing will be uploaded."""
    if folder.is_scratch and repository is None:
        return
    folder.publish(
        lambda staged: write_model(staged, fitted.model, fitted.tokenizer, record, repository, fitted.novelty)
    )
    if not folder.is_scratch:
        logger.info(f"Saved the model in {folder.path}.")


def _write_report(reports: Reports, fitted: Fit, record: dict[str, Any], folder: OutputFolder) -> None:
    reported = fitted.evaluation_to_report()
    if reported is None:
        reports.skip("there are no labelled texts to score")
        return
    split, evaluation = reported
    # A blend's validation scores are those of its training texts, each from the fold that held it out.
    subject = f"{split} texts" if evaluation.split == split else "held-out texts"
    reports.write(evaluation, record, subject, model=None if folder.is_scratch else folder.path.name)


def _upload(predictor: Predictor, folder: OutputFolder, repository: str, private: bool) -> None:
    """Uploads the model's files as they are in the folder, or saves it afresh where those may not be uploaded."""
    if may_upload_as_stored(folder.path / RECORD_FILE):
        push_trained(folder, predictor.training["files"], repository, private)
    else:
        predictor.push_to_hub(repository, private=private)
