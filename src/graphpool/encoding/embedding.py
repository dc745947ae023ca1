"""The vectors of `embed`, for any kind of model."""

import copy

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.configuration_hipool import HiPoolConfig
from ..families import encoder_of
from ..modeling.encoders import position_limit
from ..modeling.length_groups import group_by_length
from ..modeling.mean_vectors import TOKENS_PER_CALL, mean_vectors
from ..modeling.tokenization import enclosing_token_ids
from .features import Features, Featurizer, length_of, pad_batch

# Where an encoder states no limit, or one that makes a chunk costly.
_LONGEST_CHUNK = 512


class Embedder:
    """Reads a text of any length in chunks that do not overlap, whatever the model itself would read."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self._encoder = encoder_of(model)
        prefix, suffix = enclosing_token_ids(tokenizer)
        length = getattr(
            model.config, "chunk_length", min(position_limit(self._encoder) or _LONGEST_CHUNK, _LONGEST_CHUNK)
        )
        self._config = HiPoolConfig(
            text_config=copy.copy(self._encoder.config),
            chunk_length=length,
            chunk_overlap=0,
            blend=getattr(model.config, "blend", None),
            chunk_prefix_ids=prefix,
            chunk_suffix_ids=suffix,
        )
        self.featurizer = Featurizer(tokenizer, self._config)
        self.width = self._encoder.config.hidden_size

    @torch.no_grad()
    def __call__(self, features: list[Features]) -> Tensor:
        """Float32 vectors [texts, width] on the CPU."""
        vectors = torch.empty(len(features), self.width)
        for texts in group_by_length([length_of(one) for one in features], 8 * TOKENS_PER_CALL):
            inputs = {
                name: one.to(self._encoder.device)
                for name, one in pad_batch([features[text] for text in texts], 0).items()
            }
            ids, mask, types = inputs["input_ids"], inputs["attention_mask"].bool(), inputs.get("token_type_ids")
            vectors[texts] = mean_vectors(self._encoder, self._config, ids, mask, types).cpu()
        return vectors
