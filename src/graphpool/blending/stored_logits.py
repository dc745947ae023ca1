"""A blend's logits from vectors that are already stored, so that its encoder does not run again."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..encoding.fast_path import token_shares
from ..encoding.few_chunks import chosen_chunks, chunk_counts_to_try
from ..encoding.node_packing import TextVectors
from ..encoding.stored_tokens import StoredTokens, in_slices
from .fast_threshold import FewChunks
from .training_texts import EncodedTexts, TrainingTexts


def logits_from_stored(model: PreTrainedModel, features: StoredTokens, encoded: EncodedTexts) -> Tensor:
    """Returns a blend's logits [texts, outputs]."""
    logits = torch.empty(len(features), model.config.num_labels)
    for rows, slice_features in in_slices(features):
        vectors = [encoded.vectors[row] for row in rows]
        logits[rows] = _logits(model, encoded._replace(vectors=vectors), token_shares(model, slice_features))
    return logits


def shifts_by_chunks(model: PreTrainedModel, texts: TrainingTexts) -> list[FewChunks]:
    """Returns how the logits of the scored rows move when the encoder reads only a few chunks of each."""
    if texts.encoded is None or not chunk_counts_to_try(model.config):
        return []
    frozen = texts.encoded.frozen
    whole = [texts.encoded.vectors[row] for row in texts.folds.scored]
    # The sums over tokens add the same to both logits, so any will do.
    shares = torch.zeros(len(whole), model.base_model.pre_classifier.layout.share_width, device=model.device)
    whole_logits = _logits(model, EncodedTexts(frozen, whole), shares)
    found = []
    for count in chunk_counts_to_try(model.config):
        parts = [_only_chunks(text, count) for text in whole]
        shifts = _logits(model, EncodedTexts(frozen, parts), shares) - whole_logits
        found.append(FewChunks(count, shifts, tokens_read=_tokens(parts), tokens=_tokens(whole)))
    return found


def _only_chunks(text: TextVectors, count: int) -> TextVectors:
    is_chosen = chosen_chunks(torch.ones(1, len(text.sizes), dtype=torch.bool), count)[0]
    return text._replace(nodes=text.nodes[is_chosen], sizes=text.sizes[is_chosen])


def _tokens(texts: Sequence[TextVectors]) -> Tensor:
    return torch.stack([text.sizes.sum() for text in texts])


def _logits(model: PreTrainedModel, encoded: EncodedTexts, shares: Tensor) -> Tensor:
    """Returns the logits [texts, outputs] of some texts, whose sums over tokens are shares [texts, width]."""
    head = model.base_model.pre_classifier
    logits = torch.empty(len(shares), model.config.num_labels)
    nodes = encoded.nodes(range(len(shares)))
    for rows in nodes.groups(np.arange(len(shares))):
        means = {layer: mean.to(model.device) for layer, mean in encoded.layer_means(rows).items()}
        joined, _ = head.join(*nodes.batch(rows, model.device), means, shares[rows])
        logits[rows] = model.classifier(joined).cpu()
    return logits
