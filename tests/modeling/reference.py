"""The models' equations as plain loops over one document. Nothing here calls graphpool."""

import itertools
import math
from fractions import Fraction

import torch
from torch.nn import functional as F


def visibility(series, criterion="natural", limit=0):
    """The upper triangle, in exact arithmetic. A row's projections share the positive factor 1 / |x_i|."""
    x = [[Fraction(value) for value in vector] for vector in series.tolist()]
    edges = torch.zeros(len(x), len(x), dtype=torch.bool)
    for i, viewer in enumerate(x):
        p = [sum(a * b for a, b in zip(viewer, other, strict=True)) for other in x]
        for j in range(i + 1, len(x)):
            blocking = 0
            for k in range(i + 1, j):
                if criterion == "natural":
                    blocking += (p[k] - p[i]) / (k - i) >= (p[j] - p[i]) / (j - i)
                else:
                    blocking += p[k] >= min(p[i], p[j])
            edges[i, j] = blocking <= limit
    return edges


def normalized(adjacency):
    b = adjacency.clone().fill_diagonal_(1)
    d = torch.diag(b.sum(dim=1) ** -0.5)
    return d @ b @ d


def activated(x, layer, config):
    if config.layer_norm:
        x = F.layer_norm(x, x.shape[1:], layer.norm.weight, layer.norm.bias)
    return x.relu()


def convolved(adjacency, h, layer, config):
    return activated(adjacency @ h @ layer.weight.T + layer.bias, layer, config)


def read_out(h, kind):
    values = {"cls": h[0], "sum": h.sum(0), "mean": h.mean(0), "max": h.amax(0), "min": h.amin(0)}
    values["std"] = (h.var(0, correction=0) + 1e-5).sqrt()
    joined, scale = torch.cat([values[name] for name in ("mean", "min", "max", "std")]), math.log(1 + len(h))
    return (values | {"pna": torch.cat([joined, joined * scale, joined / scale])})[kind]


def vispool(x, head, config):
    fixed = x.detach()
    adjacency = torch.zeros(len(x), len(x), dtype=x.dtype)
    for i, j in visibility(fixed, config.criterion, config.penetrable_limit).nonzero().tolist():
        adjacency[i, j] = {
            "none": 1,
            "cosine": max(0, fixed[i] @ fixed[j] / fixed[i].norm() / fixed[j].norm()),
            "distance": (fixed[i] - fixed[j]).norm(),
            "inverse_time": 1 / (j - i),
        }[config.edge_weight]
    if not config.directed:
        adjacency = adjacency + adjacency.T
    if config.normalization == "symmetric":
        adjacency = normalized(adjacency)
    h = x
    for layer in head.layers:
        h = convolved(adjacency, h, layer, config)
    return torch.cat([read_out(one, config.readout) for one in ([h, x] if config.skip_connection else [h])])


def chunk_adjacency(h, kind):
    adjacency = torch.zeros(len(h), len(h), dtype=h.dtype)
    visible = visibility(h.detach()) if kind == "visibility" else None
    for i, j in itertools.combinations(range(len(h)), 2):
        joined = (
            visible[i, j] if visible is not None else j == i + 1 or kind == "complete" or (kind == "bigbird" and i < 2)
        )
        adjacency[i, j] = adjacency[j, i] = float(joined)
    return adjacency


def pooled(h, adjacency, layer, config):
    p, (n, d) = config.pool_stride, h.shape
    s = torch.tensor([[c * p <= i < c * p + 2 * p for c in range(math.ceil(n / p))] for i in range(n)], dtype=h.dtype)
    clusters = []
    for c, g in enumerate(s.T @ h):
        outside = h[s[:, c] == 0]
        if config.cross_attention == "softmax":
            g = g + (g @ layer.attention.weight @ outside.T / math.sqrt(d)).softmax(0) @ outside
        elif config.cross_attention == "linear":
            g = g + (g @ layer.attention.weight @ outside.T) @ outside
        clusters.append(g)
    adjacency = s.T @ adjacency @ s
    return convolved(normalized(adjacency), torch.stack(clusters), layer.convolution, config), adjacency


def attended(h, adjacency, layer, config):
    z, rows = h @ layer.weight.T, []
    for i in range(len(h)):
        sources = [j for j in range(len(h)) if adjacency[i, j] or i == j]
        scores = torch.stack([layer.attention.flatten() @ torch.cat([z[i], z[j]]) for j in sources])
        rows.append(F.leaky_relu(scores, 0.2).softmax(0) @ z[sources])
    return activated(torch.stack(rows) + layer.bias, layer, config)


def slid(h, layer, config):
    kernel = layer.convolution.weight
    rows = [sum(kernel[:, :, k + 1] @ h[i + k] for k in (-1, 0, 1) if 0 <= i + k < len(h)) for i in range(len(h))]
    return activated(torch.stack(rows) + layer.convolution.bias, layer, config)


def transformed(h, layer):
    if layer.projection is not None:
        h = layer.projection(h)
        size = h.shape[1]
        angles = [
            [i / 10_000 ** (2 * (k // 2) / size) + k % 2 * math.pi / 2 for k in range(size)] for i in range(len(h))
        ]
        h = h + torch.tensor(angles, dtype=h.dtype).sin()
    return layer.layer(h[None])[0]


def hipool(h, head, config):
    adjacency = chunk_adjacency(h, config.adjacency)
    skipped = [h.mean(0)] if config.skip_connection else []
    for layer in head.layers:
        if config.hierarchy == "hipool":
            h, adjacency = pooled(h, adjacency, layer, config)
        elif config.hierarchy == "gcn":
            h = convolved(normalized(adjacency), h, layer, config)
        elif config.hierarchy == "gat":
            h = attended(h, adjacency, layer, config)
        else:
            h = slid(h, layer, config) if config.hierarchy == "cnn" else transformed(h, layer)
    return torch.cat([read_out(h, config.readout), *skipped])


def chunks(ids, length, overlap, prefix=(2,), suffix=(3,)):
    ids = list(ids)
    if prefix and tuple(ids[: len(prefix)]) == tuple(prefix):
        ids = ids[len(prefix) :]
    if suffix and tuple(ids[-len(suffix) :]) == tuple(suffix):
        ids = ids[: -len(suffix)]
    room, start, result = length - len(prefix) - len(suffix), 0, []
    while True:
        result.append([*prefix, *ids[start : start + room], *suffix])
        if start + room >= len(ids):
            return result
        start += room - overlap
