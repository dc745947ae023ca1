"""Holds the callbacks that show progress and that stop training early."""

import logging
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..runtime.progress import progress_bar

logger = logging.getLogger(__name__)


class Progress(TrainerCallback):
    """Shows a bar and a line for each evaluation on standard error. Trainer's own callback uses standard output."""

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._bar = progress_bar("Training", state.max_steps, "steps", initial=state.global_step)
        if args.disable_tqdm:
            self._bar.disable = True

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        self._bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        if "loss" in logs and args.logging_strategy == "steps":
            logger.info(f"Step {state.global_step:,}: training loss {logs['loss']:.4f}")

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        metrics = kwargs["metrics"]
        parts = []
        training_losses = [entry["loss"] for entry in state.log_history if "loss" in entry]
        if training_losses:
            parts.append(f"training loss {training_losses[-1]:.4f}")
        parts.append(f"validation loss {metrics['eval_loss']:.4f}")
        metric = args.metric_for_best_model
        if metric != "loss":
            parts.append(f"validation {metric} {metrics[f'eval_{metric}']:.4f}")
        logger.info(f"Epoch {state.epoch or 0:.3g} of {state.num_train_epochs}: {', '.join(parts)}")

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._bar.close()


class Patience(TrainerCallback):
    """Stops after so many evaluations without a better score. It reads the log, so it survives a resume."""

    def __init__(self, evaluations: int) -> None:
        self._evaluations = evaluations

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        key = f"eval_{args.metric_for_best_model}"
        scores = [entry[key] for entry in state.log_history if key in entry]
        best_score = max(scores) if args.greater_is_better else min(scores)
        evaluations_since_best = len(scores) - 1 - scores.index(best_score)
        if evaluations_since_best >= self._evaluations:
            logger.info(f"No better score in {self._evaluations} evaluation(s), so training stops.")
            control.should_training_stop = True
