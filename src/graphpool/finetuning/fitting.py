"""Runs Trainer once, from checked data to the model of its best epoch."""

import logging
import tempfile
import time
from functools import partial
from pathlib import Path

from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from ..assembly.lora import merge_lora
from ..assembly.runs import Fit
from ..configuration.configuration_graphpool import FORMAT_VERSION
from ..data.labelled_data import LabelledData
from ..encoding.text_vectors import compute_outputs
from ..evaluation.scoring import Evaluation, evaluate_logits
from ..evaluation.thresholds import tune_thresholds
from ..families import family_of
from ..modeling.encoders import unmapped
from ..runtime.processes import is_main_process, on_main
from ..runtime.storage import read_json, temporary_write_failed
from ..settings.trainer_settings import TrainerSettings
from ..task import Task
from ..task.target_scale import TargetScale
from .checkpoints import Checkpoints, Seal, checkpoint_path, last_whole_checkpoint
from .inputs import Inputs
from .novelty import trained_novelty
from .preparation import PreparedRun, prepare_inputs, prepare_run
from .trainer import build_trainer

logger = logging.getLogger(__name__)

_CHECKPOINTS_TO_KEEP = 2


def fit_with_trainer(
    data: LabelledData, settings: TrainerSettings, folder: Path, cache: Path, resumable: bool = True
) -> Fit | None:
    """Trains a model, or continues from the checkpoints in `folder`. Only the main process gets the result."""
    run = prepare_run(data, settings, folder.resolve())
    seal = on_main(lambda: last_whole_checkpoint(folder))
    inputs = prepare_inputs(run, data, cache)

    started = time.perf_counter()
    if seal is not None:
        logger.info(f"Resuming after step {seal['step']:,}.")
    if seal is None or not seal["finished"]:
        seal = _train(run, inputs, settings, data.task, folder, seal, resumable)
    if not is_main_process():
        return None
    training_seconds = time.perf_counter() - started + inputs.seconds["train"] + inputs.seconds["validation"]

    tokenizer = run.tokenizer
    device = run.args.device
    adapted = run.model if settings.lora else None
    # This frees the last epoch's weights before those of the best one are loaded.
    del run
    best = checkpoint_path(folder, seal["best_step"])
    model = _load_model(best, settings) if adapted is None else _load_merged_model(best, adapted, settings)
    scale = data.task.problem_type.target_scale(inputs.labels["train"])
    if scale != TargetScale():
        scale.fold_into(model)
    model.to(device)
    if family_of(model.config).has_graph:
        model.config.format_version = FORMAT_VERSION
        if not settings.freeze_encoder:
            model.config.has_tuned_encoder = True

    evaluations, prediction_seconds, validation_vectors = _evaluate(model, inputs, data, settings)
    return Fit(
        model,
        tokenizer,
        best_epoch=read_json(best / "trainer_state.json")["epoch"],
        evaluations=evaluations,
        held_out={"full": evaluations["validation"]},
        training_seconds=training_seconds,
        prediction_seconds=prediction_seconds,
        fit_novelty=partial(trained_novelty, model, data, inputs, validation_vectors, settings.seed),
    )


def _train(
    run: PreparedRun,
    inputs: Inputs,
    settings: TrainerSettings,
    task: Task,
    folder: Path,
    resumed: Seal | None,
    resumable: bool,
) -> Seal:
    """Trains to the end, from any checkpoint that is resumed, and returns the seal of the last checkpoint."""
    keep = max(settings.training.get("save_total_limit") or _CHECKPOINTS_TO_KEEP, 1)
    checkpoints = Checkpoints(folder, settings.checkpoint_seconds, settings.training.get("save_steps"), keep)
    trainer = build_trainer(settings, task, run.args, run.model, inputs)
    trainer.add_callback(checkpoints)
    start = None if resumed is None else str(checkpoint_path(folder, resumed["step"]))
    with checkpoints.guarding(resumable):
        trainer.train(resume_from_checkpoint=start)
    assert checkpoints.last_seal is not None
    return checkpoints.last_seal


def _load_model(checkpoint: Path, settings: TrainerSettings) -> PreTrainedModel:
    attention = settings.attn_implementation
    if attention is not None and "flash" in attention:
        # The model now runs in float32, which flash attention cannot.
        attention = None
    model = AutoModelForSequenceClassification.from_pretrained(
        checkpoint, attn_implementation=attention, **unmapped(checkpoint)
    )
    # The checkpoint's local path must not be saved with the model.
    model.name_or_path = ""
    model.config.name_or_path = ""
    return model


def _load_merged_model(checkpoint: Path, adapted: PreTrainedModel, settings: TrainerSettings) -> PreTrainedModel:
    """Returns an ordinary model in which the adapters of a checkpoint of `adapted` are merged into the encoder."""
    with tempfile.TemporaryDirectory() as merged:
        model = merge_lora(adapted, checkpoint / "model.safetensors")
        try:
            model.save_pretrained(merged)
        except SafetensorError as error:
            raise temporary_write_failed(error) from error
        return _load_model(Path(merged), settings)


def _evaluate(
    model: PreTrainedModel, inputs: Inputs, data: LabelledData, settings: TrainerSettings
) -> tuple[dict[str, Evaluation], dict[str, float], Tensor]:
    """Gives the model any thresholds, and returns three things.

    They are each evaluation split's answers, the seconds that those took, and the validation vectors [texts, dim].
    """
    outputs = {}
    seconds = {}
    for split in data.evaluation_splits:
        started = time.perf_counter()
        outputs[split] = compute_outputs(model, inputs.features[split])
        seconds[split] = time.perf_counter() - started + inputs.seconds[split]
    problem_type = data.task.problem_type
    if problem_type.has_thresholds and settings.tune_thresholds:
        scores = problem_type.scores(outputs["validation"].logits).numpy()
        model.config.label_thresholds = tune_thresholds(scores, data.references("validation"))
    evaluations = {split: evaluate_logits(outputs[split].logits, model.config, data, split) for split in outputs}
    return evaluations, seconds, outputs["validation"].vectors
