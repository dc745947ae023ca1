"""One vector a text: the mean of the encoder's last layer over all its tokens."""

import copy

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.configuration_hipool import HiPoolConfig
from .chunking import cut_chunks
from .encoders import takes_token_types
from .length_groups import group_by_length, ungroup
from .readouts import read_out

TOKENS_PER_CALL = 4096


def mean_vectors(
    encoder: PreTrainedModel, config: HiPoolConfig, input_ids: Tensor, mask: Tensor, token_type_ids: Tensor | None
) -> Tensor:
    """[batch, length] tensors -> float32 [batch, dim]. The chunks are `config`'s, but all are read and none overlap."""
    config = copy.copy(config)
    config.chunk_overlap, config.max_chunks = 0, None
    chunks = cut_chunks(input_ids, mask, token_type_ids if takes_token_types(encoder) else None, config)
    lengths = chunks.attention_mask.sum(dim=1).clamp(min=1)
    groups, sums = group_by_length(lengths.tolist(), TOKENS_PER_CALL), []
    for rows in groups:
        inputs = chunks.select(rows, int(lengths[rows[0]]))
        if config.blend_shape and not config.blend_shape.layers:
            tokens = encoder.get_input_embeddings()(inputs["input_ids"])
        else:
            tokens = encoder(**inputs, return_dict=True).last_hidden_state
        sums.append(read_out(tokens.float(), inputs["attention_mask"].bool(), "sum"))
    totals = torch.cat([ungroup(torch.cat(sums), groups), lengths[:, None]], dim=1)
    totals = totals.new_zeros(len(mask), totals.shape[1]).index_add(0, torch.repeat_interleave(chunks.counts), totals)
    return totals[:, :-1] / totals[:, -1:]
