"""One vector a text: the mean of the encoder's last layer over all its tokens."""

import copy

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.configuration_hipool import HiPoolConfig
from ..modeling.chunking import cut_chunks
from ..modeling.encoders import position_limit, takes_token_types
from ..modeling.length_groups import group_by_length
from ..modeling.readouts import read_out
from ..modeling.tokenization import enclosing_token_ids
from .backends import encoder_of, reads_layers
from .features import Features, Featurizer, length_of, pad_batch

# Where an encoder states no limit, or one that makes a chunk costly.
_LONGEST_CHUNK = 512
_TOKENS_PER_CALL = 4096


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
            chunk_prefix_ids=prefix,
            chunk_suffix_ids=suffix,
        )
        self.featurizer = Featurizer(tokenizer, self._config)
        self._has_layers = reads_layers(model)
        self.width = self._encoder.config.hidden_size

    @torch.no_grad()
    def __call__(self, features: list[Features]) -> Tensor:
        """Float32 vectors [texts, width] on the CPU."""
        vectors = torch.empty(len(features), self.width)
        for texts in group_by_length([length_of(one) for one in features], 8 * _TOKENS_PER_CALL):
            inputs = pad_batch([features[text] for text in texts], 0)
            types = inputs.get("token_type_ids") if takes_token_types(self._encoder) else None
            chunks = cut_chunks(inputs["input_ids"], inputs["attention_mask"].bool(), types, self._config)
            lengths, owners = chunks.attention_mask.sum(dim=1), torch.repeat_interleave(chunks.counts)
            sums = torch.empty(len(lengths), self.width)
            for rows in group_by_length(lengths.tolist(), _TOKENS_PER_CALL):
                selected = chunks.select(rows, int(lengths[rows[0]]))
                selected = {name: tensor.to(self._encoder.device) for name, tensor in selected.items()}
                if self._has_layers:
                    tokens = self._encoder(**selected, return_dict=True).last_hidden_state.float()
                else:
                    tokens = self._encoder.get_input_embeddings()(selected["input_ids"]).float()
                sums[rows] = read_out(tokens, selected["attention_mask"].bool(), "sum").cpu()
            totals = torch.zeros(len(texts), self.width).index_add_(0, owners, sums)
            vectors[texts] = totals / torch.zeros(len(texts)).index_add_(0, owners, lengths.float())[:, None]
        return vectors
