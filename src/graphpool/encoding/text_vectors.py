"""A model's logits together with one vector for each text, from which its novelty is measured."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..families import family_of
from ..families.family import TextOutputs
from ..modeling.length_groups import ungroup
from ..modeling.mean_terms import mean_embedding_shares
from .batching import check_finite, map_batches, token_batches
from .features import Features
from .stored_tokens import in_slices


def compute_outputs(model: PreTrainedModel, features: Sequence[Features]) -> TextOutputs:
    """Returns what one pass of the model gives for one or more texts, in float32 and on the CPU."""
    model.eval()
    groups = []
    batches = []
    for slice_rows, slice_features in in_slices(features):
        for positions, outputs in map_batches(family_of(model.config).read_texts, model, slice_features):
            groups.append([slice_rows[position] for position in positions])
            batches.append([tensor.float().cpu() for tensor in outputs])
    joined = TextOutputs(*(ungroup(torch.cat(tensors), groups) for tensors in zip(*batches, strict=True)))
    check_finite(joined.logits)
    return joined


@torch.no_grad()
def embedding_means(model: PreTrainedModel, features: Sequence[Features]) -> Tensor:
    """Returns the mean input embeddings [texts, dim] that a blend reads of one or more texts, on the CPU."""
    groups = []
    means = []
    for rows, tokens in token_batches(model, features):
        groups.append(rows)
        means.append(mean_embedding_shares(tokens, model.get_input_embeddings()).float().cpu())
    return ungroup(torch.cat(means), groups)
