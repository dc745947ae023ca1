"""The graphs that HiPool can put on a document's chunks."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..configuration.errors import GraphpoolError
from .graphs import BandGraph, DenseGraph, Graph
from .visibility import visibility_graph

# Every graph but the chain takes memory that grows with the square of the chunks.
MAX_DENSE_CHUNKS = 8192
_BIGBIRD_GLOBAL_NODES = 2


def chunk_graph(nodes: Tensor, mask: Tensor, adjacency: str) -> Graph:
    """Returns an undirected graph without self-loops on nodes [batch, n, dim].

    The boolean mask [batch, n] has the real nodes first.
    """
    dtype = torch.promote_types(nodes.dtype, torch.float32)
    if adjacency == "chain":
        has_next = F.pad(mask, (0, 1))[:, 1:]
        has_previous = F.pad(has_next, (1, 0))[:, :-1]
        return BandGraph(torch.stack([has_previous, torch.zeros_like(mask), has_next], dim=-1).to(dtype))

    count = mask.shape[1]
    if count > MAX_DENSE_CHUNKS:
        raise GraphpoolError(
            f"A document has {count:,} chunks, but adjacency={adjacency!r} takes at most {MAX_DENSE_CHUNKS:,}. "
            "Use adjacency='chain', longer chunks or less overlap."
        )
    if adjacency == "visibility":
        return DenseGraph(visibility_graph(nodes, mask).to(dtype))

    edges = torch.ones(count, count, dtype=torch.bool, device=mask.device).triu(1)
    if adjacency == "bigbird":
        # The first nodes are joined to all, and each of the others only to the next.
        edges = torch.cat([edges[:_BIGBIRD_GLOBAL_NODES], edges.tril(1)[_BIGBIRD_GLOBAL_NODES:]])
    return DenseGraph(((edges | edges.T) & mask[:, :, None] & mask[:, None, :]).to(dtype))
