"""Whether tuning the encoder gained anything, on rows that it did not see."""

import logging
import math
from typing import Any, NamedTuple

from transformers import PreTrainedConfig

from ..blending.out_of_fold import OutOfFold, Result
from ..task import Task

logger = logging.getLogger(__name__)

# The loss decides, as it varies far less by chance than the score does. It has to fall by this share.
_LEAST_GAIN = 0.005
# But a score that moves by more than this outweighs that share, for better or worse.
_CLEAR_CHANGE = 0.01
# Fewer rows than these cannot show a gain of a few points, which tuning on so few usually brings. They can show harm,
# which is a loss that rises by more than this share.
_FEWEST_ROWS_TO_TELL = 50
_CLEAR_HARM = 0.1


class Verdict(NamedTuple):
    """The results of the frozen and the tuned blend on the same rows."""

    rows: int
    metric: str
    frozen: Result
    tuned: Result

    @property
    def keeps_tuned(self) -> bool:
        if self.rows < _FEWEST_ROWS_TO_TELL:
            return self.tuned.loss < (1 + _CLEAR_HARM) * self.frozen.loss
        change = self.tuned.score - self.frozen.score
        if change < -_CLEAR_CHANGE:
            return False
        least_gain = 0 if change > _CLEAR_CHANGE else _LEAST_GAIN
        return self.tuned.loss < (1 - least_gain) * self.frozen.loss

    def as_record(self) -> dict[str, Any]:
        """Returns the fields that training.json holds."""
        return {
            "kept": self.keeps_tuned,
            "texts": self.rows,
            "metric": self.metric,
            "frozen": _as_record(self.frozen),
            "tuned": _as_record(self.tuned),
        }


def judge(frozen: OutOfFold, tuned: OutOfFold, config: PreTrainedConfig) -> Verdict:
    """Compares two blends that answer the same rows, and says which is kept."""
    metric = Task.of(config).problem_type.main_metric
    verdict = Verdict(len(tuned.whole().logits), metric, frozen.result(config), tuned.result(config))

    outcome = "Keeping the tuned encoder"
    if not verdict.keeps_tuned:
        outcome = "Keeping the frozen encoder, as tuning gained nothing"
    elif verdict.rows < _FEWEST_ROWS_TO_TELL:
        outcome += ", as it did no clear harm. So few rows cannot show a gain"
    logger.info(
        f"{outcome}. On {verdict.rows:,} rows that it did not see, tuning took the {verdict.metric} from "
        f"{verdict.frozen.score:.3f} to {verdict.tuned.score:.3f}, and the loss from {verdict.frozen.loss:.3f} to "
        f"{verdict.tuned.loss:.3f}."
    )
    return verdict


def _as_record(result: Result) -> dict[str, float | None]:
    # A correlation is undefined for constant predictions, and JSON has no such number.
    return {name: value if math.isfinite(value) else None for name, value in result._asdict().items()}
