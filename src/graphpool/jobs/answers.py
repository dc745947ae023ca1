"""What `predict` says of each text, beyond the label."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from transformers import PreTrainedConfig

from ..configuration.errors import GraphpoolError
from ..evaluation.review import confidences, least_confidence
from ..runtime.messages import option, require_counts
from ..task import Task, decide, to_records


@dataclass
class Answering:
    """The options of one call of `predict`."""

    config: PreTrainedConfig
    training: dict[str, Any]
    fast: bool
    top_k: int | None
    evidence: int | None
    min_accuracy: float | None

    def __post_init__(self) -> None:
        counts = {"top_k": self.top_k, "evidence": self.evidence}
        require_counts(**{name: count for name, count in counts.items() if count is not None})
        self._task, self._least = Task.of(self.config), None
        if self.fast and self.evidence:
            raise GraphpoolError(
                f"{option('evidence')} runs the encoder on every text. Leave {option('fast', True)} out."
            )
        for name in ("top_k", "min_accuracy"):
            if getattr(self, name) is not None and not self._task.labels:
                raise GraphpoolError(f"A regression model has no labels. Leave {option(name)} out.")
        if self.min_accuracy is not None:
            if not 0 < self.min_accuracy <= 1:
                raise GraphpoolError(f"Give the accuracy as a share, as in {option('min_accuracy', 0.95)}.")
            if not (curves := self.training.get("held_out")):
                raise GraphpoolError(
                    f"{option('min_accuracy')} needs the held-out scores that `train` stores, and this model has none. "
                    "Train it again."
                )
            self._least = least_confidence((self.fast and curves.get("fast")) or curves["full"], self.min_accuracy)

    def records(self, rows: Tensor) -> Iterator[dict[str, Any]]:
        """rows are logits [texts, labels], with `fast_logits`' further column on the fast path."""
        logits, further = rows[:, : self.config.num_labels], dict[str, list[Any]]()
        if self.fast:
            further["path"] = ["fast" if is_sure else "full" for is_sure in rows[:, -1].tolist()]
        if self._least is not None:
            sure = confidences(logits, decide(logits, self.config), self._task.problem_type)
            further["review"] = (sure < self._least).tolist()
        for index, record in enumerate(to_records(logits, self.config)):
            if self.top_k:
                record["scores"] = dict(heapq.nlargest(self.top_k, record["scores"].items(), key=lambda one: one[1]))
            yield record | {key: values[index] for key, values in further.items()}
