"""How sure each early stage of the fast path must be for its answer to stand."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..encoding.fast_path import classifier_checksum, margins
from ..evaluation.metrics import compute_metric
from ..evaluation.scoring import Evaluation
from ..runtime.messages import option
from ..task import Task, decide

logger = logging.getLogger(__name__)

# The fast path is to lose at most half a point on new texts. Out of fold it may lose only this much, as a threshold
# that is chosen at the limit is partly luck.
_MOST_LOSS = 0.003
# Right and wrong changes of the answer may cancel by chance, so the changes themselves are bounded too. This is how
# far from perfect the fast path's answers may score, with the full model's answers taken as the truth.
_MOST_CHANGE_OF_LABELS = 0.015
# A number that moves by noise loses just that much of its correlation.
_MOST_CHANGE_OF_NUMBERS = 0.005
# The cheap terms get each of these shares of both bounds in turn, and the few chunks get the rest.
_SHARES_FOR_CHEAP_TERMS = (1.0, 0.5, 0.0)
_CANDIDATES = 40


class FewChunks(NamedTuple):
    """What happens to some documents when the encoder reads only a few chunks of each."""

    chunks: int
    shifts: Tensor  # [texts, outputs]: what that adds to the logits
    tokens_read: Tensor  # [texts]
    tokens: Tensor  # [texts]: all that the encoder would read


class FastPath(NamedTuple):
    """One choice of thresholds, with what it gives out of fold."""

    fields: dict[str, Any]  # of the config's `fast_path`
    logits: Tensor  # [texts, outputs]
    work: float  # the share of the encoder's work that is left


def add_fast_path(
    model: PreTrainedModel, cheap_logits: Tensor, full: Evaluation, few_chunks: Sequence[FewChunks]
) -> Evaluation:
    """Stores the fast path's thresholds in the model's config, and returns that path's out-of-fold answers."""
    chosen = choose_fast_path(cheap_logits, full.logits, full.references, model.config, few_chunks)
    model.config.fast_path = chosen.fields | {"classifier": classifier_checksum(model)}
    message = (
        f"With {option('fast', True)}, predicting skips the encoder for about {chosen.fields['share']:.0%} of texts"
    )
    if "few_chunks" in chosen.fields:
        stage = chosen.fields["few_chunks"]
        message += f", and reads only {stage['count']} chunk(s) of another {stage['share']:.0%}"
    logger.info(f"{message}.")
    return replace(full, logits=chosen.logits, predictions=decide(chosen.logits, model.config).numpy())


def choose_fast_path(
    cheap: Tensor,
    full: Tensor,
    references: NDArray[Any],
    config: PreTrainedConfig,
    few_chunks: Sequence[FewChunks] = (),
) -> FastPath:
    """Returns the thresholds that leave the encoder the least work. Both logits [texts, outputs] are out of fold."""
    bounds = _Bounds(full, references, config)
    tokens = few_chunks[0].tokens if few_chunks else torch.ones(len(full))
    paths = []
    for share in _SHARES_FOR_CHEAP_TERMS if few_chunks else _SHARES_FOR_CHEAP_TERMS[:1]:
        first = bounds.widest_exit(full, cheap, torch.ones(len(full), dtype=torch.bool), share)
        fields = {"least_margin": first.least_margin, "share": first.share, "loss": bounds.loss(first.logits)}
        work = tokens * ~first.is_taken
        paths.append(FastPath(fields, first.logits, float(work.sum() / tokens.sum())))
        for few in few_chunks:
            second = bounds.widest_exit(first.logits, full + few.shifts, few.tokens_read < work, share=1.0)
            stage = {"count": few.chunks, "least_margin": second.least_margin, "share": second.share}
            staged = fields | {"few_chunks": stage, "loss": bounds.loss(second.logits)}
            staged_work = torch.where(second.is_taken, few.tokens_read, work)
            paths.append(FastPath(staged, second.logits, float(staged_work.sum() / tokens.sum())))
    return min(paths, key=lambda path: path.work)


class _Exit(NamedTuple):
    """The texts that one stage answers."""

    least_margin: float | None  # None where it answers none
    is_taken: Tensor  # [texts]
    logits: Tensor  # [texts, outputs]: of all the texts, once it has

    @property
    def share(self) -> float:
        return float(self.is_taken.float().mean())


class _Bounds:
    """Says how far other logits may stray from the full model's [texts, outputs]."""

    def __init__(self, full: Tensor, references: NDArray[Any], config: PreTrainedConfig) -> None:
        problem_type = Task.of(config).problem_type
        self._config = config
        self._metric = problem_type.main_metric
        self._references = references
        self._most_change = _MOST_CHANGE_OF_LABELS if problem_type.has_labels else _MOST_CHANGE_OF_NUMBERS
        self._full_answers = decide(full, config).numpy()
        self._full_score = self._score(full, references)
        self._full_agreement = self._score(full, self._full_answers)

    def loss(self, logits: Tensor) -> float:
        """Returns how much lower logits [texts, outputs] score than the full model's."""
        return self._full_score - self._score(logits, self._references)

    def widest_exit(self, logits: Tensor, early: Tensor, is_open: Tensor, share: float) -> _Exit:
        """Lowers the least margin at which `early` replaces `logits`, until a share of the bounds is used up.

        Both are [texts, outputs], and only the texts that is_open [texts] marks can be replaced.
        """
        chosen = _Exit(None, torch.zeros_like(is_open), logits)
        if not share or not is_open.any():
            return chosen
        early_margins = margins(early, self._config)
        candidates = early_margins[is_open].quantile(torch.linspace(0, 1, _CANDIDATES + 1), interpolation="lower")
        for least_margin in reversed(candidates.unique().tolist()):
            is_taken = is_open & (early_margins >= least_margin)
            mixed = torch.where(is_taken[:, None], early, logits)
            change = self._full_agreement - self._score(mixed, self._full_answers)
            # A score that is undefined fails both comparisons.
            if not (change <= share * self._most_change and self.loss(mixed) <= share * _MOST_LOSS):
                break
            chosen = _Exit(least_margin, is_taken, mixed)
        return chosen

    def _score(self, logits: Tensor, references: NDArray[Any]) -> float:
        return compute_metric(self._metric, decide(logits, self._config).numpy(), references)
