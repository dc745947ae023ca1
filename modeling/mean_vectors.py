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
    """Returns float32 vectors [batch, dim] for tensors [batch, length].

    The chunks have `config`'s length, but all are read and none overlap.
    """
    config = copy.copy(config)
    config.chunk_overlap = 0
    config.max_chunks = None
    has_layers = config.blend_shape is None or bool(config.blend_shape.layers)
    chunks = cut_chunks(input_ids, mask, token_type_ids if takes_token_types(encoder) else None, config)
    lengths = chunks.attention_mask.sum(dim=1).clamp(min=1)
    groups = group_by_length(lengths.tolist(), TOKENS_PER_CALL)
    sums = []
    for rows in groups:
        inputs = chunks.select(rows, int(lengths[rows[0]]))
        if has_layers:
            tokens = encoder(**inputs, return_dict=True).last_hidden_state
        else:
            tokens = encoder.get_input_embeddings()(inputs["input_ids"])
        sums.append(read_out(tokens.float(), inputs["attention_mask"].bool(), "sum"))
    # The last column counts the tokens.
    by_chunk = torch.cat([ungroup(torch.cat(sums), groups), lengths[:, None]], dim=1)
    text_of_chunk = torch.repeat_interleave(chunks.counts)
    by_text = by_chunk.new_zeros(len(mask), by_chunk.shape[1]).index_add(0, text_of_chunk, by_chunk)
    return by_text[:, :-1] / by_text[:, -1:]
