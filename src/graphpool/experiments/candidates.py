"""Chooses the models that a comparison trains, and runs each of them."""

import logging
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from numpy.typing import NDArray

from ..assembly.earlier_model import encoder_config, encoder_tokenizer
from ..assembly.location import Location
from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..evaluation.metrics import compute_metric
from ..families import PLAIN
from ..finetuning.objective import NonFiniteLossError
from ..methods import fit, method_of
from ..publishing.output_folder import OutputFolder
from ..runtime.storage import read_record, write_record
from ..settings.blend_settings import BlendSettings
from ..settings.names import graph_model_options
from ..settings.recipe_files import load_recipe
from ..settings.request import Request, resolve_settings
from ..settings.run_settings import Settings
from ..settings.tuned_settings import TunedSettings
from .tfidf import fit_tfidf

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """An outcome is what one trained candidate predicted, and how long it took."""

    predictions: dict[str, NDArray[Any]]  # by split
    training_seconds: float
    prediction_seconds: float  # for the test split
    without_graph: NDArray[Any] | None = None  # a blend's test predictions once its graph is left out


class RunRecord(TypedDict):
    """A comparison keeps this of each run, so that it can resume."""

    validation: float  # the score
    predictions: list[Any]  # for the test split
    training_seconds: float
    prediction_seconds: float
    without_graph: NotRequired[list[Any]]


@dataclass(frozen=True)
class Candidate:
    """A candidate is one row of a comparison. This kind is a model on an encoder."""

    name: str
    settings: Settings

    def tuned(self, steps: float) -> dict[str, float]:
        """Returns the setting that matters most, at so many steps above its first value, if any needs tuning."""
        return method_of(self.settings).tuned_values(self.settings, steps)

    def train(self, data: LabelledData, steps: float, seed: int, folder: Path, output: OutputFolder) -> Outcome:
        """Trains in `folder` with the tuned setting at so many steps, and predicts the validation and test splits."""
        settings = self.settings.changed(seed=seed, **self.tuned(steps))
        result = fit(data, settings, folder, output.cache, not output.is_scratch)
        assert result is not None
        predictions = {split: evaluation.predictions for split, evaluation in result.evaluations.items()}
        without_graph = None
        if result.without is not None and settings.use_layers:
            without_graph = result.without("graph", "test").predictions
        return Outcome(predictions, result.training_seconds, result.prediction_seconds["test"], without_graph)


class TfidfCandidate(Candidate):
    """This candidate is a linear SVM on TF-IDF. Of the settings, it follows those for class weights and thresholds."""

    def tuned(self, steps: float) -> dict[str, float]:
        return {"C": 10.0**steps}

    def train(self, data: LabelledData, steps: float, seed: int, folder: Path, output: OutputFolder) -> Outcome:
        return Outcome(*fit_tfidf(data, self.settings.changed(seed=seed), self.tuned(steps)["C"]))


def next_steps(tried: dict[float, float]) -> float:
    """Returns the number of steps to try next, given the score of each so far. Higher is better, and -inf diverged.

    It goes on past a best value at the edge, as the recipe's rate can be far from what suits a baseline.
    """
    if not tried:
        return 0
    best = max(tried, key=tried.__getitem__)
    if tried[best] == -math.inf:
        return min(tried) - 1
    below = [steps for steps in tried if steps < best]
    above = [steps for steps in tried if steps > best]
    if not above:
        return best + 1
    if not below:
        return best - 1
    better_neighbour = max(max(below), min(above), key=tried.__getitem__)
    return (best + better_neighbour) / 2


def choose_candidates(settings: Settings, fine_tuned: bool = False) -> list[Candidate]:
    """Returns the graph model, and then what a user would try instead, on the same encoder and settings."""
    if not settings.family.has_graph:
        raise GraphpoolError(f"compare trains {settings.model} as a baseline. Pass {graph_model_options()}.")
    PLAIN.check_encoder(encoder_config(Location.of_encoder(settings)))
    method = method_of(settings)
    candidates = [Candidate(method.model_title(settings), settings), TfidfCandidate("TF-IDF + SVM", settings)]

    baseline = method.baseline_settings(settings)
    plain = baseline.model_copy(update={"model": PLAIN.name, "graph": {}})
    fine_tuned_name = "Fine-tuned encoder"
    if baseline.family.reads_in_chunks:
        limit = encoder_tokenizer(Location.of_encoder(baseline)).model_max_length
        fine_tuned_name += f", first {limit:,} tokens"
        candidates += _document_baselines(baseline, plain, limit)
    else:
        candidates.append(Candidate("Plain head, frozen encoder" if plain.freeze_encoder else "Plain head", plain))

    if fine_tuned and plain.freeze_encoder:
        candidates.append(Candidate(fine_tuned_name, _fine_tuning_settings(plain)))
    elif fine_tuned:
        logger.info("The plain head fine-tunes the encoder already, so no baseline is added.")
    return candidates


def best_candidates(settings: Settings) -> list[Candidate]:
    """Returns the recipe `best` on the same encoder and data, unless that is what the settings already are."""
    if isinstance(settings, TunedSettings):
        logger.info("The model is that of the recipe best already, so no row is added.")
        return []
    values = settings.as_values()
    left_out = {"method", "freeze_encoder", "use_layers", *BlendSettings.settings_for_trainer(values)}
    shared = {name: value for name, value in values.items() if name not in left_out}
    tuned = resolve_settings(Request("best", shared), settings.model)
    return [Candidate(method_of(tuned).model_title(tuned), tuned)]


def _document_baselines(chunked: Settings, plain: Settings, limit: int) -> list[Candidate]:
    """Returns a model that truncates texts at the encoder's limit, and one that reads them whole without a graph."""
    chunk_fields = {key: value for key, value in chunked.graph.items() if "chunk" in key or key == "token_budget"}
    mean = chunked.model_copy(update={"graph": chunk_fields | {"hierarchy": "none", "readout": "mean"}})
    if chunked.freeze_encoder:
        # The stock head would run the frozen encoder in every epoch, and could not use the recipe's pooling.
        first_chunk = mean.changed(chunk_length=limit, chunk_overlap=0, max_chunks=1)
        truncation = Candidate(f"Linear head, first {limit:,} tokens, frozen encoder", first_chunk)
    else:
        truncation = Candidate(f"Plain head, first {limit:,} tokens", plain)
    return [truncation, Candidate("Mean of chunks", mean)]


def _fine_tuning_settings(frozen: Settings) -> Settings:
    """Returns the user's settings, with the plain recipe in place of those that suit a frozen encoder."""
    from_recipe = load_recipe(PLAIN.name).keys() - {"model", "encoder"}
    replaced = from_recipe | {"freeze_encoder", "backend"}
    kept = {key: value for key, value in frozen.as_values().items() if key not in replaced}
    return resolve_settings(Request(values=kept), PLAIN.name)


def run_candidate(
    candidate: Candidate, steps: float, seed: int, data: LabelledData, metric: str, output: OutputFolder, folder: Path
) -> RunRecord | None:
    """Returns the record of one run, or None if it diverged. The result is kept beside `folder`, and used again."""
    path = folder.with_suffix(".json")
    stored = read_record(path)
    if stored:
        return cast(RunRecord | None, stored["run"])

    values = [f"{key}={value:.3g}" for key, value in candidate.tuned(steps).items()]
    described = " and ".join([*values, f"seed {seed}"])
    logger.info(f"Training {candidate.name} with {described}.")
    record = None
    try:
        record = _run_record(candidate.train(data, steps, seed, folder, output), data, metric)
    except NonFiniteLossError:
        logger.warning(f"{candidate.name} diverged with {described}.")
    write_record(path, {"run": record})
    shutil.rmtree(folder, ignore_errors=True)
    return record


def _run_record(outcome: Outcome, data: LabelledData, metric: str) -> RunRecord:
    score = compute_metric(metric, outcome.predictions["validation"], data.references("validation"))
    record = RunRecord(
        # A correlation is undefined for constant predictions.
        validation=0.0 if math.isnan(score) else score,
        predictions=outcome.predictions["test"].tolist(),
        training_seconds=outcome.training_seconds,
        prediction_seconds=outcome.prediction_seconds,
    )
    if outcome.without_graph is not None:
        record["without_graph"] = outcome.without_graph.tolist()
    return record
