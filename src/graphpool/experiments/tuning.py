"""A Bayesian search with Optuna, through `Trainer.hyperparameter_search`."""

import logging
import math
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, set_seed
from transformers.trainer_utils import SaveStrategy

from ..assembly.new_model import build_model_and_tokenizer
from ..assembly.runs import run_identity
from ..configuration.errors import GraphpoolError
from ..data.holdout import complete_splits, report_shared_texts
from ..data.labelled_data import LabelledData
from ..finetuning.inputs import prepare_inputs
from ..finetuning.objective import NonFiniteLossError
from ..finetuning.trainer import build_trainer, training_arguments
from ..publishing.output_folder import SEARCH_FILES, OutputFolder
from ..runtime.messages import at_level, option
from ..runtime.storage import write_record, write_text
from ..settings.recipe_files import format_recipe
from ..settings.request import Request
from ..settings.run_settings import Settings

try:
    import optuna
    from optuna.distributions import CategoricalDistribution as OneOf
    from optuna.distributions import FloatDistribution as Between
    from sqlalchemy.pool import NullPool
except ImportError as error:
    raise GraphpoolError("tune needs Optuna. Install it with `pip install optuna`.") from error

logger = logging.getLogger(__name__)

_RATES = {"learning_rate": Between(1e-5, 3e-4, log=True), "head_learning_rate": Between(1e-4, 1e-2, log=True)}
# No space changes the chunks or the tokens, so all trials share one set of inputs.
SEARCH_SPACES: dict[str, dict[str, Any]] = {
    # The VISPool paper's Table 4.
    "vispool": {
        "learning_rate": Between(1e-5, 1e-4),
        "criterion": OneOf(["natural", "horizontal"]),
        "penetrable_limit": OneOf([0, 1, 2, 3, 4, 5]),
        "head_learning_rate": Between(1e-5, 1e-2),
        "graph_dropout": Between(0.1, 0.5),
        "graph_hidden_size": OneOf([128, 512]),
        "readout": OneOf(["cls", "mean", "max"]),
    },
    "hipool": {
        **_RATES,
        "weight_decay": Between(0.0, 0.1),
        "graph_dropout": Between(0.0, 0.5),
        "graph_hidden_size": OneOf([64, 128, 256]),
        "num_graph_layers": OneOf([1, 2, 3]),
        "readout": OneOf(["sum", "mean", "max", "pna"]),
    },
    "plain": {**_RATES, "weight_decay": Between(0.0, 0.1), "warmup_steps": Between(0.0, 0.2)},
}


def _search_space(settings: Settings, request: Request) -> dict[str, Any]:
    fixed = set(request.values) | ({"learning_rate"} if settings.freeze_encoder else set())
    if settings.graph.get("hierarchy") == "none":
        fixed |= {"graph_dropout", "graph_hidden_size", "num_graph_layers"}
    space = {key: values for key, values in SEARCH_SPACES[settings.model].items() if key not in fixed}
    if not space:
        raise GraphpoolError("Every setting that tune searches is fixed. Leave at least one out, or use train.")
    return space


def _suggest(trial: optuna.Trial, space: dict[str, Any]) -> dict[str, Any]:
    return {
        key: trial.suggest_categorical(key, values.choices)
        if isinstance(values, OneOf)
        else trial.suggest_float(key, values.low, values.high, log=values.log)
        for key, values in space.items()
    }


def run_search(
    data: LabelledData, settings: Settings, request: Request, output: OutputFolder, trials: int
) -> dict[str, Any]:
    """Search until `trials` trials have ended, counting those of earlier runs, and write the best as a recipe."""
    data = complete_splits(data, settings.validation_fraction, settings.data_seed).only("train", "validation")
    report_shared_texts(data)
    space = _search_space(settings, request)
    logger.info(f"Searching {', '.join(space)} for {settings.model} on {settings.encoder}.")

    # The study stays, so that a later run with more trials continues it.
    with (
        output.working(run_identity(data, settings, searched=sorted(space)), SEARCH_FILES, keep=True),
        at_level("optuna", logging.ERROR),
    ):
        args = training_arguments(settings, data.task, output.work)
        args.save_strategy = SaveStrategy.NO
        metric, better = args.metric_for_best_model, max if args.greater_is_better else min
        model, tokenizer = build_model_and_tokenizer(settings, data)
        inputs = prepare_inputs(data, settings, model, tokenizer, output.cache, args)
        study_options: dict[str, Any] = {
            # Without a pool, no connection keeps the file open, which Windows could then not remove.
            "storage": optuna.storages.RDBStorage(f"sqlite:///{output.work / 'study.sqlite'}", {"poolclass": NullPool}),
            "study_name": "tune",
            "load_if_exists": True,
            "direction": "maximize" if args.greater_is_better else "minimize",
        }
        study = optuna.create_study(**study_options)
        current = settings

        def start_trial(trial: optuna.Trial | None) -> PreTrainedModel:
            nonlocal current
            if trial is None:
                return model
            values = _suggest(trial, space)
            current = settings.changed(**values)
            shown = (
                f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()
            )
            logger.info(f"Trial {trial.number + 1}: {', '.join(shown)}")
            fresh = build_model_and_tokenizer(current, data)[0]
            # An ordinary run seeds again here, and the recipe should repeat its trial.
            set_seed(current.seed)
            return fresh

        def training_values(trial: optuna.Trial) -> dict[str, Any]:
            values = {key: current.training[key] for key in space if key in current.training}
            for key in values:
                # Trainer casts a new value to the old one's type, which would make a warm-up of 0.1 into 0.
                setattr(args, key, None)
            return values

        def best_so_far(_: dict[str, float]) -> float:
            scores = (entry.get(f"eval_{metric}", math.nan) for entry in trainer.state.log_history)
            return better((score for score in scores if not math.isnan(score)), default=math.nan)

        trainer = build_trainer(
            settings, data.task, args, model, inputs, start_trial, lambda: current.head_learning_rate
        )
        states = optuna.trial.TrialState
        remaining = trials - len(study.get_trials(states=[states.COMPLETE, states.PRUNED]))
        try:
            if remaining > 0:
                trainer.hyperparameter_search(
                    hp_space=training_values,
                    compute_objective=best_so_far,
                    n_trials=remaining,
                    backend="optuna",
                    # A resumed search must not draw its first trials again.
                    sampler=optuna.samplers.TPESampler(seed=settings.seed + len(study.trials), n_startup_trials=6),
                    catch=(NonFiniteLossError,),
                    **study_options,
                )
        except ValueError as error:
            if isinstance(error, GraphpoolError) or study.get_trials(states=[states.COMPLETE]):
                raise
            raise GraphpoolError("No trial reached a finite score. Fix lower learning rates.") from error
        return _write_results(study, settings, metric, output)


def _write_results(study: optuna.Study, settings: Settings, metric: str, output: OutputFolder) -> dict[str, Any]:
    best, recipe = study.best_trial, output.path / "recipe.toml"
    trials = [
        {"state": trial.state.name.lower(), "score": trial.value, "settings": trial.params} for trial in study.trials
    ]
    description = f"The best of {len(trials)} trials, with validation {metric} {best.value:.4f}."
    values = {"description": description, **settings.changed(**best.params).as_recipe()}

    def write(folder: Path) -> None:
        write_record(folder / "trials.json", {"metric": metric, "trials": trials})
        write_text(folder / recipe.name, format_recipe(values))

    output.publish(write)
    logger.info(f"{description} That score is optimistic, as it chose the trial.")
    if not output.is_scratch:
        logger.info(f"Train with {option('recipe', str(recipe))}.")
    return {
        "recipe": values if output.is_scratch else str(recipe),
        "validation": {metric: best.value},
        "settings": best.params,
    }
