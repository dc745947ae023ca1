"""How much each chunk vector counts: integrated gradients, from a document that says nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_STEPS = 16
_NODES_PER_PASS = 4096


def mean_gradient(evidence: Callable[[Tensor], Tensor], chunks: Tensor, start: Tensor) -> Tensor:
    """[n, dim], on the way from start to chunks [n, dim]. Times the change, it is each value's share.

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


def average_document(head: Any, chunks: Tensor, owned: Tensor) -> Tensor:
    """A blend's chunks [n, dim] as they are in the mean training text. owned [n] is each one's share of the tokens."""
    shape, size = head.shape, head.hidden_size
    means = dict(zip(shape.node_layers, head.node_scale.mean.split(size), strict=False))
    means |= dict(zip(shape.mean_layers, head.mean_scale.mean.split(size), strict=False))
    embedding, width = head.mean_scale.mean[len(shape.mean_layers) * size :], len(shape.layers) * size
    start = torch.zeros_like(chunks)
    for index, layer in enumerate(shape.layers):
        start[:, index * size : (index + 1) * size] = means[layer]
    start[:, width] = chunks[:, width]
    start[:, width + 1 : width + 1 + len(embedding)] = owned[:, None] * embedding
    return start
