"""Runs the layers that are being tuned on some texts, and gives the nodes that a graph reads."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedConfig, PreTrainedModel

from ..encoding.backends import NARROWEST_TO_ROUND
from ..encoding.batching import padding_id
from ..encoding.features import Features, length_of, pad_batch
from ..encoding.node_packing import packing_for
from ..families import family_of
from ..modeling.chunking import count_chunks
from ..modeling.length_groups import group_by_length
from ..runtime.processes import has_quick_bf16

# One pass keeps the activations of at most about so many tokens.
_TOKENS_PER_PASS_ON_CPU = 3072
_TOKENS_PER_PASS = 16_384
_LAST_LAYER = -1
# On a CPU in bfloat16, the gradients of fused attention are slower than plain ones for texts of up to so many tokens.
_LONGEST_FOR_PLAIN_ATTENTION = 64


class NodeReader:
    """Reads texts with gradients, in passes of bounded size.

    Args:
        model: The model whose encoder runs.
        most_chunks: Of a document with more chunks, each step reads a random choice of so many.
    """

    def __init__(self, model: PreTrainedModel, most_chunks: int) -> None:
        self._model = model
        self._most_chunks = most_chunks
        self._packing = packing_for(model.config, layers=[], node_layers=[])
        is_wide = model.config.text_config.hidden_size >= NARROWEST_TO_ROUND
        self._uses_bf16 = is_wide and has_quick_bf16(model.device)

    def shortened(self, features: Features, random: np.random.Generator) -> Features:
        """Returns the tokens of a text that one step reads."""
        config = self._model.config
        if not family_of(config).reads_in_chunks:
            return features
        return sample_chunks(features, config, self._most_chunks, random)

    def passes(self, texts: Sequence[Features]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """Yields positions in `texts`, their nodes [batch, n, dim], and the nodes' sizes [batch, n] in tokens."""
        model = self._model
        budget = _TOKENS_PER_PASS_ON_CPU if model.device.type == "cpu" else _TOKENS_PER_PASS
        # A model that reads chunks packs those itself, so only the size of a pass matters to it.
        padding = 1.0 if family_of(model.config).reads_in_chunks else 0.3
        for positions in group_by_length([max(length_of(text), 1) for text in texts], budget, padding=padding):
            batch = [texts[position] for position in positions]
            inputs = {name: rows.to(model.device) for name, rows in pad_batch(batch, padding_id(model)).items()}
            # An older torch would cache the weights that the lower layers' pass casts, which carry no gradient.
            precision = torch.autocast(model.device.type, torch.bfloat16, enabled=self._uses_bf16, cache_enabled=False)
            with precision, self._attention_for(inputs["input_ids"].shape[1]):
                nodes, mask = model.base_model.read_layers([_LAST_LAYER], **inputs)
            sizes = [self._packing.node_sizes(length_of(text), mask.shape[1]) for text in batch]
            yield positions, nodes.float(), torch.stack(sizes).to(model.device) * mask

    def _attention_for(self, length: int) -> AbstractContextManager[object]:
        """Returns the context in which texts of this length get their quickest attention."""
        if self._uses_bf16 and self._model.device.type == "cpu" and length <= _LONGEST_FOR_PLAIN_ATTENTION:
            return sdpa_kernel(SDPBackend.MATH)
        return nullcontext()


def sample_chunks(features: Features, config: PreTrainedConfig, most: int, random: np.random.Generator) -> Features:
    """Returns a document's features with at most so many of its chunks, which keep their order."""
    start = len(config.chunk_prefix_ids or ())
    length = length_of(features)
    end = length - len(config.chunk_suffix_ids or ())
    count = int(count_chunks(torch.tensor(end - start), config))
    chosen = np.sort(random.choice(count, most, replace=False)) if count > most else range(count)

    is_kept = torch.ones(length, dtype=torch.bool)
    is_kept[start:end] = False
    for chunk in chosen:
        first = start + chunk * config.chunk_stride
        is_kept[first : first + config.chunk_capacity] = True
    return {name: values[is_kept] for name, values in features.items()}
