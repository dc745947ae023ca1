"""How sure the cheap terms must be for their answer to stand."""

import math
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig

from ..encoding.fast_path import margins
from ..evaluation.metrics import compute_metric
from ..task import Task, decide

_MOST_LOSS, _CANDIDATES = 0.005, 50


def choose_fast_threshold(
    cheap: Tensor, full: Tensor, references: NDArray[Any], config: PreTrainedConfig
) -> dict[str, Any]:
    """Lower the least margin until the score falls too far. Both logits [texts, labels] are out of fold."""
    metric, sureness = Task.of(config).problem_type.main_metric, margins(cheap, config)

    def score(least: float) -> float:
        logits = torch.where(sureness[:, None] >= least, cheap, full)
        return compute_metric(metric, decide(logits, config).numpy(), references)

    best, chosen = score(math.inf), {"least_margin": None, "share": 0.0, "loss": 0.0}
    for least in (
        sureness.quantile(torch.linspace(0, 1, _CANDIDATES + 1), interpolation="lower").unique().flip(0).tolist()
    ):
        if not (loss := best - score(least)) <= _MOST_LOSS:
            break
        chosen = {"least_margin": least, "share": float((sureness >= least).float().mean()), "loss": loss}
    return chosen
