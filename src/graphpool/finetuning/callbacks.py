"""Progress messages and early stopping."""

import logging
from typing import Any

from transformers import TrainerCallback, TrainingArguments

from ..runtime.progress import progress_bar

logger = logging.getLogger(__name__)


class Progress(TrainerCallback):
    """A bar and one line for each evaluation, on standard error. Trainer's own callback writes to standard output."""

    def on_train_begin(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar = progress_bar("Training", state.max_steps, "steps", initial=state.global_step)
        self._bar.disable |= args.disable_tqdm

    def on_step_end(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar.update()

    def on_log(self, args: TrainingArguments, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if "loss" in logs and args.logging_strategy == "steps":
            logger.info(f"Step {state.global_step:,}: training loss {logs['loss']:.4f}")

    def on_evaluate(
        self, args: TrainingArguments, state: Any, control: Any, metrics: Any = None, **kwargs: Any
    ) -> None:
        losses = [f"training loss {entry['loss']:.4f}" for entry in state.log_history if "loss" in entry]
        names = dict.fromkeys(["loss", args.metric_for_best_model])
        scores = ", ".join(f"validation {name} {metrics[f'eval_{name}']:.4f}" for name in names)
        logger.info(f"Epoch {state.epoch or 0:.3g} of {state.num_train_epochs}: {', '.join([*losses[-1:], scores])}")

    def on_train_end(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar.close()


class Patience(TrainerCallback):
    """Stops after so many evaluations without a better score. It reads the log, so it survives a resume."""

    def __init__(self, evaluations: int) -> None:
        self._evaluations = evaluations

    def on_evaluate(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        key = f"eval_{args.metric_for_best_model}"
        scores = [entry[key] for entry in state.log_history if key in entry]
        best = (max if args.greater_is_better else min)(range(len(scores)), key=scores.__getitem__)
        if len(scores) - 1 - best >= self._evaluations:
            logger.info(f"No better score in {self._evaluations} evaluation(s), so training stops.")
            control.should_training_stop = True
