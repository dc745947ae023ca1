"""The terms that take gradient steps: the model's graph, and label attention, both on the stored nodes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from ..encoding.batching import shuffled_batches
from ..modeling.blend_head import Standardize
from ..modeling.label_attention import LabelAttention
from ..modeling.length_groups import group_by_length
from ..runtime.progress import progress_bar
from ..task import MULTI_LABEL, ProblemType
from .folds import Folds
from .linear_terms import safe_deviation

_EPOCHS, _LEAST_STEPS, _BATCH = 4, 50, 16
# With more texts, batches grow and then epochs shrink, so that a fit stays within these.
_MOST_STEPS, _MOST_TEXTS_SEEN = 150, 16_000
_RATE, _DECAY, _INPUT_DROPOUT = 3e-3, 0.1, 0.3
_NODES_PER_PASS = 4096


class Nodes(NamedTuple):
    vectors: Sequence[Tensor]  # [n, dim] for each text
    sizes: Sequence[Tensor]  # [n] for each text

    def batch(self, rows: Iterable[int], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Padded vectors [batch, n, dim], and their sizes and mask [batch, n]."""
        vectors, sizes = (pad_sequence([part[row] for row in rows], batch_first=True).to(device) for part in self)
        return vectors.float(), sizes, sizes > 0

    def groups(self, rows: NDArray[Any]) -> list[list[int]]:
        """Positions in `rows`, in batches of similar length."""
        return group_by_length([len(self.sizes[row]) for row in rows], _NODES_PER_PASS, padding=0.6)


class NodeHeads(nn.Module):
    """Both heads in one pass. They share no weight, so each trains as it would alone."""

    def __init__(self, model: PreTrainedModel, scale: Standardize, outputs: int) -> None:
        super().__init__()
        self.scale = scale
        self.graph = type(model.base_model.pre_classifier)(model.config, len(scale.mean))
        self.graph.apply(model._init_weights)
        self.graph_output = nn.Linear(self.graph.out_size, outputs)
        nn.init.zeros_(self.graph_output.weight)
        nn.init.zeros_(self.graph_output.bias)
        self.attention = LabelAttention(len(scale.mean), outputs)
        self.attention_bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, nodes: Tensor, sizes: Tensor, mask: Tensor) -> Tensor:
        """nodes [batch, n, dim], sizes and mask [batch, n] -> each head's logits [2, batch, outputs]."""
        # A text's nodes all lose the same features, as drawing for each would take a quarter of the time.
        kept = F.dropout(torch.ones_like(nodes[:, :1]), _INPUT_DROPOUT, self.training)
        nodes = (nodes - self.scale.mean).mul_(kept / self.scale.deviation)
        graph = self.graph_output(self.graph(nodes, mask)[0])
        return torch.stack([graph, self.attention(nodes, sizes, mask) + self.attention_bias])


class NodeTerms(NamedTuple):
    held_out: Tensor  # [2, scored rows, outputs]
    heads: NodeHeads  # fitted on all the rows
    epochs: int


def fit_node_terms(
    model: PreTrainedModel, nodes: Nodes, labels: Tensor, problem_type: ProblemType, folds: Folds, seed: int
) -> NodeTerms:
    """labels are [rows] or [rows, outputs], as the problem type's loss takes them."""
    scale, outputs = _standardize(nodes.vectors), model.config.num_labels
    lengths = np.array([len(sizes) for sizes in nodes.sizes])
    epochs, size = _schedule(len(labels))
    parts = [np.flatnonzero(folds.fold != fold) for fold in range(folds.scored_folds)] + [np.arange(len(labels))]
    held_out = torch.zeros(2, len(labels), outputs)
    with progress_bar("Fitting the graph", len(parts) * epochs, "epochs") as bar:
        for fold, rows in enumerate(parts):
            torch.manual_seed(seed + fold)
            random = np.random.default_rng([seed, fold])
            heads = NodeHeads(model, scale, outputs).to(model.device)
            _start_at_prior(heads, labels[rows], problem_type)
            optimizer = torch.optim.AdamW(
                heads.parameters(), _RATE * (size / _BATCH) ** 0.5, weight_decay=_DECAY, fused=True
            )
            steps = epochs * math.ceil(len(rows) / size)
            schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
            for _ in range(epochs):
                for batch in shuffled_batches(lengths[rows], size, random):
                    for group in nodes.groups(rows[batch]):
                        chosen = rows[batch[group]]
                        with torch.enable_grad():
                            logits = heads(*nodes.batch(chosen, model.device)).flatten(0, 1)
                            truth = torch.cat([labels[chosen]] * 2).to(model.device)
                            (problem_type.total_loss(logits, truth) / len(batch)).backward()
                    optimizer.step()
                    schedule.step()
                    optimizer.zero_grad()
                bar.update()
            heads.eval()
            held = np.setdiff1d(np.arange(len(labels)), rows)
            with torch.no_grad():
                for group in nodes.groups(held):
                    held_out[:, held[group]] = heads(*nodes.batch(held[group], model.device)).cpu()
    return NodeTerms(held_out[:, folds.scored].double(), heads.cpu(), epochs)


def _schedule(rows: int) -> tuple[int, int]:
    """The epochs, and the size of a batch."""
    epochs = max(min(_EPOCHS, _MOST_TEXTS_SEEN // rows), math.ceil(_LEAST_STEPS / math.ceil(rows / _BATCH)))
    return epochs, min(max(_BATCH, math.ceil(rows * epochs / _MOST_STEPS)), 8 * _BATCH) if epochs <= _EPOCHS else _BATCH


def _standardize(vectors: Sequence[Tensor]) -> Standardize:
    """By all the nodes [n, dim] of all the texts."""
    count = sum(map(len, vectors))
    scale = Standardize(vectors[0].shape[1])
    scale.mean = sum(one.float().sum(dim=0) for one in vectors) / torch.tensor(count)
    variance = sum((one - scale.mean).square().sum(dim=0) for one in vectors) / torch.tensor(count)
    scale.deviation = safe_deviation(variance.sqrt())
    return scale


@torch.no_grad()
def _start_at_prior(heads: NodeHeads, labels: Tensor, problem_type: ProblemType) -> None:
    """A rare label's bias would otherwise take all the steps to arrive."""
    if problem_type is MULTI_LABEL:
        prior = ((labels.sum(dim=0) + 1) / (len(labels) + 2)).logit()
        heads.graph_output.bias.copy_(prior)
        heads.attention_bias.copy_(prior)
