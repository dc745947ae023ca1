"""How much tuning some texts get, and which rows each round of it leaves out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedModel

from ..blending.folds import Folds
from ..settings.tuned_settings import TunedSettings

# A set with fewer rows or fewer tokens than these gets several rounds, which between them leave out every row.
_FEW_ROWS = 500
_FEW_TOKENS = 50_000
_MOST_ROUNDS = 3
# A larger set gets one round, which leaves out folds until it has this many rows to weigh the terms on.
_LEAST_HELD_ROWS = 200
_MOST_HELD_SHARE = 0.4

# A CPU tunes the upper two thirds of the layers on up to so many tokens, and beyond that the upper third.
_MOST_TOKENS_FOR_MORE_LAYERS = 200_000
_LEARNING_RATE = 1e-4
_LEARNING_RATE_OF_ALL_LAYERS = 5e-5

_BATCH_TEXTS = 16
# A batch of documents has fewer texts, so that an epoch has steps enough.
_BATCH_DOCUMENTS = 8
_WANTED_STEPS = 80
_MOST_EPOCHS = 8


class _Means(NamedTuple):
    """What a kind of device can afford."""

    least_epochs: int
    most_chunks: int  # of one document, in one step
    most_tokens: int  # that one round reads in all


_CPU = _Means(least_epochs=2, most_chunks=4, most_tokens=4_000_000)
_ACCELERATOR = _Means(least_epochs=4, most_chunks=32, most_tokens=200_000_000)


class Round(NamedTuple):
    """One tuning of the encoder, which starts from its pretrained weights."""

    learnt: NDArray[np.bool_]  # [rows]: the rows whose labels it sees
    folds: Folds  # it scores only rows that the round did not see


class Plan(NamedTuple):
    """The plan follows from the data, the settings and the kind of device, and never from the clock."""

    rounds: list[Round]
    layers: int
    learning_rate: float
    batch_size: int
    most_chunks: int
    least_epochs: int
    tokens_per_text: float  # that a step reads, on average
    most_tokens: int
    given_epochs: float | None

    @property
    def learnt_rows(self) -> list[NDArray[np.bool_]]:
        """The rows [rows] of each tuning. After several rounds, a last one learns from every row."""
        learnt = [one.learnt for one in self.rounds]
        if len(learnt) > 1:
            learnt.append(np.ones_like(learnt[0]))
        return learnt

    def steps(self, examples: int) -> int:
        """Returns the steps of a round that has so many examples."""
        steps_per_epoch = math.ceil(examples / self.batch_size)
        if self.given_epochs is not None:
            return math.ceil(self.given_epochs * steps_per_epoch)
        epochs = min(max(math.ceil(_WANTED_STEPS / steps_per_epoch), self.least_epochs), _MOST_EPOCHS)
        return min(epochs * steps_per_epoch, math.ceil(self.most_tokens / self.tokens_per_text / self.batch_size))


def make_plan(folds: Folds, lengths: NDArray[np.int64], model: PreTrainedModel, settings: TunedSettings) -> Plan:
    """Returns the plan for a model's training texts, which have these folds and lengths [rows] in tokens."""
    config = model.config
    is_on_cpu = model.device.type == "cpu"
    means = _CPU if is_on_cpu else _ACCELERATOR
    tokens = int(lengths.sum())
    depth = config.text_config.num_hidden_layers

    layers = depth
    if is_on_cpu:
        layers = math.ceil(depth * (2 if tokens <= _MOST_TOKENS_FOR_MORE_LAYERS else 1) / 3)
    layers = min(settings.tuned_layers or layers, depth)
    usual_rate = _LEARNING_RATE_OF_ALL_LAYERS if layers == depth else _LEARNING_RATE

    batch_size = _BATCH_TEXTS
    if settings.family.reads_in_chunks:
        batch_size = _BATCH_DOCUMENTS
        lengths = lengths.clip(max=means.most_chunks * config.chunk_length)
    is_small = len(lengths) < _FEW_ROWS or tokens < _FEW_TOKENS
    return Plan(
        choose_rounds(folds, is_small),
        layers,
        learning_rate=settings.training.get("learning_rate", usual_rate),
        batch_size=batch_size,
        most_chunks=means.most_chunks,
        least_epochs=means.least_epochs,
        tokens_per_text=max(float(lengths.mean()), 1),
        most_tokens=means.most_tokens,
        given_epochs=settings.training.get("num_train_epochs"),
    )


def choose_rounds(folds: Folds, is_small: bool) -> list[Round]:
    """Returns rounds that each leave out some of the blend's own folds, so groups and the order in time still hold."""
    numbers = list(range(folds.scored_folds))
    if is_small and not folds.follows_time:
        parts = np.array_split(numbers, min(_MOST_ROUNDS, len(numbers)))
        return [_leaving_out(folds, part.tolist()) for part in parts]

    # With times, the last folds are the latest.
    chosen = _leaving_out(folds, numbers[-1:])
    for count in range(2, len(numbers) + 1):
        wider = _leaving_out(folds, numbers[-count:])
        # Folds differ in size by a row or so.
        holds_too_many = len(wider.folds.scored) > _MOST_HELD_SHARE * len(folds.fold) + count
        if len(chosen.folds.scored) >= _LEAST_HELD_ROWS or holds_too_many or not wider.learnt.any():
            break
        chosen = wider
    return [chosen]


def _leaving_out(folds: Folds, numbers: list[int]) -> Round:
    held = folds.only(numbers)
    return Round(np.logical_and.reduce([learnt for learnt, _ in held.splits()]), held)
