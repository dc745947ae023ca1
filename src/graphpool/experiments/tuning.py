"""Searches for good settings with Optuna's Bayesian sampler, through `Trainer.hyperparameter_search`."""

import logging
import math
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, set_seed
from transformers.trainer_utils import SaveStrategy

from ..assembly.runs import run_identity
from ..configuration.errors import GraphpoolError
from ..data.holdout import report_shared_texts
from ..data.labelled_data import LabelledData
from ..families.family import OneOf, SearchSpace
from ..finetuning.inputs import Inputs
from ..finetuning.objective import NonFiniteLossError
from ..finetuning.preparation import PreparedRun, build_trainable_model, prepare_inputs, prepare_run
from ..finetuning.trainer import build_trainer
from ..methods import with_validation
from ..publishing.output_folder import SEARCH_FILES, OutputFolder
from ..runtime.messages import at_level, option
from ..runtime.storage import write_record, write_text
from ..settings.recipe_files import format_recipe
from ..settings.request import Request
from ..settings.run_settings import Settings
from ..settings.trainer_settings import TrainerSettings

try:
    import optuna
    from optuna.trial import TrialState
    from sqlalchemy.pool import NullPool
except ImportError as error:
    raise GraphpoolError("tune needs Optuna. Install it with `pip install optuna`.") from error

logger = logging.getLogger(__name__)

# The sampler draws this many trials at random before it follows their scores.
_RANDOM_TRIALS = 6


def run_search(
    data: LabelledData, settings: Settings, request: Request, output: OutputFolder, trials: int
) -> dict[str, Any]:
    """Searches until `trials` trials have ended, counting those of earlier runs, and writes the best as a recipe."""
    if not isinstance(settings, TrainerSettings):
        raise GraphpoolError(
            f"{settings.title} chooses its own weights, so there is nothing to search. Leave {option('recipe')} out."
        )
    data = with_validation(data, settings).only("train", "validation")
    report_shared_texts(data)
    space = _search_space(settings, request)
    logger.info(f"Searching {', '.join(space)} for {settings.model} on {settings.encoder}.")

    identity = run_identity(data, settings, searched=sorted(space))
    # The study stays, so that a later run with more trials continues it.
    with output.working(identity, SEARCH_FILES, keep=True), at_level("optuna", logging.ERROR):
        run = prepare_run(data, settings, output.work)
        run.args.save_strategy = SaveStrategy.NO
        inputs = prepare_inputs(run, data, output.cache)
        study = _Search(data, settings, space, run, inputs).run_trials(output.work / "study.sqlite", trials)
        return _write_results(study, settings, run.args.metric_for_best_model, output)


def _search_space(settings: Settings, request: Request) -> SearchSpace:
    """Returns the family's search space, without the settings that were given or that would have no effect."""
    fixed = {*request.values, *settings.unused()}
    if settings.freeze_encoder:
        fixed.add("learning_rate")
    space = {key: values for key, values in settings.family.search_space.items() if key not in fixed}
    if not space:
        raise GraphpoolError("Every setting that tune searches is fixed. Leave at least one out, or use train.")
    return space


class _Search:
    """Gives Trainer the model and the settings of each trial, and reads each trial's score from it."""

    def __init__(
        self, data: LabelledData, settings: TrainerSettings, space: SearchSpace, run: PreparedRun, inputs: Inputs
    ) -> None:
        self._data = data
        self._settings = settings
        self._trial_settings = settings
        self._space = space
        self._run = run
        self._trainer = build_trainer(
            settings,
            data.task,
            run.args,
            run.model,
            inputs,
            model_init=self._start_trial,
            head_learning_rate=lambda: self._trial_settings.head_learning_rate,
        )

    def run_trials(self, study_file: Path, trials: int) -> optuna.Study:
        """Adds trials to the study in a file until it has this many, and returns it."""
        study_options: dict[str, Any] = {
            # Without a pool, no connection keeps the file open, which Windows could then not remove.
            "storage": optuna.storages.RDBStorage(f"sqlite:///{study_file}", {"poolclass": NullPool}),
            "study_name": "tune",
            "load_if_exists": True,
            "direction": "maximize" if self._run.args.greater_is_better else "minimize",
        }
        study = optuna.create_study(**study_options)
        remaining = trials - len(study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED]))
        if remaining <= 0:
            return study
        # A resumed search must not draw its first trials again.
        seed = self._settings.seed + len(study.trials)
        try:
            self._trainer.hyperparameter_search(
                hp_space=self._training_values,
                compute_objective=self._best_score_so_far,
                n_trials=remaining,
                backend="optuna",
                sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS),
                catch=(NonFiniteLossError,),
                **study_options,
            )
        except ValueError as error:
            if isinstance(error, GraphpoolError) or study.get_trials(states=[TrialState.COMPLETE]):
                raise
            raise GraphpoolError("No trial reached a finite score. Fix lower learning rates.") from error
        return study

    def _start_trial(self, trial: optuna.Trial | None) -> PreTrainedModel:
        """Draws a trial's settings, and returns its new model. Trainer also asks for one before the first trial."""
        if trial is None:
            return self._run.model
        values = _suggest(trial, self._space)
        self._trial_settings = self._settings.changed(**values)
        logger.info(f"Trial {trial.number + 1}: {_describe(values)}")
        model, _ = build_trainable_model(self._trial_settings, self._data)
        # An ordinary run seeds again here, and the recipe should repeat its trial.
        set_seed(self._trial_settings.seed)
        return model

    def _training_values(self, trial: optuna.Trial) -> dict[str, Any]:
        """Returns the fields of TrainingArguments that the current trial has drawn."""
        training = self._trial_settings.training
        values = {key: training[key] for key in self._space if key in training}
        for key in values:
            # Trainer casts a new value to the old one's type, which would make a warm-up of 0.1 into 0.
            setattr(self._run.args, key, None)
        return values

    def _best_score_so_far(self, latest_metrics: dict[str, float]) -> float:
        """Returns the current trial's best validation score, as an ordinary run would keep its best epoch."""
        args = self._run.args
        key = f"eval_{args.metric_for_best_model}"
        log = self._trainer.state.log_history
        scores = [entry[key] for entry in log if key in entry and not math.isnan(entry[key])]
        if not scores:
            return math.nan
        return max(scores) if args.greater_is_better else min(scores)


def _suggest(trial: optuna.Trial, space: SearchSpace) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, allowed in space.items():
        if isinstance(allowed, OneOf):
            values[key] = trial.suggest_categorical(key, allowed.choices)
        else:
            values[key] = trial.suggest_float(key, allowed.low, allowed.high, log=allowed.log)
    return values


def _describe(values: dict[str, Any]) -> str:
    parts = []
    for key, value in values.items():
        parts.append(f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}")
    return ", ".join(parts)


def _write_results(study: optuna.Study, settings: Settings, metric: str, output: OutputFolder) -> dict[str, Any]:
    """Writes the trials and the best one's recipe, and returns what `tune` gives."""
    best = study.best_trial
    trials = [
        {"state": trial.state.name.lower(), "score": trial.value, "settings": trial.params} for trial in study.trials
    ]
    description = f"The best of {len(trials)} trials, with validation {metric} {best.value:.4f}."
    recipe = {"description": description, **settings.changed(**best.params).as_recipe()}
    recipe_file = output.path / "recipe.toml"

    def write(folder: Path) -> None:
        write_record(folder / "trials.json", {"metric": metric, "trials": trials})
        write_text(folder / recipe_file.name, format_recipe(recipe))

    output.publish(write)
    logger.info(f"{description} That score is optimistic, as it chose the trial.")
    if not output.is_scratch:
        logger.info(f"Train with {option('recipe', str(recipe_file))}.")
    return {
        "recipe": recipe if output.is_scratch else str(recipe_file),
        "validation": {metric: best.value},
        "settings": best.params,
    }
