"""Decides which answers of a job a person should review, from what the model's held-out texts support."""

import logging
import numbers
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..configuration.errors import GraphpoolError
from ..data.texts import Example
from ..encoding.fingerprint import answers_checksum, weights_state
from ..evaluation.review import Cut, accuracy_cut, has_output, lower_bound, recall_cut
from ..migrations import promises_of, was_trained_further_without_checksum
from ..novelty.measure import Novelty
from ..readers.table import listing
from ..runtime.messages import option
from ..runtime.processes import is_main_process
from ..task import Task, decide

logger = logging.getLogger(__name__)

# About 5% of ordinary texts are more novel than this. It is also the limit that `min_accuracy` implies.
USUAL_NOVELTY = 0.95
# The data has moved if clearly more than this share of a job's texts pass that, and at least so many of them.
_MOVED_SHARE = 0.15
_FEWEST_NOVEL = 10
_STANDARD_ERRORS_OF_MOVE = 2.0
_MOST_REMEMBERED_NOTICES = 10_000
_CALIBRATE = "Call `calibrate` with labelled texts that it was not trained on"


@dataclass(frozen=True)
class ReviewOptions:
    """The options of `Predictor.predict` that set `review`."""

    min_accuracy: float | None = None
    min_recall: Mapping[str, float] | None = None
    max_novelty: float | None = None

    def given(self) -> list[str]:
        """Returns the names of the options that were given."""
        return [name for name, value in vars(self).items() if value is not None and value != {}]

    def check(self, task: Task) -> None:
        """Refuses values that make no sense, or that do not suit a model with this task."""
        for name in ("min_accuracy", "min_recall"):
            if name in self.given() and not task.labels:
                raise GraphpoolError(f"A regression model has no labels. Leave {option(name)} out.")
        if self.min_accuracy is not None and not _is_share(self.min_accuracy):
            raise GraphpoolError(f"Give the accuracy as a share, as in {option('min_accuracy', 0.95)}.")
        if self.max_novelty is not None and not _is_share(self.max_novelty):
            raise GraphpoolError(f"Give the novelty as a share, as in {option('max_novelty', 0.95)}.")
        if self.min_recall is None or not task.labels:
            return
        if not isinstance(self.min_recall, Mapping) or not all(map(_is_share, self.min_recall.values())):
            example = option("min_recall", {task.labels[-1]: 0.95})
            raise GraphpoolError(f"Give a label and its recall as a share, as in {example}.")
        for label in self.recalls():
            if label not in task.labels:
                raise GraphpoolError(
                    f"{option('min_recall')} names {label!r}, which is not a label of this model. "
                    f"Choose from {listing(task.labels)}."
                )

    def recalls(self) -> dict[str, float]:
        """Returns the wanted recall of each label, by its name. A label that is a number has its digits as its name."""
        return {str(label): float(recall) for label, recall in (self.min_recall or {}).items()}


def _is_share(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) <= 1


class Promise(ABC):
    """A promise about the answers that are not reviewed, with the cut that keeps it."""

    def __init__(self, config: PreTrainedConfig, cut: Cut) -> None:
        self._config = config
        self._problem_type = Task.of(config).problem_type
        self.cut = cut

    def needs_review(self, logits: Tensor) -> NDArray[np.bool_]:
        """Returns whether [texts] each answer must be reviewed. All must, where no cut keeps the promise."""
        if self.cut.value is None:
            return np.ones(len(logits), bool)
        return self._is_doubtful(logits, decide(logits, self._config), self.cut.value)

    @abstractmethod
    def _is_doubtful(self, logits: Tensor, decisions: Tensor, cut: float) -> NDArray[np.bool_]:
        """Returns whether [texts] each row of logits [texts, outputs] is on the doubtful side of the cut."""


class AccuracyPromise(Promise):
    """The answers that are not reviewed reach an accuracy."""

    def _is_doubtful(self, logits: Tensor, decisions: Tensor, cut: float) -> NDArray[np.bool_]:
        return self._problem_type.confidences(logits, decisions) < cut


class RecallPromise(Promise):
    """A share of the texts that have a label either get it or are reviewed."""

    def __init__(self, config: PreTrainedConfig, cut: Cut, output: int) -> None:
        super().__init__(config, cut)
        self._output = output

    def _is_doubtful(self, logits: Tensor, decisions: Tensor, cut: float) -> NDArray[np.bool_]:
        scores = self._problem_type.scores(logits.double())[:, self._output].numpy()
        return ~has_output(decisions.numpy(), self._output) & (scores >= cut)


@dataclass
class ReviewRules:
    """All that marks the answers of one job for review."""

    promises: list[Promise]
    novelty: Novelty  # empty for a model without prototypes
    max_novelty: float
    held_out_texts: int

    def needs_review(self, logits: Tensor, novelty: Tensor | None, is_empty: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Returns whether [texts] to review each answer, from logits [texts, outputs] and two values for each text."""
        marks = is_empty.copy()
        if novelty is not None:
            marks |= novelty.numpy() > self.max_novelty
        for promise in self.promises:
            marks |= promise.needs_review(logits)
        return marks

    def watch_for_moved_data(self, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Yields all the records of a job, and then warns if far too many of them were novel."""
        measured = 0
        novel = 0
        for record in records:
            if "novelty" in record:
                measured += 1
                novel += record["novelty"] > USUAL_NOVELTY
            yield record
        warn_if_data_moved(novel, measured, self.held_out_texts)

    def unreachable(self) -> list[str]:
        """Returns the notice of each promise that no cut keeps."""
        return [promise.cut.notice for promise in self.promises if promise.cut.value is None]


def warn_if_data_moved(novel: int, measured: int, held_out_texts: int) -> None:
    """Warns if far too many of the measured texts were novel, which is to say that they passed `USUAL_NOVELTY`."""
    if novel < _FEWEST_NOVEL or not is_main_process():
        return
    # With few held-out texts, the share of ordinary texts that pass may well be higher than 5%.
    highest_usual = 1 - lower_bound(USUAL_NOVELTY, held_out_texts, _STANDARD_ERRORS_OF_MOVE)
    if lower_bound(novel / measured, measured, _STANDARD_ERRORS_OF_MOVE) > max(_MOVED_SHARE, highest_usual):
        logger.warning(
            f"The data has moved: {novel:,} of {measured:,} texts ({novel / measured:.0%}) are unlike the training "
            f"texts, where about 5% is usual. The promise may not hold, also for the rows that are not marked. "
            "Label some of these texts, and calibrate or train on them."
        )


def is_empty_text(example: Example) -> bool:
    """Says whether a text, or one of a pair, has nothing but spaces, punctuation and invisible characters."""
    texts = [example.text] if example.pair is None else [example.text, example.pair]
    return any(all(unicodedata.category(character)[0] in "ZPC" for character in text) for text in texts)


@dataclass
class Reviewer:
    """Makes the rules of review for one predictor's jobs. It remembers what it has already checked and said."""

    novelty: Novelty = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)
    _checksum: tuple[object, str] = (None, "")  # with the state of the weights that it was computed from

    def checksum(self, model: PreTrainedModel) -> str:
        """Returns the model's `answers_checksum`, which is computed again only if the model has changed."""
        state = weights_state(model)
        if self._checksum[0] != state:
            self._checksum = (state, answers_checksum(model))
        return self._checksum[1]

    def was_trained_further(self, model: PreTrainedModel, training: dict[str, Any]) -> bool:
        """Says whether the model's weights are known not to be those that its record describes."""
        stored = promises_of(training).get("checksum")
        if stored is None:
            return was_trained_further_without_checksum(model)
        return stored != self.checksum(model)

    def rules(
        self, model: PreTrainedModel, training: dict[str, Any], options: ReviewOptions, fast: bool
    ) -> ReviewRules | None:
        """Returns the rules that the options ask for, or None if they ask for none. Refuses what has no support."""
        task = Task.of(model.config)
        options.check(task)
        if not options.given():
            return None
        stored = promises_of(training)
        self._check_support(model, training, options)

        promises: list[Promise] = []
        paths = stored["paths"]
        support = paths["fast"] if fast and "fast" in paths else paths.get("full")
        if options.min_accuracy is not None:
            cut = accuracy_cut(support["accuracy"], options.min_accuracy, stored["texts"], stored["standard_errors"])
            promises.append(AccuracyPromise(model.config, cut))
        for label, recall in options.recalls().items():
            cut = recall_cut(support["recall"][label], label, recall, stored["standard_errors"])
            promises.append(RecallPromise(model.config, cut, task.labels.index(label)))
        for promise in promises:
            self._say_once(promise.cut.level, promise.cut.notice)

        max_novelty = options.max_novelty
        if max_novelty is None:
            max_novelty = 1.0 if options.min_accuracy is None else USUAL_NOVELTY
        return ReviewRules(promises, self.novelty if stored["has_novelty"] else {}, max_novelty, stored["texts"])

    def _check_support(self, model: PreTrainedModel, training: dict[str, Any], options: ReviewOptions) -> None:
        """Refuses an option for which the model has no held-out results, or only those of other weights."""
        stored = promises_of(training)
        asked = option(options.given()[0])
        if not stored:
            raise GraphpoolError(
                f"{asked} needs the held-out scores that `train` stores, and this model has none. "
                f"{_CALIBRATE}, or train it again."
            )
        if self.was_trained_further(model, training):
            raise GraphpoolError(
                f"{asked} rests on held-out scores of other weights: this model was trained further, or its "
                f"thresholds were changed. {_CALIBRATE}."
            )
        if (options.min_accuracy is not None or options.recalls()) and not stored["paths"]:
            raise GraphpoolError(
                f"{asked} rests on labelled texts that were held out, and this model was trained on too few to have "
                f"any. {_CALIBRATE}, or train it on more."
            )
        if options.recalls() and "recall" not in stored["paths"]["full"]:
            raise GraphpoolError(f"{option('min_recall')} needs scores that this model does not store. {_CALIBRATE}.")
        if stored["has_novelty"] and self.novelty:
            return
        lacking = "This model has no prototypes"
        fix = _CALIBRATE
        if stored["has_novelty"]:
            lacking = "This model's prototypes were not loaded"
            fix = "Load it with Predictor.from_pretrained, from a folder that has its novelty.safetensors"
        if options.max_novelty is not None and options.max_novelty < 1:
            raise GraphpoolError(f"{lacking}, and {option('max_novelty')} needs them. {fix}.")
        if stored["has_novelty"]:
            self._say_once(logging.WARNING, f"{lacking}, so texts that fit no label are not marked for review. {fix}.")

    def _say_once(self, level: int, message: str) -> None:
        if message not in self._said:
            # A server's clients may ask for ever new values.
            if len(self._said) >= _MOST_REMEMBERED_NOTICES:
                self._said.clear()
            self._said.add(message)
            logger.log(level, message)
