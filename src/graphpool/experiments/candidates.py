"""The models that `graphpool compare` trains, and one run of each."""

import logging
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from ..assembly.earlier_model import encoder_config
from ..assembly.new_model import CLASSIFIERS
from ..assembly.pretrained import explaining_load_errors
from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..evaluation.metrics import compute_metric
from ..finetuning.objective import NonFiniteLossError
from ..methods import fit
from ..modeling.tokenization import load_tokenizer
from ..publishing.output_folder import OutputFolder
from ..runtime.messages import option
from ..runtime.storage import read_record, write_record
from ..settings.recipe_files import load_recipe
from ..settings.request import Request, resolve_settings
from ..settings.run_settings import Settings
from .tfidf import fit_tfidf

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    name: str
    settings: Settings
    has_encoder: bool = True

    def tuned(self, steps: float) -> dict[str, float]:
        """The setting that matters most, at so many steps above the recipe's value. A blend tunes itself."""
        if not self.has_encoder:
            return {"C": 10.0**steps}
        if self.settings.method == "blend":
            return {}
        if self.settings.freeze_encoder:
            return {"head_learning_rate": self.settings.head_learning_rate * 10.0**steps}
        rate = self.settings.training.get("learning_rate", TrainingArguments.learning_rate)
        return {"learning_rate": rate * 3.0**steps}


def next_steps(tried: dict[float, float]) -> float:
    """Where to try next, given the score of each number of steps so far. Higher is better, and -inf diverged.

    It goes on past a best value at the edge, as the recipe's rate can be far from what suits a baseline.
    """
    if not tried:
        return 0
    best = max(tried, key=tried.__getitem__)
    if tried[best] == -math.inf:
        return min(tried) - 1
    below, above = [steps for steps in tried if steps < best], [steps for steps in tried if steps > best]
    if not (below and above):
        return best - 1 if above else best + 1
    return (best + max(max(below), min(above), key=tried.__getitem__)) / 2


def choose_candidates(settings: Settings, fine_tuned: bool = False) -> list[Candidate]:
    """The graph model first, then what a user would try instead, on the same encoder and settings."""
    if settings.model == "plain":
        raise GraphpoolError(
            f"compare trains plain as a baseline. Pass {option('model', 'hipool')} or {option('model', 'vispool')}."
        )
    candidates = [Candidate(CLASSIFIERS[settings.model].family, settings), Candidate("TF-IDF + SVM", settings, False)]
    if settings.method == "blend":
        name = f"{candidates[0].name} blend" if settings.use_layers else "Fast recipe"
        candidates[0] = Candidate(name, settings)
        # The baselines take gradient steps, so they follow the model's own recipe.
        own = ("method", "freeze_encoder", "use_layers", *["backend"] * (settings.model == "vispool"))
        shared = {key: value for key, value in settings.as_recipe().items() if key not in own}
        settings = resolve_settings(Request(values=shared), settings.model)
    plain, first_tokens = settings.model_copy(update={"model": "plain", "graph": {}}), ""
    if settings.model == "vispool":
        candidates.append(Candidate("Plain head" + ", frozen encoder" * settings.freeze_encoder, plain))
    else:
        with explaining_load_errors(settings.encoder):
            limit = load_tokenizer(settings.encoder, encoder_config(settings.encoder)).model_max_length
        first_tokens = f", first {limit:,} tokens"
        candidates += _document_baselines(settings, plain, limit)
    if fine_tuned and settings.freeze_encoder:
        candidates.append(Candidate(f"Fine-tuned encoder{first_tokens}", _fine_tuning(plain)))
    elif fine_tuned:
        logger.info("The plain head fine-tunes the encoder already, so no baseline is added.")
    return candidates


def _document_baselines(hipool: Settings, plain: Settings, limit: int) -> list[Candidate]:
    """Truncation at the encoder's limit, and the whole text without a graph."""
    chunks = {key: value for key, value in hipool.graph.items() if "chunk" in key or key == "token_budget"}
    mean = hipool.model_copy(update={"graph": chunks | {"hierarchy": "none", "readout": "mean"}})
    truncation = Candidate(f"Plain head, first {limit:,} tokens", plain)
    if hipool.freeze_encoder:
        # The stock head would run the frozen encoder in every epoch, and could not use the recipe's pooling.
        first_chunk = mean.changed(chunk_length=limit, chunk_overlap=0, max_chunks=1)
        truncation = Candidate(f"Linear head, first {limit:,} tokens, frozen encoder", first_chunk)
    return [truncation, Candidate("Mean of chunks", mean)]


def _fine_tuning(frozen: Settings) -> Settings:
    """The recipe `plain` in place of what suits a frozen encoder, with the user's other settings."""
    recipe = load_recipe("plain").keys() - {"model", "encoder"}
    kept = {
        key: value for key, value in frozen.as_recipe().items() if key not in {*recipe, "freeze_encoder", "backend"}
    }
    return resolve_settings(Request(values=kept), "plain")


def run_candidate(
    candidate: Candidate, steps: float, seed: int, data: LabelledData, metric: str, output: OutputFolder, folder: Path
) -> dict[str, Any] | None:
    """The run's validation score, test predictions and times, kept beside `folder`. None when it diverged."""
    path = folder.with_suffix(".json")
    if record := read_record(path):
        return record["run"]
    tuned = candidate.tuned(steps)
    described = " and ".join([*(f"{key}={value:.3g}" for key, value in tuned.items()), f"seed {seed}"])
    logger.info(f"Training {candidate.name} with {described}.")
    settings = candidate.settings.changed(seed=seed, **(tuned if candidate.has_encoder else {}))
    run, extra = None, {}
    try:
        if candidate.has_encoder:
            result = fit(data, settings, folder, output.cache, not output.is_scratch)
            assert result is not None
            predictions = {split: evaluation.predictions for split, evaluation in result.evaluations.items()}
            training_seconds, prediction_seconds = result.training_seconds, result.prediction_seconds["test"]
            if result.without and settings.use_layers:
                extra = {"without_graph": result.without("graph", "test").predictions.tolist()}
        else:
            predictions, training_seconds, prediction_seconds = fit_tfidf(data, settings, tuned["C"])
        score = compute_metric(metric, predictions["validation"], data.references("validation"))
        run = {
            "validation": 0.0 if math.isnan(score) else score,
            "predictions": predictions["test"].tolist(),
            "training_seconds": training_seconds,
            "prediction_seconds": prediction_seconds,
            **extra,
        }
    except NonFiniteLossError:
        logger.warning(f"{candidate.name} diverged with {described}.")
    write_record(path, {"run": run})
    shutil.rmtree(folder, ignore_errors=True)
    return run
