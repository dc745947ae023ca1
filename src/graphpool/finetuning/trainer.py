"""Setting up the stock Trainer for a run."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, PrinterCallback, Trainer, TrainingArguments
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK

from ..configuration.errors import GraphpoolError
from ..encoding.batching import padding_id
from ..encoding.features import pad_batch
from ..evaluation.metrics import LOWER_IS_BETTER, compute_metrics, selection_metric
from ..evaluation.thresholds import tune_thresholds
from ..runtime.processes import is_launched, uses_cpu
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, SINGLE_LABEL, Task, decide
from .callbacks import Patience, Progress
from .inputs import Inputs, LengthOrderedDataset
from .objective import Loss, two_rate_optimizer

logger = logging.getLogger(__name__)


def training_arguments(settings: Settings, task: Task, folder: Path) -> TrainingArguments:
    given = settings.training
    if given.get("eval_strategy") == "no":
        raise GraphpoolError("eval_strategy cannot be 'no': the best epoch is chosen by its validation score.")
    if given.get("label_smoothing_factor") and task.problem_type is not SINGLE_LABEL:
        raise GraphpoolError("label_smoothing_factor is for single-label data. Leave it out.")
    metric = selection_metric(settings, task)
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
    # The Checkpoints callback decides when to save and what to keep.
    fixed: dict[str, Any] = {"output_dir": str(folder), "save_strategy": "epoch", "save_total_limit": None}
    fixed |= {"metric_for_best_model": metric, "remove_unused_columns": False}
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
    if not hasattr(torch.cpu, "get_capabilities"):
        # An older torch cannot tell.
        return True
    # The names on x86, and then on Arm.
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def build_trainer(
    settings: Settings,
    task: Task,
    args: TrainingArguments,
    model: PreTrainedModel,
    inputs: Inputs,
    model_init: Callable[[Any], PreTrainedModel] | None = None,
    head_learning_rate: Callable[[], float] | None = None,
) -> Trainer:
    """A search passes `model_init` and `head_learning_rate`, to change both from trial to trial."""
    features, labels, lengths = inputs.features["train"], inputs.labels["train"], inputs.lengths["validation"]
    weights = None
    if settings.class_weights == "balanced":
        weights = task.problem_type.balanced_weights(labels, len(task.labels))
    config, scale = model.config, task.problem_type.target_scale(labels)

    def score(evaluated: Any) -> dict[str, float]:
        logits, references = torch.from_numpy(evaluated.predictions), evaluated.label_ids
        if task.problem_type is MULTI_LABEL and settings.tune_thresholds:
            # Judge an epoch as it would be saved. At 0.5, epochs that rank rare labels well could all score 0.
            scores = logits.sigmoid().numpy()
            predictions = (scores >= tune_thresholds(scores, references)).astype(int)
        else:
            predictions = decide(scale.restore(logits), config).numpy()
        return compute_metrics(task.problem_type, len(task.labels), predictions, references)

    callbacks = [Progress(), *([Patience(settings.patience)] if settings.patience else [])]
    ordered = (
        None
        if "train_sampling_strategy" in settings.training
        else LengthOrderedDataset(features, inputs.lengths["train"])
    )
    trainer = Trainer(
        model=None if model_init else model,
        model_init=model_init,
        args=args,
        data_collator=partial(pad_batch, pad_id=padding_id(model)),
        train_dataset=ordered or features,
        eval_dataset=LengthOrderedDataset(inputs.features["validation"], lengths, lengths.argsort(kind="stable")),
        compute_loss_func=Loss(task.problem_type, weights, args.label_smoothing_factor, scale),
        compute_metrics=score,
        preprocess_logits_for_metrics=lambda logits, _: (logits[0] if isinstance(logits, tuple) else logits).float(),
        callbacks=[*callbacks, *([ordered] if ordered else [])],
    )
    trainer.optimizer_cls_and_kwargs = two_rate_optimizer(
        trainer, head_learning_rate or (lambda: settings.head_learning_rate)
    )
    # In a notebook, that is another class than ProgressCallback.
    trainer.remove_callback(DEFAULT_PROGRESS_CALLBACK)
    trainer.remove_callback(PrinterCallback)
    return trainer
