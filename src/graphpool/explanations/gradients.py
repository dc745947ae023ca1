"""How much each chunk vector counts: integrated gradients, from a document that says nothing."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..modeling.blend_head import BlendHead
from ..modeling.term_module import EMBEDDINGS

_STEPS = 16
_NODES_PER_PASS = 4096


def mean_gradient(evidence: Callable[[Tensor], Tensor], chunks: Tensor, start: Tensor) -> Tensor:
    """Returns the evidence's mean gradient [n, dim] on the straight way from start to chunks, both [n, dim].

    Multiplied by chunks - start, it gives each value's share of the change in the evidence.
    A chunk is faded and never removed: removing a node would move every later one into another cluster.
    `evidence` maps documents [batch, n, dim] to [batch].
    """
    change = chunks.float() - start.float()
    # The layers normalise their input, so most happens near the start. Steps of t^2 are densest there.
    times = (torch.arange(_STEPS, device=chunks.device) + 0.5) / _STEPS
    gradient = torch.zeros_like(change)
    for batch in times.split(max(1, _NODES_PER_PASS // len(chunks))):
        with torch.enable_grad():
            path = (start + batch[:, None, None] ** 2 * change).to(chunks.dtype).requires_grad_()
            (slopes,) = torch.autograd.grad(evidence(path).sum(), path)
        gradient += (slopes * 2 * batch[:, None, None]).sum(dim=0) / _STEPS
    return gradient


def average_document(head: BlendHead, chunks: Tensor, token_shares: Tensor) -> Tensor:
    """Returns a blend's chunks [n, width] as they would be in the mean training text, with their own sizes.

    token_shares [n] is each chunk's share of the text's tokens.
    """
    layout = head.layout
    means = head.training_means()
    start = torch.zeros_like(chunks)
    for layer in head.shape.layers:
        layout.layer(start, layer)[:] = means[layer]
    layout.sizes(start)[:] = layout.sizes(chunks)
    if head.shape.reads_embeddings:
        layout.shares(start)[:, layout.share_columns[EMBEDDINGS]] = token_shares[:, None] * means[EMBEDDINGS]
    return start
