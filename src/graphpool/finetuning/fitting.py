"""One training run, from checked data to the model of its best epoch."""

import logging
import tempfile
import time
from pathlib import Path

from transformers import AutoModelForSequenceClassification

from ..assembly.lora import merge_lora
from ..assembly.new_model import build_model_and_tokenizer
from ..assembly.runs import Fit
from ..data.labelled_data import LabelledData
from ..encoding.batching import compute_logits
from ..evaluation.scoring import evaluate_logits
from ..evaluation.thresholds import tune_thresholds
from ..modeling.encoders import unmapped
from ..runtime.processes import is_main_process, on_main
from ..runtime.storage import read_json
from ..settings.run_settings import Settings
from ..task import MULTI_LABEL, REGRESSION
from .checkpoints import Checkpoints, checkpoint_path, last_whole_checkpoint
from .inputs import prepare_inputs
from .trainer import build_trainer, training_arguments

logger = logging.getLogger(__name__)


def fit_with_trainer(
    data: LabelledData, settings: Settings, folder: Path, cache: Path, resumable: bool = True
) -> Fit | None:
    """Train, or continue from the checkpoints in `folder`. Of several processes, only the main one gets the result."""
    args = training_arguments(settings, data.task, folder.resolve())
    model, tokenizer = build_model_and_tokenizer(settings, data)
    seal = on_main(lambda: last_whole_checkpoint(folder))
    inputs = prepare_inputs(data, settings, model, tokenizer, cache, args)

    started = time.perf_counter()
    if seal:
        logger.info(f"Resuming after step {seal['step']:,}.")
    if not (seal and seal["finished"]):
        given = settings.training
        keep = max(given.get("save_total_limit") or 2, 1)
        checkpoints = Checkpoints(folder, settings.checkpoint_seconds, given.get("save_steps"), keep)
        trainer = build_trainer(settings, data.task, args, model, inputs)
        trainer.add_callback(checkpoints)
        with checkpoints.guarding(resumable):
            trainer.train(resume_from_checkpoint=seal and str(checkpoint_path(folder, seal["step"])))
        seal = checkpoints.last_seal
        del trainer
    adapted = model if settings.lora else None
    del model
    if not is_main_process():
        return None
    training_seconds = time.perf_counter() - started + inputs.seconds["train"] + inputs.seconds["validation"]

    assert seal is not None
    best = checkpoint_path(folder, seal["best_step"])
    with tempfile.TemporaryDirectory() as merged:
        if adapted is not None:
            merge_lora(adapted, best / "model.safetensors").save_pretrained(merged)
        # It now runs in float32, which flash attention cannot.
        attention = None if "flash" in (settings.attn_implementation or "") else settings.attn_implementation
        source = best if adapted is None else merged
        model = AutoModelForSequenceClassification.from_pretrained(
            source, attn_implementation=attention, **unmapped(source)
        )
    if data.task.problem_type is REGRESSION:
        REGRESSION.target_scale(inputs.labels["train"]).fold_into(model)
    model.to(args.device).name_or_path = model.config.name_or_path = ""
    logits, seconds = {}, {}
    for split in data.evaluation_splits:
        started = time.perf_counter()
        logits[split] = compute_logits(model, inputs.features[split])
        seconds[split] = time.perf_counter() - started + inputs.seconds[split]
    if data.task.problem_type is MULTI_LABEL and settings.tune_thresholds:
        scores = logits["validation"].sigmoid().numpy()
        model.config.label_thresholds = tune_thresholds(scores, data.references("validation"))
    evaluations = {split: evaluate_logits(logits[split], model.config, data, split) for split in logits}
    best_epoch = read_json(best / "trainer_state.json")["epoch"]
    return Fit(
        model, tokenizer, best_epoch, evaluations, {"full": evaluations["validation"]}, training_seconds, seconds
    )
