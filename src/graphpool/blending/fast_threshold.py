"""How sure the cheap terms must be for their answer to stand."""

import logging
import math
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..encoding.fast_path import classifier_checksum, margins, sure_rows
from ..evaluation.metrics import compute_metric
from ..evaluation.scoring import Evaluation
from ..runtime.messages import option
from ..task import Task, decide

logger = logging.getLogger(__name__)

# The fast path may lose this much of the main metric, out of fold.
_MOST_LOSS = 0.005
_CANDIDATES = 50


def add_fast_path(model: PreTrainedModel, cheap_logits: Tensor, full: Evaluation) -> Evaluation:
    """Stores the fast path's threshold in the model's config, and returns that path's out-of-fold answers."""
    chosen = choose_fast_threshold(cheap_logits, full.logits, full.references, model.config)
    model.config.fast_path = chosen | {"classifier": classifier_checksum(model)}
    logger.info(f"With {option('fast', True)}, predicting skips the encoder for about {chosen['share']:.0%} of texts.")
    logits = torch.where(sure_rows(cheap_logits, model.config)[:, None], cheap_logits, full.logits)
    return replace(full, logits=logits, predictions=decide(logits, model.config).numpy())


def choose_fast_threshold(
    cheap: Tensor, full: Tensor, references: NDArray[Any], config: PreTrainedConfig
) -> dict[str, Any]:
    """Lowers the least margin until the score falls too far. Both logits [texts, labels] are out of fold."""
    metric = Task.of(config).problem_type.main_metric
    cheap_margins = margins(cheap, config)

    def score(least_margin: float) -> float:
        logits = torch.where(cheap_margins[:, None] >= least_margin, cheap, full)
        return compute_metric(metric, decide(logits, config).numpy(), references)

    full_score = score(math.inf)
    candidates = cheap_margins.quantile(torch.linspace(0, 1, _CANDIDATES + 1), interpolation="lower").unique()
    chosen: dict[str, Any] = {"least_margin": None, "share": 0.0, "loss": 0.0}
    for least_margin in reversed(candidates.tolist()):
        loss = full_score - score(least_margin)
        if math.isnan(loss) or loss > _MOST_LOSS:
            break
        share = float((cheap_margins >= least_margin).float().mean())
        chosen = {"least_margin": least_margin, "share": share, "loss": loss}
    return chosen
