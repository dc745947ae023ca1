"""The job that gives a model's raw outputs. `predict`, `predict_proba` and `evaluate` all start from these."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.texts import Example
from ..encoding.batching import check_finite, compute_logits, map_batches
from ..encoding.fast_path import cheap_logits, check_fast_path
from ..encoding.features import Features, Featurizer
from ..encoding.few_chunks import read_in_stages
from ..encoding.text_vectors import compute_outputs, embedding_means
from ..novelty.measure import INPUT_EMBEDDINGS, LAST_LAYER, Novelty
from .blocks import block_characters, compute_all_blocks
from .job import Block, Job

# The fast path encodes about a third of the texts, so its blocks may be this many times larger.
_FAST_PATH_SPEEDUP = 3


class ModelOutputs(NamedTuple):
    """What a model gives for a block of texts, on the CPU."""

    logits: Tensor  # [texts, labels]
    is_fast: Tensor | None = None  # [texts], on the fast path: true where the encoder did not read the whole text
    novelty: Tensor | None = None  # [texts], where it was asked for


class LogitsJob(Job[ModelOutputs]):
    """Computes the logits of each text.

    Args:
        model: The trained model.
        runner: Returns the model on its back end. The fast path calls it only if some text needs the encoder.
        tokenizer: The model's tokenizer.
        fast: Answer from a blend's cheap terms where they are sure.
        novelty: The model's measures of novelty, if the job is to compute that too.
    """

    description = "Predicting"

    def __init__(
        self,
        model: PreTrainedModel,
        runner: Callable[[], PreTrainedModel],
        tokenizer: PreTrainedTokenizerBase,
        fast: bool,
        novelty: Novelty | None = None,
    ) -> None:
        self._model = model
        self._runner = functools.cache(runner)
        self._fast = fast
        self._novelty = novelty or {}
        self.featurizer = Featurizer(tokenizer, model.config)
        self.block_characters = block_characters(model)
        if fast:
            check_fast_path(model)
            self.block_characters *= _FAST_PATH_SPEEDUP
        else:
            # Converting the model takes a while, which the progress bar should not count.
            self._runner()

    def compute(self, block: Block) -> ModelOutputs:
        if not self._fast:
            return self._run_model(block.features)
        logits, is_sure = cheap_logits(self._model, block.features)
        # A text that the encoder does not read whole has its novelty measured on its input embeddings.
        novelty = self._embedding_novelty(block.features)
        unsure = (~is_sure).nonzero().flatten().tolist()
        if not unsure:
            return ModelOutputs(logits, is_sure, novelty)

        run = self._run_in_stages if "few_chunks" in self._model.config.fast_path else self._run_model
        later = run([block.features[row] for row in unsure])
        logits[unsure] = later.logits
        if later.is_fast is not None:
            is_sure[unsure] = later.is_fast
        if novelty is not None and later.novelty is not None:
            novelty[unsure] = torch.where(is_sure[unsure], novelty[unsure], later.novelty)
        return ModelOutputs(logits, is_sure, novelty)

    def _run_in_stages(self, features: list[Features]) -> ModelOutputs:
        """Returns the answers of the whole model, from only a few chunks of each document where those are sure."""
        logits = torch.empty(len(features), self._model.config.num_labels)
        vectors = torch.empty(len(features), self._model.config.text_config.hidden_size)
        is_early = torch.empty(len(features), dtype=torch.bool)
        for rows, staged in map_batches(read_in_stages, self._runner().eval(), features):
            logits[rows] = staged.outputs.logits.float().cpu()
            vectors[rows] = staged.outputs.vectors.float().cpu()
            is_early[rows] = staged.is_early.cpu()
        check_finite(logits)
        measure = self._novelty.get(LAST_LAYER)
        return ModelOutputs(logits, is_early, None if measure is None else measure.novelty(vectors))

    def _run_model(self, features: list[Features]) -> ModelOutputs:
        """Returns the answers of the whole model."""
        if LAST_LAYER not in self._novelty:
            return ModelOutputs(compute_logits(self._runner(), features), novelty=self._embedding_novelty(features))
        outputs = compute_outputs(self._runner(), features)
        return ModelOutputs(outputs.logits, novelty=self._novelty[LAST_LAYER].novelty(outputs.vectors))

    def _embedding_novelty(self, features: list[Features]) -> Tensor | None:
        if INPUT_EMBEDDINGS not in self._novelty:
            return None
        return self._novelty[INPUT_EMBEDDINGS].novelty(embedding_means(self._model, features))

    def all_logits(self, examples: Iterable[Example], total: int) -> Tensor:
        """Runs the job, and returns the logits [texts, labels] of all the examples, of which there are `total`."""
        logits = [torch.empty(0, self._model.config.num_labels)]
        logits.extend(outputs.logits for outputs in compute_all_blocks(self, examples, total))
        return torch.cat(logits)
