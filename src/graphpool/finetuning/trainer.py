"""Sets up the stock Trainer for a run."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import (
    EvalPrediction,
    PreTrainedModel,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    get_scheduler,
)
from transformers.integrations import get_reporting_integration_callbacks
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK

from ..configuration.errors import GraphpoolError
from ..encoding.batching import padding_id
from ..evaluation.metrics import LOWER_IS_BETTER, compute_metrics, epoch_metric
from ..evaluation.ranking import ranking_metrics
from ..evaluation.thresholds import tune_thresholds
from ..runtime.messages import first_line
from ..runtime.processes import is_launched, uses_cpu
from ..settings.trainer_settings import TrainerSettings
from ..task import Task
from .callbacks import Patience, Progress
from .inputs import Inputs, LengthOrderedDataset
from .objective import Loss, two_rate_optimizer
from .weighing import WeighingTrainer, collate, with_row_weights

logger = logging.getLogger(__name__)

# transformers and torch refuse a bad training setting with any of these.
_REFUSALS = (ValueError, TypeError, KeyError, ImportError, RuntimeError)


def training_arguments(settings: TrainerSettings, task: Task, folder: Path) -> TrainingArguments:
    """Returns the arguments for a Trainer that saves its checkpoints in `folder`, or refuses the settings."""
    given = settings.training
    if given.get("eval_strategy") == "no":
        raise GraphpoolError("eval_strategy cannot be 'no': the best epoch is chosen by its validation score.")
    if given.get("label_smoothing_factor") and not task.problem_type.takes_label_smoothing:
        raise GraphpoolError("label_smoothing_factor is for single-label data. Leave it out.")
    metric = epoch_metric(settings, task)
    defaults = {
        "eval_strategy": "steps" if "eval_steps" in given else "epoch",
        "logging_strategy": "steps" if "logging_steps" in given else "epoch",
        "per_device_eval_batch_size": given.get("per_device_train_batch_size", 8),
        "greater_is_better": metric not in LOWER_IS_BETTER,
        "train_sampling_strategy": "sequential",
        "use_cpu": uses_cpu(),
        "ddp_backend": "gloo" if uses_cpu() and is_launched() else None,
        "ddp_find_unused_parameters": False,
        "dataloader_pin_memory": torch.cuda.is_available(),
        "disable_tqdm": False,
    }
    fixed = {
        "output_dir": str(folder),
        # The Checkpoints callback decides when to save, and what to keep.
        "save_strategy": "epoch",
        "save_total_limit": None,
        "metric_for_best_model": metric,
        "remove_unused_columns": False,
    }
    try:
        args = TrainingArguments(**(defaults | given | fixed))
    except (ValueError, TypeError, ImportError) as error:
        raise GraphpoolError(f"The training settings are not valid: {error}") from error

    if args.n_gpu > 1:
        # Trainer would use nn.DataParallel, which multiplies the batch and lifts HiPool's bound on memory.
        logger.warning(
            f"Training on one of the {args.n_gpu} GPUs. To use all, start it as: "
            f"accelerate launch --multi_gpu --num_processes {args.n_gpu} -m graphpool_cli train ..."
        )
        args._n_gpu = 1
    if args.mixed_precision == "bf16" and args.device.type == "cpu" and not cpu_has_bf16():
        logger.warning("This CPU has to emulate bf16, which can be many times slower than float32. Leave bf16 off.")
    return args


def cpu_has_bf16() -> bool:
    """Says whether the processor has instructions for bfloat16. An older torch cannot tell, and then it says yes."""
    if not hasattr(torch.cpu, "get_capabilities"):
        return True
    # The first two names are those of x86, and the last is that of Arm.
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def check_trainer_parts(args: TrainingArguments, model: PreTrainedModel) -> None:
    """Refuses the arguments that Trainer would fail on only once it starts, by building small copies of its parts."""
    part = "log_level"
    try:
        args.get_process_log_level()

        part = "report_to"
        for callback_class in get_reporting_integration_callbacks(args.report_to):
            callback_class()

        part = "the optimiser"
        optimizer_class, options = Trainer.get_optimizer_cls_and_kwargs(args, model)
        optimizer = optimizer_class([torch.nn.Parameter(torch.zeros(1, 1, device=args.device))], **options)

        part = "the learning rate's schedule"
        # The number of steps is not known yet, and a schedule may need more than those of its warm-up and decay.
        steps = 10**9
        get_scheduler(args.lr_scheduler_type, optimizer, args.get_warmup_steps(steps), steps, args.lr_scheduler_kwargs)
    except _REFUSALS as error:
        raise GraphpoolError(f"The training settings are not valid for {part}: {first_line(error)}") from error
    if args.gradient_checkpointing and not model.supports_gradient_checkpointing:
        raise GraphpoolError(f"{type(model).__name__} cannot use gradient_checkpointing. Leave it out.")


def build_trainer(
    settings: TrainerSettings,
    task: Task,
    args: TrainingArguments,
    model: PreTrainedModel,
    inputs: Inputs,
    model_init: Callable[[Any], PreTrainedModel] | None = None,
    head_learning_rate: Callable[[], float] | None = None,
) -> Trainer:
    """Returns a Trainer with the run's data, loss, metrics and optimiser.

    A search passes `model_init` and `head_learning_rate`, to change both from trial to trial.
    """
    problem_type = task.problem_type
    config = model.config
    scale = problem_type.target_scale(inputs.labels["train"])

    def score(evaluated: EvalPrediction) -> dict[str, float]:
        logits = torch.from_numpy(evaluated.predictions)
        references = evaluated.label_ids
        if problem_type.has_thresholds and settings.tune_thresholds:
            # An epoch is judged as it would be saved. At 0.5, epochs that rank rare labels well could all score 0.
            scores = problem_type.scores(logits).numpy()
            predictions = (scores >= tune_thresholds(scores, references)).astype(int)
        else:
            predictions = problem_type.decide(scale.restore(logits), config).numpy()
        of_decisions = compute_metrics(problem_type, len(task.labels), predictions, references)
        return of_decisions | ranking_metrics(problem_type, logits, references)

    callbacks: list[TrainerCallback] = [Progress()]
    if settings.patience is not None:
        callbacks.append(Patience(settings.patience))
    training_texts: Any = with_row_weights(inputs.features["train"], inputs.row_weights)
    if "train_sampling_strategy" not in settings.training:
        training_texts = LengthOrderedDataset(training_texts, inputs.lengths["train"])
        callbacks.append(training_texts)
    lengths = inputs.lengths["validation"]
    validation_texts = LengthOrderedDataset(inputs.features["validation"], lengths, lengths.argsort(kind="stable"))

    trainer_class = Trainer if inputs.row_weights is None else WeighingTrainer
    trainer = trainer_class(
        model=None if model_init else model,
        model_init=model_init,
        args=args,
        data_collator=partial(collate, pad_id=padding_id(model)),
        train_dataset=training_texts,
        eval_dataset=validation_texts,
        compute_loss_func=Loss(problem_type, inputs.class_weights, args.label_smoothing_factor, scale),
        compute_metrics=score,
        preprocess_logits_for_metrics=_only_logits,
        callbacks=callbacks,
    )
    trainer.optimizer_cls_and_kwargs = two_rate_optimizer(
        trainer, head_learning_rate or (lambda: settings.head_learning_rate)
    )
    # In a notebook, the default is another class than ProgressCallback.
    trainer.remove_callback(DEFAULT_PROGRESS_CALLBACK)
    trainer.remove_callback(PrinterCallback)
    return trainer


def _only_logits(outputs: Tensor | tuple[Tensor, ...], labels: Tensor) -> Tensor:
    """Returns the logits [batch, outputs] in float32, without any other output of the model."""
    logits = outputs[0] if isinstance(outputs, tuple) else outputs
    return logits.float()
