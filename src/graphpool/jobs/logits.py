"""The job that gives a model's raw outputs. `predict`, `predict_proba` and `evaluate` all start from these."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.texts import Example
from ..encoding.batching import compute_logits
from ..encoding.fast_path import answer_fast, check_fast_path
from ..encoding.features import Featurizer
from .blocks import block_characters, compute_all_blocks
from .job import Block, Job

# The fast path encodes about a third of the texts, so its blocks may be this many times larger.
_FAST_PATH_SPEEDUP = 3


class ModelOutputs(NamedTuple):
    """What a model gives for a block of texts, on the CPU."""

    logits: Tensor  # [texts, labels]
    is_fast: Tensor | None = None  # [texts], on the fast path: true where the encoder did not run


class LogitsJob(Job[ModelOutputs]):
    """Computes the logits of each text.

    Args:
        model: The trained model.
        runner: Returns the model on its back end. The fast path calls it only if some text needs the encoder.
        tokenizer: The model's tokenizer.
        fast: Answer from a blend's cheap terms where they are sure.
    """

    description = "Predicting"

    def __init__(
        self,
        model: PreTrainedModel,
        runner: Callable[[], PreTrainedModel],
        tokenizer: PreTrainedTokenizerBase,
        fast: bool,
    ) -> None:
        self._model = model
        self._runner = runner
        self._fast = fast
        self.featurizer = Featurizer(tokenizer, model.config)
        self.block_characters = block_characters(model)
        if fast:
            check_fast_path(model)
            self.block_characters *= _FAST_PATH_SPEEDUP
        else:
            # Converting the model takes a while, which the progress bar should not count.
            self._converted = runner()

    def compute(self, block: Block) -> ModelOutputs:
        if not self._fast:
            return ModelOutputs(compute_logits(self._converted, block.features))
        answers = answer_fast(self._model, self._runner, block.features)
        return ModelOutputs(answers.logits, answers.is_fast)

    def all_logits(self, examples: Iterable[Example], total: int) -> Tensor:
        """Runs the job, and returns the logits [texts, labels] of all the examples, of which there are `total`."""
        logits = [torch.empty(0, self._model.config.num_labels)]
        logits.extend(outputs.logits for outputs in compute_all_blocks(self, examples, total))
        return torch.cat(logits)
