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

# A chunk has this length where an encoder states no limit, or one that would make a chunk costly.
_LONGEST_CHUNK = 512


class Embedder:
    """Reads a text of any length in chunks that do not overlap, whatever the model itself would read."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self._encoder = encoder_of(model)
        prefix, suffix = enclosing_token_ids(tokenizer)
        longest = min(position_limit(self._encoder) or _LONGEST_CHUNK, _LONGEST_CHUNK)
        self._config = HiPoolConfig(
            text_config=copy.copy(self._encoder.config),
            chunk_length=getattr(model.config, "chunk_length", longest),
            chunk_overlap=0,
            blend=getattr(model.config, "blend", None),
            chunk_prefix_ids=prefix,
            chunk_suffix_ids=suffix,
        )
        self.featurizer = Featurizer(tokenizer, self._config)
        self.width = self._encoder.config.hidden_size

    @torch.no_grad()
    def __call__(self, features: list[Features]) -> Tensor:
        """Returns the texts' vectors [texts, width], in float32 and on the CPU."""
        vectors = torch.empty(len(features), self.width)
        for rows in group_by_length([length_of(text) for text in features], 8 * TOKENS_PER_CALL):
            batch = pad_batch([features[row] for row in rows], pad_id=0)
            inputs = {name: tensor.to(self._encoder.device) for name, tensor in batch.items()}
            mask = inputs["attention_mask"].bool()
            means = mean_vectors(self._encoder, self._config, inputs["input_ids"], mask, inputs.get("token_type_ids"))
            vectors[rows] = means.cpu()
        return vectors
